"""Draw the speed-ups in the tables of docs/performance.md as docs/ratios.svg, for the README."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

ROOT = Path(__file__).parents[1]


def published_rows(page):
    """Yield the name, the fastest peer and the ratio from each row of the tables of workloads."""
    for line in page.splitlines():
        cells = [cell.strip(" `*") for cell in line.split("|")[1:-1]]
        if line.startswith("| `") and len(cells) == 9:
            yield {"name": cells[0], "fastest_peer": cells[4], "ratio": float(cells[6])}


def draw(workloads, path):
    """Draw a bar for every workload whose peer is another library, including those where fastclf is slower."""
    rows = [row for row in workloads if not row["fastest_peer"].startswith("fastclf")][::-1]
    ratios = [row["ratio"] for row in rows]
    figure = Figure((8, 0.7 + 0.24 * len(rows)), layout="constrained")
    ax = figure.subplots()
    colours = ["#2a78b5" if row["ratio"] >= 1 else "#c8553d" for row in rows]
    ax.barh([row["name"] for row in rows], [row["ratio"] - 1 for row in rows], 0.7, left=1, color=colours)
    for position, row in enumerate(rows):
        label = f"{row['ratio']:.{2 if row['ratio'] < 100 else 3}g}× {row['fastest_peer']}"
        ax.annotate(label, (max(row["ratio"], 1), position), (4, 0), textcoords="offset points", va="center", size=8)
    ax.set(xscale="log", xlim=(min(0.25, 0.9 * min(ratios)), 20 * max(ratios)), ylim=(-0.6, len(rows) - 0.4))
    ax.set_xticks([0.3, 1, 3, 10, 30, 100], ["0.3×", "1×", "3×", "10×", "30×", "100×"])
    ax.set_title("Times as fast as the fastest peer, on two cores. Red is a loss.", loc="left", size=11)
    ax.axvline(1, color="0.3", linewidth=0.8)
    ax.tick_params(which="both", length=0, labelsize=9)
    ax.spines[:].set_visible(False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "fastclf"}):
        figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)


if __name__ == "__main__":
    draw(list(published_rows((ROOT / "docs/performance.md").read_text("utf-8"))), ROOT / "docs/ratios.svg")
