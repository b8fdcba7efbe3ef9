import functools
import gc
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, Phase, settings
from typer.main import get_command
from typer.testing import CliRunner

from fastclf.cli.app import app

settings.register_profile(
    "quick",
    max_examples=int(os.environ.get("FASTCLF_EXAMPLES", 40)),
    derandomize=True,
    deadline=None,
    database=None,
    phases=[Phase.explicit, Phase.generate],  # most tests draw a random seed, and shrinking one is no use
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")

FIXTURES_OF_SLOW_TESTS = {"public_data", "browser"}

WARNINGS_THAT_FAIL = "RuntimeWarning", "fastclf.errors.FastclfWarning", "pytest.PytestUnraisableExceptionWarning"


def pytest_configure(config):
    """Make an unexpected warning fail a test. Another package's tests, run with --pyargs, cannot expect ours."""
    for category in () if config.option.pyargs else WARNINGS_THAT_FAIL:
        config.addinivalue_line("filterwarnings", f"error::{category}")


@pytest.hookimpl(tryfirst=True)  # before -m selects by marker
def pytest_collection_modifyitems(items):
    """Mark as slow the tests that need outside resources, and the cases of a grid that `quick_sample` leaves out."""
    n_cases = Counter()
    for item in items:
        is_slow = not FIXTURES_OF_SLOW_TESTS.isdisjoint(getattr(item, "fixturenames", ()))
        if sample := item.get_closest_marker("quick_sample"):
            test = item.path, item.originalname
            is_slow = is_slow or n_cases[test] % sample.kwargs["every"] != 0
            n_cases[test] += 1
        if is_slow:
            item.add_marker(pytest.mark.slow)


def pytest_collection_finish():
    """Keep the garbage collector from scanning the imported libraries again and again."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(scope="session")
def public_data():
    """Return the folder of public data sets, which the repository does not include."""
    folder = os.environ.get("FASTCLF_DATA")
    if not folder:
        pytest.skip("needs the public data sets: set FASTCLF_DATA to their folder (see docs/development.md)")
    return Path(folder).resolve()


class Outcome(NamedTuple):
    """The exit code, standard output and standard error of a command."""

    code: int
    out: str
    err: str


build_command_once = functools.cache(get_command)
"""Typer's runner would build the whole command line again for each call, which takes as long as most commands."""


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Return a function that runs a command in a fresh folder. An uncaught exception fails the test."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("typer.testing._get_command", build_command_once, raising=False)
    monkeypatch.setenv("POLARS_MAX_THREADS", "2")

    def run(*arguments, stdin=None, code=0):
        result = CliRunner().invoke(app, list(map(str, arguments)), input=stdin, catch_exceptions=False)
        assert code is None or result.exit_code == code, result.stderr
        return Outcome(result.exit_code, result.stdout, result.stderr)

    return run


@pytest.fixture(scope="session")
def python():
    """Return a function that runs Python in a new process, with extra environment variables, and returns its output."""

    def run(*arguments, cwd=None, **environment):
        command = [sys.executable, *map(str, arguments)]
        result = subprocess.run(command, env=os.environ | environment, cwd=cwd, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    return run
