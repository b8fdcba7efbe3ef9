"""Count the words of short texts."""

import gzip
import re

import numpy as np
import polars as pl
from sklearn.feature_extraction.text import CountVectorizer

from bench.public import public_file
from bench.workload import Contender, Workload
from fastclf import BagOfWords
from fastclf.reference.words import term_counts


class Documents(list):
    @property
    def nbytes(self):
        return sum(map(len, self))


def distinct_documents():
    """Return text messages, questions to a bank and sentences from the web, without duplicates."""
    texts = [line.partition("\t")[2] for line in public_file("sms_spam.tsv").read_text("utf-8").split("\n")[1:-1]]
    for part in ("train", "test"):
        texts += pl.read_csv(public_file(f"banking77_{part}.csv.gz"))["text"].to_list()
    for part in ("train", "dev", "test"):
        treebank = gzip.decompress(public_file(f"en_ewt-ud-{part}.conllu.gz").read_bytes()).decode()
        texts += re.findall(r"^# text = (.*)", treebank, re.MULTILINE)
    return Documents(dict.fromkeys(texts))


def counted(vectorizer_class, documents, **options):
    counter = vectorizer_class(**options)
    return counter, counter.fit_transform(documents)


def verify(lengths, documents, answer):
    terms, matrix = answer[0].get_feature_names_out(), answer[1]
    for row in range(0, len(documents), 97):
        assert dict(zip(terms[matrix[row].indices], matrix[row].data, strict=True)) == term_counts(
            documents[row], lengths
        )


def agree(documents, ours, theirs):
    """Check that the words in both vocabularies nearly all have the same total counts.

    The vocabularies differ because the peer drops one-letter words, and does not split words at an underscore.
    """
    shared = sorted(term for term in ours[0].vocabulary_.keys() & theirs[0].vocabulary_.keys() if " " not in term)
    our_totals, their_totals = (
        np.ravel(matrix.sum(axis=0))[[counter.vocabulary_[term] for term in shared]]
        for counter, matrix in (ours, theirs)
    )
    assert len(shared) > 8_000
    assert np.mean(our_totals == their_totals) > 0.99


def workload(name, description, max_ngram, floor, goal=None):
    return Workload(
        name,
        description,
        distinct_documents,
        lambda documents: counted(BagOfWords, documents, ngram_range=(1, max_ngram)),
        [
            Contender(
                "CountVectorizer",
                lambda data: counted(CountVectorizer, data, ngram_range=(1, max_ngram)),
                "scikit-learn",
            )
        ],
        lambda documents, answer: verify(range(1, max_ngram + 1), documents, answer),
        agree,
        floor,
        goal,
        memory_floor=None,
    )


WORKLOADS = [
    workload(
        "bag-of-words", "The distinct texts of SMS Spam, Banking77 and the English Web Treebank", 1, floor=5, goal=20
    ),
    workload("bag-of-bigrams", "The same, with pairs of words too", 2, floor=1),
]
