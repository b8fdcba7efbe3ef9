"""One run's measurements as a table of ratios, in Markdown and JSON."""

import json
import platform
from collections import defaultdict
from datetime import date
from importlib.metadata import version
from pathlib import Path
from typing import Any

from cpuinfo import get_cpu_info

from bench.workload import OURS, Contender, Workload
from fastclf.kernels.target import VECTOR_BYTES
from fastclf.kernels.threads import thread_count


class Report:
    def __init__(self) -> None:
        self._workloads: dict[str, dict[str, Any]] = {}
        self._results: dict[str, dict[str, Any]] = defaultdict(dict)
        self._packages = {OURS, "numpy", "numba"}
        self.left_out: set[str] = set()

    def add(
        self, workload: Workload, contender: Contender, seconds: float, peak: int | None, quality: str | None
    ) -> None:
        self._results[workload.name][contender.name] = {"seconds": seconds, "peak_bytes": peak, "quality": quality}
        self._packages.add(contender.package)

    def add_fit(self, workload: Workload, input_bytes: int, peak: int | None) -> None:
        self._workloads[workload.name] = {
            "name": workload.name,
            "data": workload.description,
            "floor": workload.floor,
            "most_seconds": workload.most_seconds,
            "goal": workload.goal,
            "input_bytes": input_bytes,
            "fit_memory": None if peak is None else peak / input_bytes,
            "memory_floor": workload.memory_floor,
        }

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
        }
        folder.mkdir(exist_ok=True)
        (folder / "results.json").write_text(json.dumps(run, indent=2) + "\n")
        (folder / "results.md").write_text(markdown := _markdown(run))
        return markdown


def _markdown(run: dict[str, Any]) -> str:
    def megabytes(n_bytes: int | None) -> str:
        return "-" if n_bytes is None else f"{n_bytes / 1e6:,.0f}"

    def fit_memory(share: float | None, floor: float | None) -> str:
        return "-" if share is None else f"{share:.2f}" + (f" (over {floor:g})" if floor and share > floor else "")

    def floor(row: dict[str, Any]) -> str:
        if row["most_seconds"]:
            return f"{row['most_seconds']:g} s" + " (missed)" * (row["results"][OURS]["seconds"] > row["most_seconds"])
        return f"{row['floor']:g}" + " (missed)" * (row["ratio"] < row["floor"]) if row["floor"] else "-"

    lines = [
        "| Workload | Data | fastclf, s | Fastest peer | Its time, s | Ratio | Floor | Goal "
        "| Peak MB: ours / peer | Fit memory / input |",
        "| --- | --- | ---: | --- | ---: | ---: | ---: | ---: | ---: | ---: |",
    ]
    for row in run["workloads"]:
        ours, peer = row["results"][OURS], row["results"][row["fastest_peer"]]
        cells = [
            f"`{row['name']}`",
            row["data"],
            f"{ours['seconds']:.3f}",
            row["fastest_peer"],
            f"{peer['seconds']:.3f}",
            f"**{row['ratio']:.2f}**",
            floor(row),
            f"{row['goal']:g}" if row["goal"] else "-",
            " / ".join(map(megabytes, (ours["peak_bytes"], peer["peak_bytes"]))),
            fit_memory(row["fit_memory"], row["memory_floor"]),
        ]
        lines.append(f"| {' | '.join(cells)} |")
    judged = [
        f"| `{row['name']}` | {name} | {result['seconds']:.2f} | {result['quality']} |"
        for row in run["workloads"]
        for name, result in row["results"].items()
        if result["quality"]
    ]
    if judged:
        lines += ["", "| Workload | Contender | Seconds | Quality |", "| --- | --- | ---: | --- |", *judged]
    versions = ", ".join(f"{name} {number}" for name, number in run["versions"].items())
    machine = f"{run['cpu']}, {run['threads']} threads, {run['vector_bits']}-bit vectors"
    lines += ["", f"{machine}, {run['date']}. {versions}."]
    if run["left_out"]:
        lines += ["", f"Left out: {'; '.join(run['left_out'])}."]
    return "\n".join(lines) + "\n"
