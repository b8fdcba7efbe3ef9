"""Find the nearest of Debian's package descriptions by cosine distance, as embeddings or as TF-IDF."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse
from sklearn import neighbors, preprocessing

from bench import debian
from bench.workload import Contender, Workload
from bench.workloads.knn import Search, faiss, fit, intelex, ours
from bench.workloads.linear_wide import tf_idf
from fastclf.kernels.threads import thread_count

COSINE = {"metric": "cosine"}
PANORAMA_LEVELS = 8


class SparseSearch(Search):
    @property
    def labels(self):
        return np.arange(self.rows.shape[0]) % 2

    @property
    def batches(self):
        return [self.queries]

    @property
    def nbytes(self):
        return self.rows.data.nbytes + self.rows.indices.nbytes + self.rows.indptr.nbytes


def embeddings(n_queries=None, **settings):
    rows, queries = np.split(debian.packages().embeddings, [debian.N_TRAINING_ROWS])
    return Search(rows, queries[:n_queries], options=COSINE, **settings)


def words():
    matrix = tf_idf(debian.packages().descriptions.tolist(), analyzer="word")
    return SparseSearch(matrix[: debian.N_TRAINING_ROWS], matrix[debian.N_TRAINING_ROWS :], options=COSINE)


# The dense peers have no cosine metric that is as fast, so they get rows of length 1. Normalising them is not timed.


def normalised(search):
    return replace(search, rows=preprocessing.normalize(search.rows), queries=preprocessing.normalize(search.queries))


def panorama(faiss, width):
    """Return FAISS's pruning index, after the rotation onto principal directions that it relies on."""
    return faiss.index_factory(width, f"PCA{width},FlatL2Panorama{PANORAMA_LEVELS}")


def top_products(search):
    from sparse_dot_topn import sp_matmul_topn

    found = sp_matmul_topn(search.queries, search.rows.T, search.k, sort=True, n_threads=thread_count())
    similarities = np.zeros((found.shape[0], search.k))
    similarities[np.arange(search.k) < np.diff(found.indptr)[:, None]] = found.data
    return 1 - similarities


def as_float32(search):
    rows, queries = (sparse.csr_matrix(matrix, dtype=np.float32) for matrix in (search.rows, search.queries))
    return replace(search, rows=rows, queries=queries)


def scikit_learn(search):
    model = neighbors.NearestNeighbors(n_neighbors=search.k, metric="cosine", n_jobs=-1)
    return model.fit(search.rows).kneighbors(search.queries)[0]


def verify(search, answer):
    """Check about 100 queries against a float64 brute-force search. Rows within its rounding may change places."""
    chosen = slice(None, None, max(1, search.queries.shape[0] // 100))
    rows, queries = (preprocessing.normalize(each.astype(np.float64)) for each in (search.rows, search.queries[chosen]))
    products = queries @ rows.T
    distances = 1 - (products.toarray() if sparse.issparse(products) else products)
    expected = np.sort(distances, axis=1)[:, : search.k]
    np.testing.assert_allclose(answer[0][chosen], expected, rtol=0, atol=1e-13)
    np.testing.assert_allclose(np.take_along_axis(distances, answer[1][chosen], 1), expected, rtol=0, atol=1e-13)
    assert (np.diff(np.sort(answer[1]), axis=1) > 0).all()


def agree(search, answer, distances):
    np.testing.assert_allclose(distances, answer[0], rtol=0, atol=1e-4)


FAISS = [
    Contender(
        "FAISS flat",
        partial(faiss, make_index=lambda f, d: f.IndexFlatIP(d), to_distance=lambda products: 1 - products),
        "faiss-cpu",
        normalised,
    ),
    Contender(
        "FAISS Panorama",
        partial(faiss, make_index=panorama, to_distance=lambda squares: squares / 2),
        "faiss-cpu",
        normalised,
    ),
]
INTELEX = Contender("scikit-learn-intelex", lambda search: intelex(search) ** 2 / 2, "scikit-learn-intelex", normalised)

workload = partial(Workload, ours=ours, verify=verify, agree=agree, fit=fit, memory_floor=2.5)

WORKLOADS = [
    workload(
        "knn-embeddings",
        "50,000 × 384 float32 embeddings; about 10,000 queries; cosine",
        embeddings,
        peers=[INTELEX, *FAISS],
        floor=2.3,
        goal=6,
    ),
    workload(
        "knn-one-query",
        "The same, with 200 searches of one query",
        partial(embeddings, 200, batch=1),
        peers=FAISS,
        floor=1.5,
        goal=4,
    ),
    workload(
        "knn-sparse",
        "The same texts, as TF-IDF of words; cosine",
        words,
        peers=[
            Contender("sparse_dot_topn", top_products, "sparse_dot_topn", as_float32),
            Contender("scikit-learn", scikit_learn, "scikit-learn", as_float32),
        ],
        floor=1,
        goal=3,
        memory_floor=None,
    ),
]
