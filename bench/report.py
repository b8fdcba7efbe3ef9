"""Gather one run's measurements, and write them as JSON and Markdown."""

import json
import platform
from collections import defaultdict
from datetime import date
from importlib.metadata import version
from pathlib import Path
from typing import Any

from cpuinfo import get_cpu_info

from bench.costs import Cost
from bench.tables import markdown
from bench.workload import OURS, Contender, Workload
from fastclf.kernels.target import VECTOR_BYTES
from fastclf.kernels.threads import thread_count


class Report:
    def __init__(self) -> None:
        self._workloads: dict[str, dict[str, Any]] = {}
        self._results: dict[str, dict[str, Any]] = defaultdict(dict)
        self._costs: list[dict[str, Any]] = []
        self._packages = {OURS, "numpy", "numba"}
        self.left_out: set[str] = set()

    def add(
        self, workload: Workload, contender: Contender, seconds: float, peak: int | None, quality: str | None
    ) -> None:
        self._results[workload.name][contender.name] = {"seconds": seconds, "peak_bytes": peak, "quality": quality}
        self._packages.add(contender.package)

    def add_workload(self, workload: Workload, input_bytes: int, peak: int | None, limit_seconds: float) -> None:
        self._workloads[workload.name] = {
            "name": workload.name,
            "data": workload.description,
            "floor": workload.floor,
            "most_seconds": workload.most_seconds,
            "goal": workload.goal,
            "limit": workload.limit.name,
            "limit_seconds": limit_seconds,
            "input_bytes": input_bytes,
            "fit_memory": None if peak is None else peak / input_bytes,
            "memory_floor": workload.memory_floor,
        }

    def add_cost(self, cost: Cost, value: float) -> None:
        self._costs.append(
            {name: field for name, field in cost._asdict().items() if name != "measure"} | {"value": value}
        )

    def _rows(self) -> list[dict[str, Any]]:
        rows = []
        for name, results in self._results.items():
            peers = {peer: result["seconds"] for peer, result in results.items() if peer != OURS}
            if peers and OURS in results:
                fastest = min(peers, key=peers.get)
                ratio = peers[fastest] / results[OURS]["seconds"]
                rows.append(self._workloads[name] | {"fastest_peer": fastest, "ratio": ratio, "results": results})
        return rows

    def write(self, folder: Path) -> str:
        """Write results.json and results.md, and give the Markdown."""
        run = {
            "date": date.today().isoformat(),
            "cpu": get_cpu_info().get("brand_raw", platform.machine()),
            "threads": thread_count(),
            "vector_bits": 8 * VECTOR_BYTES,
            "versions": {"Python": platform.python_version()}
            | {name: version(name) for name in sorted(self._packages)},
            "left_out": sorted(self.left_out),
            "workloads": self._rows(),
            "costs": self._costs,
        }
        folder.mkdir(exist_ok=True)
        (folder / "results.json").write_text(json.dumps(run, indent=2) + "\n")
        (folder / "results.md").write_text(text := markdown(run))
        return text
