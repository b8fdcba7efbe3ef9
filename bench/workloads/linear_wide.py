"""Fit a logistic or softmax regression on real text, as TF-IDF or as embeddings. The peers run to convergence."""

from functools import partial

import numpy as np
import polars as pl
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer

from bench import debian
from bench.public import public_file
from bench.workload import Contender
from bench.workloads.linear import Problem, intelex, linear, scikit_learn


def tf_idf(texts, analyzer="char_wb"):
    """Return the TF-IDF of each text's character 1- to 4-grams or, with the analyzer "word", of its words."""
    lengths = (1, 4) if analyzer == "char_wb" else (1, 1)
    matrix = TfidfVectorizer(analyzer=analyzer, ngram_range=lengths, sublinear_tf=True, min_df=2).fit_transform(texts)
    matrix.sum_duplicates()  # which sorts the indices, as every solver prefers
    return sparse.csr_array(matrix)


def class_indices(labels):
    return np.unique(labels, return_inverse=True)[1]


def sentiments():
    messages = pl.read_csv(public_file("wisesight.csv.gz")).filter(pl.int_range(pl.len()) % 5 != 4)
    return Problem(tf_idf(messages["text"].fill_null("")), class_indices(messages["label"]), C=10)


def negative_messages(**penalty):
    messages = pl.read_csv(public_file("wisesight.csv.gz"))
    return Problem(tf_idf(messages["text"].fill_null("")), class_indices(messages["label"] == "neg"), **penalty)


def intents():
    questions = pl.read_csv(public_file("banking77_train.csv.gz"))
    return Problem(tf_idf(questions["text"]), class_indices(questions["category"]), C=10)


def embeddings():
    _, sections, vectors = (array[: debian.N_TRAINING_ROWS] for array in debian.packages())
    return Problem(vectors / np.linalg.norm(vectors, axis=1, keepdims=True), class_indices(sections))


def scikit_learn_solver(name, solver, tol=1e-6, **options):
    return Contender(f"scikit-learn {name}", partial(scikit_learn, solver=solver, tol=tol, **options), "scikit-learn")


NEWTON_CG = scikit_learn_solver("Newton-CG", "newton-cg")
LBFGS = scikit_learn_solver("L-BFGS", "lbfgs")
INTELEX = [
    Contender("intelex L-BFGS", partial(intelex, tol=1e-6), "scikit-learn-intelex"),
    Contender("intelex Newton-CG", partial(intelex, solver="newton-cg", tol=1e-6), "scikit-learn-intelex"),
]

# The coefficients and the solver's vectors are of a size with the input here, so there is no floor on memory.
wide = partial(linear, memory_floor=None)

WORKLOADS = [
    wide(
        "softmax-embeddings",
        "50,000 × 384 float32 embeddings of length 1; 58 classes",
        embeddings,
        peers=[*INTELEX, LBFGS, NEWTON_CG],
        floor=2.5,
        goal=6,
    ),
    wide(
        "softmax-text",
        "Four fifths of Wisesight, as TF-IDF of character n-grams; 4 classes; C = 10",
        sentiments,
        peers=[NEWTON_CG, LBFGS],
        floor=2,
        goal=8,
    ),
    wide(
        "logistic-text",
        "All of Wisesight, in the same way; 2 classes; C = 10",
        partial(negative_messages, C=10),
        peers=[
            NEWTON_CG,
            scikit_learn_solver("liblinear", "liblinear"),
            scikit_learn_solver("liblinear, dual", "liblinear", dual=True),
        ],
        floor=1.5,
        goal=5,
    ),
    wide(
        "lasso-text",
        "The same, with an L1 penalty; C = 1",
        partial(negative_messages, l1_ratio=1),
        peers=[scikit_learn_solver("liblinear", "liblinear", tol=1e-5)],
        floor=1.2,
        goal=5,
    ),
    wide(
        "softmax-intents",
        "Banking77, in the same way; 77 classes; C = 10",
        intents,
        peers=[NEWTON_CG, LBFGS],
        floor=2,
        goal=8,
    ),
]
