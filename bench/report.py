"""Gather one run's measurements, and write them as JSON and Markdown."""

import json
import platform
import statistics
from dataclasses import asdict
from datetime import date
from importlib.metadata import version
from pathlib import Path
from typing import Any

from cpuinfo import get_cpu_info

from bench.cost import Cost
from bench.race import Race
from bench.tables import markdown
from bench.workload import OURS, Workload
from fastclf.kernels.target import CPU_NAME, VECTOR_BYTES
from fastclf.kernels.threads import thread_count


class Report:
    def __init__(self) -> None:
        self.versions = {name: version(name) for name in (OURS, "numpy", "numba")}
        self.left_out: set[str] = set()
        self.failed: list[str] = []
        self._cpu = f"{get_cpu_info().get('brand_raw', platform.machine())} ({CPU_NAME})"
        self._workloads: list[dict[str, Any]] = []
        self._costs: list[dict[str, Any]] = []

    def add_workload(self, workload: Workload, race: Race) -> None:
        medians = {name: statistics.median(result.times) for name, result in race.results.items()}
        fastest_peer = min((name for name in medians if name != OURS), key=medians.get)
        row = {
            "name": workload.name,
            "data": workload.description,
            "floor": workload.floor,
            "most_seconds": workload.most_seconds,
            "goal": workload.goal,
            "fit_memory": race.fit_memory,
            "memory_floor": workload.memory_floor,
            "fastest_peer": fastest_peer,
            "ratio": medians[fastest_peer] / medians[OURS],
            "results": {name: {"seconds": medians[name], **asdict(result)} for name, result in race.results.items()},
        }
        self._workloads.append(row)

    def add_cost(self, cost: Cost, value: float) -> None:
        fields = {name: field for name, field in cost._asdict().items() if name != "measure"}
        self._costs.append(fields | {"value": value})

    def write(self, folder: Path) -> str:
        """Write results.json and results.md, and return the Markdown."""
        run = {
            "date": date.today().isoformat(),
            "cpu": self._cpu,
            "threads": thread_count(),
            "vector_bits": 8 * VECTOR_BYTES,
            "versions": {"Python": platform.python_version()} | dict(sorted(self.versions.items())),
            "left_out": sorted(self.left_out),
            "failed": self.failed,
            "workloads": self._workloads,
            "costs": self._costs,
        }
        text = markdown(run)
        folder.mkdir(exist_ok=True)
        (folder / "results.json").write_text(json.dumps(run, indent=2) + "\n", "utf-8")
        (folder / "results.md").write_text(text, "utf-8")
        return text
