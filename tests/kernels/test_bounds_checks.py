"""The kernels' tests pass with a check of every array index, in Numba and in Cython."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
PYTEST = "-m", "pytest", "-q", "-p", "no:cacheprovider", "-m", "not slow"

NUMBA_TESTS = [
    "tests/kernels",
    "--ignore=tests/kernels/test_cache.py",
    "tests/models/test_knn_search.py",
    "tests/models/test_knn_pruning.py",
    "tests/models/test_knn_embeddings.py",
    "tests/models/test_knn_sparse.py",
]
NUMBA_OVERRUN = """
import numpy as np
from fastclf.kernels.linear.lasso import coordinate_descent
coordinate_descent(np.eye(3)[:2], np.zeros(3), np.ones(3), np.zeros(3), 1)
"""

CYTHON_TESTS = [
    "tests/kernels/test_forest.py",
    "tests/kernels/test_interleave.py",
    "tests/kernels/test_knn_structures.py",
    "tests/kernels/test_strings.py",
    "tests/kernels/test_tree.py",
    "tests/kernels/test_words.py",
    "tests/applications/test_bag.py",
    "tests/estimators/test_tree.py",
]
MEMORYVIEW_OVERRUN = """
import numpy as np
from fastclf.kernels.tree.walk import depth_first
depth_first(np.array([5]), np.array([6]))
"""
POINTER_OVERRUN = """
import numpy as np
from fastclf.kernels.knn.partition import split_nodes
split_nodes(np.zeros((64, 1)), np.arange(64, dtype=np.int32), np.zeros(63), 64, 32)
"""


def test_the_numba_kernels_stay_within_their_arrays(python):
    environment = {"NUMBA_BOUNDSCHECK": "1", "FASTCLF_EXAMPLES": "12"}
    with pytest.raises(AssertionError, match="IndexError"):
        python("-c", NUMBA_OVERRUN, **environment)
    assert " passed" in python(*PYTEST, *NUMBA_TESTS, cwd=ROOT, **environment)


def gcc_library(name):
    if sys.platform != "linux" or not shutil.which("gcc"):
        pytest.skip("needs Linux and GCC, with its AddressSanitizer")
    return subprocess.check_output(["gcc", f"-print-file-name={name}"], text=True).strip()


def test_the_cython_kernels_stay_within_their_arrays(python, tmp_path):
    """Cython checks only the indices of memoryviews, so AddressSanitizer watches the raw pointers."""
    preloaded = f"{gcc_library('libasan.so')} {gcc_library('libstdc++.so')}"
    for folder in ("fastclf", "tests"):
        shutil.copytree(ROOT / folder, tmp_path / folder, ignore=shutil.ignore_patterns("*.so"))
    for file in ("setup.py", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / file, tmp_path)
    build = {"FASTCLF_BOUNDSCHECK": "1", "CC": "gcc", "CFLAGS": "-O0 -fwrapv -fsanitize=address"}
    python("setup.py", "build_ext", "--inplace", cwd=tmp_path, **build)

    environment = {"LD_PRELOAD": preloaded, "ASAN_OPTIONS": "detect_leaks=0", "PYTHONMALLOC": "malloc"}
    with pytest.raises(AssertionError, match="IndexError"):
        python("-c", MEMORYVIEW_OVERRUN, cwd=tmp_path, **environment)
    with pytest.raises(AssertionError, match="heap-buffer-overflow"):
        python("-c", POINTER_OVERRUN, cwd=tmp_path, **environment)
    # A Cython function that cannot raise reports its IndexError as unraisable, and pytest is set to fail on that.
    assert " passed" in python(*PYTEST, "--capture=sys", *CYTHON_TESTS, cwd=tmp_path, **environment)
