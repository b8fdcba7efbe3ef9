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
    """The passes over training rows that KNN's searches make, by brute force or through the k-d tree, in order."""
    made = []

    def run_and_record(kernel, scorer, panels, *more):
        [lists] = [argument for argument in more if isinstance(argument, Shortlists)]
        made.append(Scan(type(scorer), panels.dtype.name, lists.n_positions))
        kernel(scorer, panels, *more)

    monkeypatch.setattr(index, "scan", partial(run_and_record, index.scan))
    monkeypatch.setattr(index, "walk", partial(run_and_record, index.walk))
    return made
