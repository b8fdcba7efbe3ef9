"""Classify a large file. Each side is a whole process, its start included."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

import fastclf
from bench import adult
from bench.timing import process
from bench.workload import Contender, Workload

N_ROWS, N_TRAINING_ROWS = 5_000_000, 32_561


class Files:
    def __init__(self):
        self._folder = TemporaryDirectory()
        self.folder = Path(self._folder.name)
        self.small = adult.repeated(self.folder / "small.csv", N_TRAINING_ROWS)
        self.large, self.model = adult.repeated(self.folder / "large.csv", N_ROWS), self.folder / "model.fclf"
        self.nbytes = self.large.stat().st_size
        process(adult.fit(self.small, self.model))


def ours(files):
    process(adult.predict(files.model, files.large, output := files.folder / "scored.csv"))
    return output


def copy(files):
    script = "import sys, polars; polars.scan_csv(sys.argv[1]).sink_csv(sys.argv[2])"
    process([sys.executable, "-c", script, files.large, output := files.folder / "copy.csv"])
    return output


def verify(files, output):
    expected = fastclf.load(files.model).predict_proba(pl.read_csv(files.small, null_values="?"))[:, 1]
    np.testing.assert_array_equal(pl.read_csv(output)["p_>50K"], np.resize(expected, N_ROWS))


WORKLOADS = [
    Workload(
        "batch",
        "`fastclf predict`, logistic; Adult as 5,000,000 CSV rows",
        Files,
        ours,
        [Contender("Polars, only copying the file", copy, "polars")],
        verify,
        lambda files, _, output: np.testing.assert_equal(pl.scan_csv(output).select(pl.len()).collect().item(), N_ROWS),
        floor=0.6,
        goal=1.2,
        is_in_process=False,
    )
]
