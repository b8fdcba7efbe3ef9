"""Score one record at a time, as a service does. Both models are fitted beforehand."""

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import fastclf
from bench.public import public_file
from bench.workload import Contender, Workload

N_RECORDS = 200


class Service:
    def __init__(self):
        training, test = (pd.read_csv(public_file(f"adult_{part}.csv.gz")) for part in ("train", "test"))
        self.X, self.y = training.drop(columns="income"), training["income"]
        self.rows = test.drop(columns="income")[:N_RECORDS]
        self.records = self.rows.to_dict("records")
        self.model = fastclf.LogisticRegression(scale=True).fit(self.X, self.y)
        self.nbytes = int(self.X.memory_usage(deep=True).sum())


def ours(service):
    return np.vstack([service.model.predict_proba(record) for record in service.records])


def with_pipeline(service):
    """Fit a scikit-learn pipeline, and build its one-row data frames, so that neither is timed."""
    encoder = make_column_transformer(
        (StandardScaler(), make_column_selector(dtype_include="number")),
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), make_column_selector(dtype_exclude="number")),
    )
    pipeline = make_pipeline(encoder, LogisticRegression(solver="newton-cholesky", tol=1e-8)).fit(service.X, service.y)
    return pipeline, [pd.DataFrame([record]) for record in service.records]


def scikit_learn(prepared):
    pipeline, frames = prepared
    return np.vstack([pipeline.predict_proba(frame) for frame in frames])


def verify(service, probabilities):
    np.testing.assert_array_equal(probabilities, service.model.predict_proba(service.rows))


def agree(service, our_probabilities, their_probabilities):
    np.testing.assert_allclose(their_probabilities, our_probabilities, atol=1e-4)


WORKLOADS = [
    Workload(
        "record",
        "Logistic on Adult; 200 dicts, one at a time, to `predict_proba`",
        Service,
        ours,
        [Contender("scikit-learn pipeline, one-row frames", scikit_learn, "scikit-learn", with_pipeline)],
        verify,
        agree,
        floor=50,
        goal=200,
        memory_floor=None,
    )
]
