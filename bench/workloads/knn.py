"""Fit, then find each query's K nearest rows and their distances."""

import gzip
import os
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
from scipy.spatial import cKDTree

from bench.workload import Contender, Workload
from fastclf import KNeighborsClassifier

FASHION = Path(os.environ.get("FASHION_MNIST", "/usr/share/datasets/fashion-mnist"))


@dataclass(frozen=True)
class Search:
    rows: np.ndarray
    queries: np.ndarray
    k: int = 10
    n_categories: int = 0
    """The number of categorical columns, which come last."""
    batch: int | None = None
    """The number of queries in one call. By default, one call has them all."""
    options: dict = field(default_factory=dict)

    @cached_property
    def labels(self):
        return np.arange(len(self.rows)) % 2

    @property
    def batches(self):
        return np.split(self.queries, len(self.queries) // (self.batch or len(self.queries)))

    @property
    def nbytes(self):
        return self.rows.nbytes


def split(table, n_queries, **settings):
    return Search(table[n_queries:], table[:n_queries], **settings)


def normal(n_rows, n_queries, n_columns, **settings):
    return split(
        np.random.default_rng(0).standard_normal((n_rows + n_queries, n_columns), np.float32), n_queries, **settings
    )


def uniform():
    return split(np.random.default_rng(0).random((1_100_000, 3)), 100_000)


def duplicates():
    rng = np.random.default_rng(0)
    table = rng.standard_normal((128_000, 16), np.float32)
    repeats = rng.random(len(table)) < 0.9
    table[repeats] = table[rng.integers(0, 20, repeats.sum())]
    return split(table, 8_000)


def fashion():
    if not FASHION.is_dir():
        raise FileNotFoundError("knn-fashion needs Debian's dataset-fashion-mnist, or its folder in FASHION_MNIST")
    files = (gzip.decompress((FASHION / f"{part}-images-idx3-ubyte.gz").read_bytes()) for part in ("train", "t10k"))
    return Search(*(np.frombuffer(file, np.uint8, offset=16).reshape(-1, 784).astype(np.float32) for file in files))


def mixed():
    rng = np.random.default_rng(0)
    table = np.hstack([rng.standard_normal((104_000, 6)), rng.integers(0, 8, (104_000, 8))])
    return split(table, 4_000, n_categories=8, options={"categorical_features": range(6, 14), "scale": False})


def categories():
    table = np.random.default_rng(0).integers(0, 6, (104_000, 22))
    return split(table, 4_000, n_categories=22, options={"metric": "hamming"})


# Our answer is the distances and the row indices. Every peer finds both too, and returns the distances in our units.


def ours(search):
    model = KNeighborsClassifier(search.k, **search.options).fit(search.rows, search.labels)
    return [np.vstack(parts) for parts in zip(*map(model.kneighbors, search.batches), strict=True)]


def fit(search):
    """Fit and run one query. The index is built at the first search, so that search counts as part of the fit."""
    KNeighborsClassifier(search.k, **search.options).fit(search.rows, search.labels).kneighbors(search.queries[:1])


def intelex(search, algorithm="brute"):
    from sklearnex.neighbors import KNeighborsClassifier

    model = KNeighborsClassifier(search.k, algorithm=algorithm).fit(search.rows, search.labels)
    return np.vstack([model.kneighbors(batch)[0] for batch in search.batches])


def faiss(search, make_index, to_distance):
    import faiss

    index = make_index(faiss, search.rows.shape[1])
    index.train(search.rows)
    index.add(search.rows)
    return to_distance(np.vstack([index.search(batch, search.k)[0] for batch in search.batches]))


def kd_tree(search, **options):
    return cKDTree(search.rows, **options).query(search.queries, search.k, workers=-1)[0]


def encoded(search, encode):
    """Return the search with its rows and queries converted by `encode(numbers, one_hot)`."""
    n_numbers = search.rows.shape[1] - search.n_categories
    levels = np.unique(search.rows[:, n_numbers:])

    def convert(table):
        return encode(table[:, :n_numbers], (table[:, n_numbers:, None] == levels).reshape(len(table), -1))

    return replace(search, rows=convert(search.rows), queries=convert(search.queries))


def as_halves(numbers, one_hot):
    """Halve the one-hot columns, so that a category that differs adds 1 to the L1 distance."""
    return np.hstack([numbers, one_hot / 2]).astype(np.float32)


def as_bits(n_bytes, _, one_hot):
    """Pack the one-hot columns into `n_bytes` bytes. A category that differs adds 2 to the Hamming distance."""
    bits = np.packbits(one_hot, axis=1)
    return np.pad(bits, [(0, 0), (0, n_bytes - bits.shape[1])])


FLAT = [
    Contender("scikit-learn-intelex", intelex, "scikit-learn-intelex"),
    Contender("FAISS flat", partial(faiss, make_index=lambda f, d: f.IndexFlatL2(d), to_distance=np.sqrt), "faiss-cpu"),
]
TREES = [
    Contender("scikit-learn-intelex, k-d tree", partial(intelex, algorithm="kd_tree"), "scikit-learn-intelex"),
    Contender("cKDTree", kd_tree, "scipy"),
    Contender("cKDTree, unbalanced", partial(kd_tree, balanced_tree=False, compact_nodes=False), "scipy"),
]
FAISS_L1 = Contender(
    "FAISS L1, one-hot",
    partial(faiss, make_index=lambda f, d: f.IndexFlat(d, f.METRIC_L1), to_distance=np.asarray),
    "faiss-cpu",
    partial(encoded, encode=as_halves),
)
# FAISS has fast paths for some code lengths, so it gets the 17-byte codes both unpadded and padded to those.
FAISS_BINARY = [
    Contender(
        f"FAISS binary, {n_bytes} bytes",
        partial(faiss, make_index=lambda f, d: f.IndexBinaryFlat(8 * d), to_distance=lambda bits: bits / 2),
        "faiss-cpu",
        partial(encoded, encode=partial(as_bits, n_bytes)),
    )
    for n_bytes in (17, 20, 32)
]


def verify(search, answer):
    """Check the neighbours of about 20 queries against a float64 brute-force search."""
    n_numbers = search.rows.shape[1] - search.n_categories
    for query in range(0, len(search.queries), max(1, len(search.queries) // 20)):
        differences = search.rows - search.queries[query].astype(np.float64)
        if search.n_categories:
            n_mismatches = np.count_nonzero(differences[:, n_numbers:], axis=1)
            distances = np.abs(differences[:, :n_numbers]).sum(axis=1) + n_mismatches
        else:
            distances = np.sqrt(np.einsum("ij,ij->i", differences, differences))
        np.testing.assert_array_equal(answer[1][query], np.argsort(distances, kind="stable")[: search.k])


def agree(search, answer, distances):
    """Peers round to float32 and break ties their own way, so compare squared distances, not rows."""
    squares = answer[0] ** 2
    np.testing.assert_allclose(np.square(distances), squares, rtol=1e-4, atol=1e-4 * squares.max())


def workload(name, description, data, peers, floor, goal=None):
    return Workload(name, description, data, ours, peers, verify, agree, floor, goal, fit=fit, memory_floor=2.5)


WORKLOADS = [
    workload(
        "knn-16", "120,000 × 16 float32; 8,000 queries", partial(normal, 120_000, 8_000, 16), FLAT, floor=1.8, goal=6
    ),
    workload(
        "knn-64", "120,000 × 64 float32; 8,000 queries", partial(normal, 120_000, 8_000, 64), FLAT, floor=1.2, goal=5
    ),
    workload("knn-fashion", "Fashion-MNIST, 60,000 × 784; 10,000 queries", fashion, FLAT, floor=2, goal=10),
    workload("knn-3", "1,000,000 × 3 uniform; 100,000 queries", uniform, TREES, floor=1.2, goal=5),
    workload("knn-mixed", "100,000 × (6 numbers, 8 categories); 4,000 queries", mixed, [FAISS_L1], floor=15, goal=100),
    workload("knn-hamming", "100,000 × 22 categories; 4,000 queries", categories, FAISS_BINARY, floor=2, goal=10),
    workload("knn-k200", "`knn-16` at K = 200", partial(normal, 120_000, 8_000, 16, k=200), FLAT, floor=1),
    workload("knn-duplicates", "`knn-16`, 90% of it copies of 20 rows", duplicates, FLAT, floor=1),
    workload(
        "knn-few", "`knn-64`, with 200 searches of 2 queries", partial(normal, 120_000, 400, 64, batch=2), FLAT, floor=1
    ),
]
