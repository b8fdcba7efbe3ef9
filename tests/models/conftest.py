from functools import partial
from typing import NamedTuple

import pytest

from fastclf.kernels.knn.shortlist import Shortlists
from fastclf.models.knn import index


class Scan(NamedTuple):
    scorer: type
    dtype: str
    n_rows: int


@pytest.fixture
def scans(monkeypatch):
    """Record, in order, each pass that a KNN search makes over the training rows, by brute force or k-d tree."""
    recorded = []

    def run_and_record(kernel, scorer, panels, *arguments):
        [lists] = [argument for argument in arguments if isinstance(argument, Shortlists)]
        recorded.append(Scan(type(scorer), panels.dtype.name, lists.n_positions))
        kernel(scorer, panels, *arguments)

    monkeypatch.setattr(index, "scan", partial(run_and_record, index.scan))
    monkeypatch.setattr(index, "walk", partial(run_and_record, index.walk))
    return recorded
