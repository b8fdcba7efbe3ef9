"""Tests of `fastclf warmup`, which compiles every kernel ahead of its first use."""

from pathlib import Path

import pytest

import fastclf

USE_EVERY_MODEL = """
import importlib, pkgutil, warnings
import numpy as np
from numba.extending import is_jitted
import fastclf, fastclf.kernels
from fastclf.kernels.cache import cache_folder
from tests import samples
from tests.saved.write import answers, fitted_models, rows_of

modules = [importlib.import_module(m.name) for m in pkgutil.walk_packages(fastclf.kernels.__path__, "fastclf.kernels.")]
functions = {each for module in modules for each in vars(module).values() if is_jitted(each)}
kernels = [function for function in functions if function.targetoptions.get("nogil")]
assert len(kernels) > 20
for kernel in kernels:
    assert list(cache_folder().glob(f"{kernel.__module__.split('.')[-1]}.{kernel.__name__}.*")), kernel

warnings.simplefilter("ignore")
for _, model, rows in fitted_models():
    answers(model, rows_of(rows))
X, y = samples.numeric_table(n_rows=30_000)
for rows in (X, np.asfortranarray(X, np.float32), X.round().astype(int)):
    fastclf.compare(rows, y, folds=2).best_estimator.explain(rows)
print(*((kernel.__name__, signature) for kernel in kernels for signature in kernel.stats.cache_misses), sep="\\n")
"""


@pytest.mark.slow
def test_after_a_warmup_a_new_process_has_nothing_to_compile(python, pytestconfig, tmp_path):
    python("-m", "fastclf", "warmup", NUMBA_CACHE_DIR=str(tmp_path))
    assert python("-c", USE_EVERY_MODEL, cwd=pytestconfig.rootpath, NUMBA_CACHE_DIR=str(tmp_path)) == "\n"


def test_the_command_starts_the_warmup_and_names_the_folder(cli, monkeypatch):
    calls = []
    monkeypatch.setattr(fastclf, "warmup", calls.append)
    monkeypatch.setenv("NUMBA_CACHE_DIR", "kernels")
    assert f"kept under {Path('kernels', 'fastclf')}." in cli("warmup").err
    assert len(calls) == 1
