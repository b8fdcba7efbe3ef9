from pathlib import Path

import pytest

from bench.report import Report
from bench.workloads import WORKLOADS

REPORT = Report()


def pytest_addoption(parser):
    parser.addoption("--workloads", default="", help=f"Some of these, by commas: {', '.join(WORKLOADS)}.")


def pytest_generate_tests(metafunc):
    names = metafunc.config.getoption("workloads").replace(",", " ").split() or WORKLOADS
    if unknown := set(names) - set(WORKLOADS):
        raise pytest.UsageError(f"No workload {', '.join(unknown)}. Choose from {', '.join(WORKLOADS)}.")
    pairs = [(WORKLOADS[name], contender) for name in names for contender in WORKLOADS[name].contenders]
    metafunc.parametrize(("workload", "contender"), pairs, ids=lambda each: each.name)


@pytest.fixture
def report():
    return REPORT


def pytest_terminal_summary(terminalreporter):
    terminalreporter.write_line(REPORT.write(Path(__file__).parent / "results"))
