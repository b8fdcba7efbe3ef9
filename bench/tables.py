"""Format a run's results as Markdown tables.

A peer is another library that fastclf is compared with. A floor is the worst acceptable result.
"""

import math
from collections.abc import Iterable
from typing import Any

from bench.workload import OURS

Row = dict[str, Any]


def _table(rows: Iterable[dict[str, str]], left_aligned: set[str]) -> str:
    """Return a Markdown table. The keys of each row are the column headers."""
    if not (rows := list(rows)):
        return ""
    lines = [rows[0], ["---" if name in left_aligned else "---:" for name in rows[0]], *(row.values() for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _floor_cell(floor: str, is_met: bool) -> str:
    return floor if is_met else f"{floor} (missed)"


def _seconds(value: float) -> str:
    """Format a time with at least three significant digits, and never an exponent."""
    return f"{value:.{max(0, 2 - math.floor(math.log10(value)))}f}"


def _median_and_range(result: Row) -> str:
    times = result["times"]
    return f"{_seconds(result['seconds'])} ({_seconds(min(times))} to {_seconds(max(times))})"


def _speed(row: Row) -> dict[str, str]:
    ours, peer = row["results"][OURS], row["results"][row["fastest_peer"]]
    floor = "-"
    if row["floor"]:
        floor = _floor_cell(f"{row['floor']:g}", row["ratio"] >= row["floor"])
    if row["most_seconds"]:
        floor = _floor_cell(f"{row['most_seconds']:g} s", ours["seconds"] <= row["most_seconds"])
    return {
        "Workload": f"`{row['name']}`",
        "Data": row["data"],
        "Rounds": str(len(ours["times"])),
        "fastclf, s": _median_and_range(ours),
        "Fastest peer": row["fastest_peer"],
        "Its time, s": _median_and_range(peer),
        "Ratio": f"**{row['ratio']:.2f}**",
        "Floor": floor,
        "Goal": f"{row['goal']:g}" if row["goal"] else "-",
    }


def _other_peers(row: Row) -> dict[str, str]:
    others = [
        (result["seconds"], name) for name, result in row["results"].items() if name not in (OURS, row["fastest_peer"])
    ]
    listed = "; ".join(f"{name}: {_seconds(seconds)}" for seconds, name in sorted(others))
    return {"Workload": f"`{row['name']}`", "Other peers, s": listed}


def _memory(row: Row) -> dict[str, str]:
    our_peak, their_peak = (row["results"][name]["peak_bytes"] for name in (OURS, row["fastest_peer"]))
    multiple, floor = row["fit_memory"], row["memory_floor"]
    return {
        "Workload": f"`{row['name']}`",
        "fastclf, peak MB": "-" if our_peak is None else f"{our_peak / 1e6:,.0f}",
        "Fastest peer, peak MB": "-" if their_peak is None else f"{their_peak / 1e6:,.0f}",
        "Fit memory / input": "-" if multiple is None else f"{multiple:.2f}",
        "Floor": _floor_cell(f"{floor:g}", multiple <= floor) if floor and multiple is not None else "-",
    }


def _qualities(row: Row) -> list[dict[str, str]]:
    return [
        {"Workload": f"`{row['name']}`", "Contender": name, "Quality": result["quality"]}
        for name, result in row["results"].items()
        if result["quality"]
    ]


def _cost(row: Row) -> dict[str, str]:
    is_met = (row["value"] - row["floor"]) * (row["goal"] - row["floor"]) >= 0
    return {
        "Cost": row["description"],
        "Measured": f"**{row['value']:.3g}**",
        "Unit": row["unit"],
        "Floor": _floor_cell(f"{row['floor']:g}", is_met),
        "Goal": f"{row['goal']:g}",
    }


def markdown(run: Row) -> str:
    versions = ", ".join(f"{name} {number}" for name, number in run["versions"].items())
    workloads = run["workloads"]
    parts = [
        _table(map(_speed, workloads), {"Workload", "Data", "Fastest peer"}),
        _table((_other_peers(row) for row in workloads if len(row["results"]) > 2), {"Workload", "Other peers, s"}),
        _table(map(_memory, workloads), {"Workload"}),
        _table((each for row in workloads for each in _qualities(row)), {"Workload", "Contender", "Quality"}),
        _table(map(_cost, run["costs"]), {"Cost", "Unit"}),
        f"{run['cpu']}, {run['threads']} threads, {run['vector_bits']}-bit vectors, {run['date']}. {versions}.",
        f"Left out: {'; '.join(run['left_out'])}." if run["left_out"] else "",
        f"Failed: {'; '.join(run['failed'])}." if run["failed"] else "",
    ]
    return "\n\n".join(filter(None, parts)) + "\n"
