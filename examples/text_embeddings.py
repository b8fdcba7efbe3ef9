"""Classify short texts by their sentence embeddings.

    pip install onnxruntime "tokenizers>=1" huggingface_hub
    python examples/text_embeddings.py banking77_train.csv banking77_test.csv

Each file has the columns text and category, as Banking77 (Casanueva and others, 2020) does. The model all-MiniLM-L6-v2
is downloaded from Hugging Face at first use. fastclf itself needs none of these three packages.
"""

import sys

import numpy as np
import onnxruntime
import polars as pl
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from fastclf import KNeighborsClassifier, LogisticRegression

MODEL = "Xenova/all-MiniLM-L6-v2"
TEXTS_PER_BATCH = 64


def embed(texts):
    """Return a float32 row of 384 numbers for each text: the mean of its tokens' vectors."""
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json")).compile()
    network = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"))
    tokens = [encoding.ids for encoding in tokenizer.encode_batch(list(texts), padding=None)]
    lengths = np.array([len(ids) for ids in tokens])
    vectors = np.empty((len(tokens), 384), np.float32)
    for length in np.unique(lengths):  # texts of one length need no padding
        rows = np.flatnonzero(lengths == length)
        for batch in np.split(rows, range(TEXTS_PER_BATCH, len(rows), TEXTS_PER_BATCH)):
            ids = np.array([tokens[row] for row in batch], np.int64)
            inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
            vectors[batch] = network.run(None, inputs)[0].mean(axis=1)
    return vectors


def with_embeddings(path):
    """Read a table, and add a vector column. fastclf takes such a column as it is, in a data frame or in Parquet."""
    table = pl.read_csv(path)
    return table.with_columns(embedding=embed(table["text"]))


if __name__ == "__main__":
    train, test = map(with_embeddings, sys.argv[1:3])

    probe = LogisticRegression().fit(train["embedding", "category"], "category")
    print(f"Linear probe: accuracy {probe.score(test, 'category'):.4f}")

    knn = KNeighborsClassifier(metric="cosine", weights="distance").fit(train["embedding", "category"], "category")
    print(f"Nearest neighbours: accuracy {knn.score(test, 'category'):.4f}")

    [distances], [rows] = knn.kneighbors(test[:1], n_neighbors=3)
    print(f"\nThe training texts nearest to {test['text'][0]!r}:")
    for distance, text in zip(distances, train["text"][rows], strict=True):
        print(f"  {distance:.3f}  {text}")
