"""Plots of an `Evaluation`. Each draws on `ax`, or on a new figure, and returns the axes.

The curves show the positive class. If there is no positive class, every class is drawn against the rest.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from fastclf.core.arrays import Floats
from fastclf.errors import ParameterError
from fastclf.metrics.evaluation import Evaluation, format_score
from fastclf.metrics.ratios import ratio
from fastclf.report.axes import GUIDE_LINE, PLAIN_TEXT, add_legend, axes_or_new, class_colours, legend_label, shorten

MAX_LEGEND_CLASSES = 8
"""With more classes than this, only the five with the lowest scores get a colour and a legend entry."""

MAX_CLASSES_WITH_COUNTS = 30
"""The most classes for which a confusion matrix prints the count in each cell."""

MAX_CLASSES_WITH_LABELS = 60
"""The most classes for which a confusion matrix labels its rows and columns."""

_UNIT_LIMITS = -0.02, 1.02
"""The limits of an axis that runs from 0 to 1, with a small margin."""


def require_evaluation(given: object) -> None:
    if not isinstance(given, Evaluation):
        raise ParameterError("A plot takes the result of model.evaluate(X, y), or of fastclf.metrics.evaluate.")


def _prepare_axes(evaluation: Evaluation, ax: Axes | None, title: str, x_label: str, y_label: str) -> Axes:
    require_evaluation(evaluation)
    ax = axes_or_new(ax)
    ax.set_title(title)
    ax.set_xlabel(x_label, **PLAIN_TEXT)
    ax.set_ylabel(y_label, **PLAIN_TEXT)
    return ax


def _plotted_class_name(evaluation: Evaluation) -> str:
    return "each class" if evaluation.positive_index is None else f'"{shorten(evaluation.positive)}"'


def _draw_curves(
    ax: Axes,
    evaluation: Evaluation,
    line: Callable[[int], tuple[Floats, Floats]],
    score: str | None,
    label: str | None,
    **style: Any,
) -> Any:
    """Draw a curve for the positive class, or else for every class, and return the colour of the last one.

    `line` returns the x and y values for a class index. `score` names the area to show in the legend, if any.
    """
    positive = evaluation.positive_index
    areas = evaluation.by_class[score or "auc"]
    drawn = list(range(len(evaluation.curves))) if positive is None else [positive]
    in_legend = drawn if len(drawn) <= MAX_LEGEND_CLASSES else sorted(drawn, key=np.nan_to_num(areas, nan=2).item)[:5]
    if others := [k for k in drawn if k not in in_legend]:
        # Draw them as one grey line, with a NaN to break it between classes.
        joined = np.hstack([np.pad(line(k), [(0, 0), (0, 1)], constant_values=np.nan) for k in others])
        ax.plot(*joined, **style, color="0.8", linewidth=0.7, label=f" {len(others)} others")
    for k, colour in zip(in_legend, class_colours(len(in_legend)), strict=True):
        name = evaluation.classes[k]
        if label is not None:
            name = label if len(drawn) == 1 else f"{label}: {name}"
        text = legend_label(name)
        if score:
            text += f" ({'AUC' if score == 'auc' else 'AP'} {format_score(areas[k])})"
        [drawn_line] = ax.plot(*line(k), label=text, color=colour if positive is None else None, **style)
    ax.set_xlim(*_UNIT_LIMITS)
    ax.grid(color="0.93")
    return drawn_line.get_color()


def _mark_decision(ax: Axes, x: float, y: float, colour: Any) -> None:
    """Mark the point on a curve that the evaluation's decision rule reaches. The legend lists it only once."""
    is_first = " as predicted" not in ax.get_legend_handles_labels()[1]
    ax.plot(x, y, "o", color=colour, markeredgecolor="black", label=" as predicted" if is_first else "")


def plot_roc(evaluation: Evaluation, ax: Axes | None = None, *, label: str | None = None) -> Axes:
    """Plot the ROC curve, and return the axes.

    Parameters
    ----------
    evaluation : Evaluation
        The result of ``model.evaluate(X, y)`` or `fastclf.metrics.evaluate`.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is made.
    label : str, optional
        The model's name in the legend. Give each model one to draw several on the same `ax`.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from fastclf.metrics import evaluate
    >>> plot_roc(evaluate([0, 0, 1], [0.1, 0.6, 0.8]), Figure().add_subplot()).get_ylabel()
    'true positive rate (recall)'
    """
    ax = _prepare_axes(evaluation, ax, "ROC", "false positive rate (1 - specificity)", "true positive rate (recall)")

    def line(k: int) -> tuple[Floats, Floats]:
        _, tp, fp = evaluation.curves[k].cuts
        return ratio(np.r_[0, fp], fp[-1]), ratio(np.r_[0, tp], tp[-1])

    ax.plot([0, 1], [0, 1], **GUIDE_LINE)
    colour = _draw_curves(ax, evaluation, line, "auc", label)
    if evaluation.positive_index is not None:
        _mark_decision(ax, 1 - evaluation.specificity, evaluation.sensitivity, colour)
    ax.set_ylim(*_UNIT_LIMITS)
    add_legend(ax, loc="lower right")
    return ax


def plot_precision_recall(evaluation: Evaluation, ax: Axes | None = None, *, label: str | None = None) -> Axes:
    """Plot precision against recall, in steps whose area is the average precision.

    The parameters are the same as those of `plot_roc`.
    """
    ax = _prepare_axes(evaluation, ax, "Precision and recall", "recall (sensitivity)", "precision (PPV)")

    def line(k: int) -> tuple[Floats, Floats]:
        _, tp, fp = evaluation.curves[k].cuts
        precision = tp / (tp + fp)
        return ratio(np.r_[0, tp], tp[-1]), np.r_[precision[0], precision]

    colour = _draw_curves(ax, evaluation, line, "average_precision", label, drawstyle="steps-pre")
    if (k := evaluation.positive_index) is not None:
        ax.axhline(evaluation.table.support[k] / evaluation.table.support.sum(), **GUIDE_LINE)
        _mark_decision(ax, evaluation.sensitivity, evaluation.ppv, colour)
    ax.set_ylim(*_UNIT_LIMITS)
    add_legend(ax, loc="lower left")
    return ax


def plot_calibration(evaluation: Evaluation, ax: Axes | None = None, *, label: str | None = None) -> Axes:
    """Plot the observed frequency against the predicted probability, in ten bins.

    The parameters are the same as those of `plot_roc`.
    """
    ax = _prepare_axes(evaluation, ax, "Calibration", "", "observed frequency")
    ax.set_xlabel(f"predicted probability of {_plotted_class_name(evaluation)}", **PLAIN_TEXT)
    k = evaluation.positive_index
    chosen = evaluation.curves if k is None else [evaluation.curves[k]]
    predicted, observed, weights = np.hstack([each.calibration for each in chosen])
    # Pool the matching bins of all the plotted classes into one curve.
    bins = np.unique(np.clip(np.ceil(predicted * 10 - 1e-9), 1, 10), return_inverse=True)[1]
    totals = np.bincount(bins, weights)
    points = [np.bincount(bins, weights * values) / totals for values in (predicted, observed)]
    ax.plot([0, 1], [0, 1], label="" if ax.lines else " perfect", **GUIDE_LINE)
    [line] = ax.plot(*points, label=legend_label(label or "model") + f" (Brier score {format_score(evaluation.brier)})")
    ax.scatter(
        points[0], points[1], s=10 + 200 * totals / totals.max(), color=line.get_color(), clip_on=False, zorder=3
    )
    ax.set(xlim=_UNIT_LIMITS, ylim=_UNIT_LIMITS)
    ax.grid(color="0.93")
    add_legend(ax, loc="upper left")
    return ax


def plot_loss(evaluation: Evaluation, ax: Axes | None = None, *, label: str | None = None) -> Axes:
    """Plot the mean loss that each threshold would have on the evaluated rows.

    For two classes it uses the evaluation's loss matrix, if there is one. Otherwise each mistake costs 1.
    The parameters are the same as those of `plot_roc`.
    """
    ax = _prepare_axes(evaluation, ax, "Loss against threshold", "", "")
    n_classes = len(evaluation.curves)
    losses = evaluation.decision.losses if n_classes == 2 else None
    ax.set_xlabel(f"threshold on the probability of {_plotted_class_name(evaluation)}", **PLAIN_TEXT)
    if losses is not None:
        ax.set_ylabel("mean loss")
    else:
        ax.set_ylabel("error" if n_classes == 2 else "error against the rest")

    def line(k: int) -> tuple[Floats, Floats]:
        thresholds, tp, fp = evaluation.curves[k].cuts
        costs = 1 - np.eye(2) if losses is None else losses
        if k == 0:  # Put the positive class second.
            costs = costs[::-1, ::-1]
        thresholds = np.r_[1, thresholds, 0]
        tp = np.r_[0, tp, tp[-1]]
        fp = np.r_[0, fp, fp[-1]]
        tn = fp[-1] - fp
        fn = tp[-1] - tp
        return thresholds, costs.ravel() @ np.array([tn, fp, fn, tp]) / (tp[-1] + fp[-1])

    colour = _draw_curves(ax, evaluation, line, None, label, drawstyle="steps-post")
    if (k := evaluation.positive_index) is None:
        # A threshold of 0 predicts every row as positive, and its error would dwarf the rest of the curve.
        ax.set_ylim(0, 2 * max(line(k)[1][0] for k in range(n_classes)))
    else:
        thresholds, means = line(k)
        best = means.argmin()
        ax.plot(
            thresholds[best], means[best], "D", color=colour, label=f" least on these rows, at {thresholds[best]:.3g}"
        )
        if (point := evaluation.decision.effective_threshold(k, n_classes)) is not None:
            ax.axvline(point, label=f" as predicted, at {point:.3g}", **GUIDE_LINE | {"color": colour})
        ax.set_ylim(bottom=min(0, means.min()))
    add_legend(ax, loc="upper center")
    return ax


def plot_confusion(evaluation: Evaluation, ax: Axes | None = None) -> Axes:
    """Plot the confusion matrix, with each cell shaded by its fraction of the true class.

    `evaluation` and `ax` have the same meaning as in `plot_roc`.
    """
    ax = _prepare_axes(evaluation, ax, "Confusion matrix", "predicted class", "true class")
    counts = evaluation.table.counts
    labels = [shorten(label, 18) for label in evaluation.classes]
    fractions = np.nan_to_num(ratio(counts, counts.sum(axis=1, keepdims=True)))
    size = len(labels)
    ax.imshow(np.sqrt(fractions), cmap="Blues", vmin=0, vmax=1)  # The square root makes rare mistakes visible.
    if size <= MAX_CLASSES_WITH_LABELS:
        font_size = 10 if size <= 12 else 8 if size <= MAX_CLASSES_WITH_COUNTS else 6
        rotated: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
        ax.set_xticks(
            range(size),
            labels,
            fontsize=font_size,
            **PLAIN_TEXT | (rotated if size * max(map(len, labels)) > 40 else {}),
        )
        ax.set_yticks(range(size), labels, fontsize=font_size, **PLAIN_TEXT)
    if size <= MAX_CLASSES_WITH_COUNTS:
        font_size = 12 if size <= 4 else 9 if size <= 10 else 6
        for (i, j), count in np.ndenumerate(counts):
            text = f"{count:,}" if counts.dtype.kind in "iu" else f"{count:.4g}"
            colour = "white" if fractions[i, j] > 0.36 else "black"
            if count or size <= 10:
                ax.text(j, i, text, ha="center", va="center", color=colour, fontsize=font_size)
    return ax
