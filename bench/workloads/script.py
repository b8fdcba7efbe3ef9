"""A typical scikit-learn script, with nothing changed but its imports. Each side is a whole process."""

import re
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np

from bench.public import public_file
from bench.workload import Contender, Workload

SCRIPT = Path(__file__).parents[2] / "examples/switching/grid_search.py"


class Data:
    def __init__(self):
        self.path = public_file("letter.csv.gz")
        self.nbytes = self.path.stat().st_size


def run(library, data):
    """Run the script with this library's imports, and return the accuracies and the F1 score that it prints."""
    source = SCRIPT.read_text("utf-8").replace("from fastclf.", f"from {library}.")
    printed = subprocess.check_output([sys.executable, "-c", source, data.path], text=True)
    return np.array(re.findall(r"\d\.\d+", printed), float)


def verify(data, scores):
    assert len(scores) == 11
    assert scores[-2] > 0.94, scores


def agree(data, ours, theirs):
    np.testing.assert_allclose(ours, theirs, atol=0.003)


WORKLOADS = [
    Workload(
        "script",
        "`examples/switching/grid_search.py`: 46 fits of KNN and logistic regression on Letter",
        Data,
        partial(run, "fastclf"),
        [Contender("scikit-learn", partial(run, "sklearn"), "scikit-learn")],
        verify,
        agree,
        floor=1,
        is_in_process=False,
    )
]
