"""A run's results as Markdown."""

from collections.abc import Iterable
from typing import Any

from bench.workload import OURS

Row = dict[str, Any]


def _table(rows: Iterable[dict[str, str]], left: set[str]) -> str:
    if not (rows := list(rows)):
        return ""
    lines = [rows[0], ["---" if name in left else "---:" for name in rows[0]], *(row.values() for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _judged(floor: str, holds: bool) -> str:
    return floor if holds else f"{floor} (missed)"


def _speed(row: Row) -> dict[str, str]:
    ours, floor = row["results"][OURS]["seconds"], "-"
    if row["floor"]:
        floor = _judged(f"{row['floor']:g}", row["ratio"] >= row["floor"])
    if row["most_seconds"]:
        floor = _judged(f"{row['most_seconds']:g} s", ours <= row["most_seconds"])
    return {
        "Workload": f"`{row['name']}`",
        "Data": row["data"],
        "fastclf, s": f"{ours:.3f}",
        "Fastest peer": row["fastest_peer"],
        "Its time, s": f"{row['results'][row['fastest_peer']]['seconds']:.3f}",
        "Ratio": f"**{row['ratio']:.2f}**",
        "Floor": floor,
        "Goal": f"{row['goal']:g}" if row["goal"] else "-",
    }


def _resources(row: Row) -> dict[str, str]:
    peaks = (row["results"][name]["peak_bytes"] for name in (OURS, row["fastest_peer"]))
    share, floor = row["fit_memory"], row["memory_floor"]
    return {
        "Workload": f"`{row['name']}`",
        "Limit": row["limit"],
        "Its time, s": f"{row['limit_seconds']:.2g}",
        "Ours / limit": f"{row['results'][OURS]['seconds'] / row['limit_seconds']:,.2f}",
        "Peak MB: ours / peer": " / ".join("-" if peak is None else f"{peak / 1e6:,.0f}" for peak in peaks),
        "Fit memory / input": "-" if share is None else f"{share:.2f}",
        "Floor": _judged(f"{floor:g}", share <= floor) if floor and share is not None else "-",
    }


def _qualities(row: Row) -> list[dict[str, str]]:
    return [
        {
            "Workload": f"`{row['name']}`",
            "Contender": name,
            "Seconds": f"{own['seconds']:.2f}",
            "Quality": own["quality"],
        }
        for name, own in row["results"].items()
        if own["quality"]
    ]


def _cost(row: Row) -> dict[str, str]:
    holds = (row["value"] - row["floor"]) * (row["goal"] - row["floor"]) >= 0
    return {
        "Cost": row["description"],
        "Measured": f"**{row['value']:.3g}**",
        "Unit": row["unit"],
        "Floor": _judged(f"{row['floor']:g}", holds),
        "Goal": f"{row['goal']:g}",
    }


def markdown(run: Row) -> str:
    versions = ", ".join(f"{name} {number}" for name, number in run["versions"].items())
    parts = [
        _table(map(_speed, run["workloads"]), {"Workload", "Data", "Fastest peer"}),
        _table(map(_resources, run["workloads"]), {"Workload", "Limit"}),
        _table((each for row in run["workloads"] for each in _qualities(row)), {"Workload", "Contender", "Quality"}),
        _table(map(_cost, run["costs"]), {"Cost", "Unit"}),
        f"{run['cpu']}, {run['threads']} threads, {run['vector_bits']}-bit vectors, {run['date']}. {versions}.",
        f"Left out: {'; '.join(run['left_out'])}." if run["left_out"] else "",
    ]
    return "\n\n".join(filter(None, parts)) + "\n"
