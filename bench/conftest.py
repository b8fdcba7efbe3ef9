from pathlib import Path

import pytest

from bench.costs import COSTS
from bench.report import Report
from bench.workloads import WORKLOADS

REPORT = Report()
NAMES = [*WORKLOADS, *dict.fromkeys(cost.name for cost in COSTS)]


def pytest_addoption(parser):
    parser.addoption("--workloads", default="", help=f"Some of these, by commas: {', '.join(NAMES)}.")


def pytest_generate_tests(metafunc):
    names = metafunc.config.getoption("workloads").replace(",", " ").split() or NAMES
    if unknown := set(names) - set(NAMES):
        raise pytest.UsageError(f"No workload {', '.join(unknown)}. Choose from {', '.join(NAMES)}.")
    if "cost" in metafunc.fixturenames:
        metafunc.parametrize("cost", [cost for cost in COSTS if cost.name in names], ids=lambda cost: cost.description)
    else:
        chosen = [WORKLOADS[name] for name in names if name in WORKLOADS]
        pairs = [(workload, contender) for workload in chosen for contender in workload.contenders]
        metafunc.parametrize(("workload", "contender"), pairs, ids=lambda each: getattr(each, "name", None))


@pytest.fixture
def report():
    return REPORT


def pytest_terminal_summary(terminalreporter):
    terminalreporter.write_line(REPORT.write(Path(__file__).parent / "results"))
