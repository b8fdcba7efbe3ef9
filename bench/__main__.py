"""Run the benchmark, and write bench/results/results.md and results.json."""

import argparse
import sys
import time
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from bench.costs import COSTS
from bench.race import race
from bench.report import Report
from bench.workload import Contender, Workload
from bench.workloads import WORKLOADS

NAMES = [*WORKLOADS, *dict.fromkeys(cost.name for cost in COSTS)]
RESULTS = Path(__file__).parent / "results"


def chosen_names() -> list[str]:
    """Return the names of the benchmarks that the command line selects; all of them by default."""
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("names", nargs="?", default="", help=f"A comma-separated list from: {', '.join(NAMES)}.")
    names = parser.parse_args().names.replace(",", " ").split() or NAMES
    if unknown := set(names) - set(NAMES):
        parser.error(f"No workload {', '.join(unknown)}. Choose from {', '.join(NAMES)}.")
    return names


def installed_contenders(workload: Workload, report: Report) -> list[Contender]:
    """Return the implementations whose packages are installed, and note the others in the report."""
    installed = []
    for contender in workload.contenders:
        try:
            report.versions[contender.package] = version(contender.package)
            installed.append(contender)
        except PackageNotFoundError:
            report.left_out.add(f"{contender.package} is not installed")
    return installed


@contextmanager
def measuring(description: str, report: Report) -> Iterator[None]:
    """Show progress and save the report. Missing data or a wrong answer is reported, and the run goes on."""
    print(f"{description} ...", end=" ", file=sys.stderr, flush=True)
    started = time.perf_counter()
    try:
        yield
    except FileNotFoundError as error:
        report.left_out.add(str(error))
    except Exception:
        traceback.print_exc()
        report.failed.append(description)
    print(f"{time.perf_counter() - started:.0f} s", file=sys.stderr)
    report.write(RESULTS)


def main() -> int:
    names = chosen_names()
    warnings.simplefilter("ignore")
    report = Report()
    for workload in (WORKLOADS[name] for name in names if name in WORKLOADS):
        with measuring(workload.name, report):
            contenders = installed_contenders(workload, report)
            if len(contenders) > 1:
                report.add_workload(workload, race(workload, contenders))
    for cost in (cost for cost in COSTS if cost.name in names):
        with measuring(cost.description, report):
            report.add_cost(cost, cost.measure())
    print(report.write(RESULTS))
    return 1 if report.failed else 0


if __name__ == "__main__":
    sys.exit(main())
