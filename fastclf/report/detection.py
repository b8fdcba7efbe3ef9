"""Plot a detector's precision-recall curve."""

import io

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

from fastclf.applications.detector.evaluation import DetectionEvaluation
from fastclf.report.axes import add_legend


def draw_detection_curve(result: DetectionEvaluation, ax: Axes) -> Axes:
    recalls, precisions = np.r_[0, result.recalls], np.r_[1, result.precisions]
    [line] = ax.plot(recalls, precisions, drawstyle="steps-pre", label=f"AP {result.average_precision:.4f}")
    label = f"at the threshold, {result.threshold:.2f}"
    ax.plot(result.recall, result.precision, "o", color=line.get_color(), markeredgecolor="black", label=label)
    ax.set(xlabel="recall", ylabel="precision", xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    ax.set_title(f"{result.objects:,} objects; a match is an IoU of {result.iou:g}")
    ax.grid(color="0.93")
    add_legend(ax, loc="lower left")
    return ax


def detection_figure(result: DetectionEvaluation) -> Image.Image:
    """Return the plot as a picture."""
    figure = Figure(figsize=(5.2, 4.1), dpi=130, layout="constrained")
    draw_detection_curve(result, figure.add_subplot())
    figure.savefig(png := io.BytesIO(), format="png")
    return Image.open(png).convert("RGB")
