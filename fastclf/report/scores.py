"""Plots of an `Evaluation`. Each draws on `ax`, or on a new figure, and returns the axes.

A curve is of the positive class. With none, every class is drawn against the rest.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from fastclf.core.arrays import Floats
from fastclf.errors import ParameterError
from fastclf.metrics.evaluation import Evaluation, figure
from fastclf.metrics.ratios import ratio
from fastclf.report.axes import GUIDE, PLAIN, add_legend, axes_or_new, class_colours, entry, short

MAX_NAMED = 8
"""Of more classes than this, only the worst few get a colour and a place in the legend."""

MAX_COUNTED, MAX_LABELLED = 30, 60
"""Classes up to which a confusion matrix shows its counts, and its labels."""

_UNIT = -0.02, 1.02


def require_evaluation(given: object) -> None:
    if not isinstance(given, Evaluation):
        raise ParameterError("A plot takes the result of model.evaluate(X, y), or of fastclf.metrics.evaluate.")


def _start(evaluation: Evaluation, ax: Axes | None, title: str, x: str, y: str) -> Axes:
    require_evaluation(evaluation)
    ax = axes_or_new(ax)
    ax.set_title(title)
    ax.set_xlabel(x, **PLAIN)
    ax.set_ylabel(y, **PLAIN)
    return ax


def _subject(evaluation: Evaluation) -> str:
    return "each class" if evaluation.positive_index is None else f'"{short(evaluation.positive)}"'


def _draw_curves(
    ax: Axes,
    evaluation: Evaluation,
    line: Callable[[int], tuple[Floats, Floats]],
    score: str | None,
    label: str | None,
    **style: Any,
) -> Any:
    """A line for each class that is drawn, with its score in the legend. Gives the colour of the last."""
    positive, areas = evaluation.positive_index, evaluation.by_class[score or "auc"]
    drawn = list(range(len(evaluation.curves))) if positive is None else [positive]
    named = drawn if len(drawn) <= MAX_NAMED else sorted(drawn, key=np.nan_to_num(areas, nan=2).item)[:5]
    if others := [k for k in drawn if k not in named]:
        joined = np.hstack([np.pad(line(k), [(0, 0), (0, 1)], constant_values=np.nan) for k in others])
        ax.plot(*joined, **style, color="0.8", linewidth=0.7, label=f" {len(others)} others")
    for k, colour in zip(named, class_colours(len(named)), strict=True):
        name = evaluation.classes[k]
        if label is not None:
            name = label if len(drawn) == 1 else f"{label}: {name}"
        text = entry(name) + (f" ({'AUC' if score == 'auc' else 'AP'} {figure(areas[k])})" if score else "")
        [drawn_line] = ax.plot(*line(k), label=text, color=colour if positive is None else None, **style)
    ax.set_xlim(*_UNIT)
    ax.grid(color="0.93")
    return drawn_line.get_color()


def _mark_decision(ax: Axes, x: float, y: float, colour: Any) -> None:
    is_first = " as predicted" not in ax.get_legend_handles_labels()[1]
    ax.plot(x, y, "o", color=colour, markeredgecolor="black", label=" as predicted" * is_first)


def plot_roc(evaluation: Evaluation, ax: Axes | None = None, *, label: str | None = None) -> Axes:
    """Plot the ROC curve. Give each model a `label` to draw several on one `ax`.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from fastclf.metrics import evaluate
    >>> plot_roc(evaluate([0, 0, 1], [0.1, 0.6, 0.8]), Figure().add_subplot()).get_ylabel()
    'true positive rate (recall)'
    """
    ax = _start(evaluation, ax, "ROC", "false positive rate (1 - specificity)", "true positive rate (recall)")

    def line(k: int) -> tuple[Floats, Floats]:
        _, tp, fp = evaluation.curves[k].cuts
        return ratio(np.r_[0, fp], fp[-1]), ratio(np.r_[0, tp], tp[-1])

    ax.plot([0, 1], [0, 1], **GUIDE)
    colour = _draw_curves(ax, evaluation, line, "auc", label)
    if evaluation.positive_index is not None:
        _mark_decision(ax, 1 - evaluation.specificity, evaluation.sensitivity, colour)
    ax.set_ylim(*_UNIT)
    add_legend(ax, loc="lower right")
    return ax


def plot_precision_recall(evaluation: Evaluation, ax: Axes | None = None, *, label: str | None = None) -> Axes:
    """Plot precision against recall, in steps whose area is the average precision. Arguments as in `plot_roc`."""
    ax = _start(evaluation, ax, "Precision and recall", "recall (sensitivity)", "precision (PPV)")

    def line(k: int) -> tuple[Floats, Floats]:
        _, tp, fp = evaluation.curves[k].cuts
        precision = tp / (tp + fp)
        return ratio(np.r_[0, tp], tp[-1]), np.r_[precision[0], precision]

    colour = _draw_curves(ax, evaluation, line, "average_precision", label, drawstyle="steps-pre")
    if (k := evaluation.positive_index) is not None:
        ax.axhline(evaluation.table.support[k] / evaluation.table.support.sum(), **GUIDE)
        _mark_decision(ax, evaluation.sensitivity, evaluation.ppv, colour)
    ax.set_ylim(*_UNIT)
    add_legend(ax, loc="lower left")
    return ax


def plot_calibration(evaluation: Evaluation, ax: Axes | None = None, *, label: str | None = None) -> Axes:
    """Plot the observed frequency against the predicted probability, in ten bins. Arguments as in `plot_roc`."""
    ax = _start(evaluation, ax, "Calibration", "", "observed frequency")
    ax.set_xlabel(f"predicted probability of {_subject(evaluation)}", **PLAIN)
    k = evaluation.positive_index
    chosen = evaluation.curves if k is None else [evaluation.curves[k]]
    predicted, observed, weights = np.hstack([each.calibration for each in chosen])
    bins = np.unique(np.clip(np.ceil(predicted * 10 - 1e-9), 1, 10), return_inverse=True)[1]  # all the classes together
    totals = np.bincount(bins, weights)
    points = [np.bincount(bins, weights * values) / totals for values in (predicted, observed)]
    ax.plot([0, 1], [0, 1], label=" perfect" * (not ax.lines), **GUIDE)
    [line] = ax.plot(*points, label=entry(label or "model") + f" (Brier score {figure(evaluation.brier)})")
    ax.scatter(
        points[0], points[1], s=10 + 200 * totals / totals.max(), color=line.get_color(), clip_on=False, zorder=3
    )
    ax.set(xlim=_UNIT, ylim=_UNIT)
    ax.grid(color="0.93")
    add_legend(ax, loc="upper left")
    return ax


def plot_loss(evaluation: Evaluation, ax: Axes | None = None, *, label: str | None = None) -> Axes:
    """Plot the mean loss that each threshold would have on these rows. Arguments as in `plot_roc`.

    For two classes it uses the evaluation's loss matrix, if there is one. Otherwise each mistake costs 1.
    """
    ax = _start(evaluation, ax, "Loss against threshold", "", "")
    n_classes, losses = len(evaluation.curves), evaluation.decision.losses
    losses = losses if n_classes == 2 else None
    ax.set_xlabel(f"threshold on the probability of {_subject(evaluation)}", **PLAIN)
    ax.set_ylabel("mean loss" if losses is not None else "error" if n_classes == 2 else "error against the rest")

    def line(k: int) -> tuple[Floats, Floats]:
        (thresholds, tp, fp), costs = evaluation.curves[k].cuts, 1 - np.eye(2) if losses is None else losses
        costs = costs[::-1, ::-1] if k == 0 else costs
        thresholds, tp, fp = np.r_[1, thresholds, 0], np.r_[0, tp, tp[-1]], np.r_[0, fp, fp[-1]]
        return thresholds, costs.ravel() @ np.array([fp[-1] - fp, fp, tp[-1] - tp, tp]) / (tp[-1] + fp[-1])

    colour = _draw_curves(ax, evaluation, line, None, label, drawstyle="steps-post")
    if (k := evaluation.positive_index) is None:  # a threshold of 0 calls every row positive, and would dwarf the rest
        ax.set_ylim(0, 2 * max(line(k)[1][0] for k in range(n_classes)))
    else:
        thresholds, means = line(k)
        best = means.argmin()
        ax.plot(
            thresholds[best], means[best], "D", color=colour, label=f" least on these rows, at {thresholds[best]:.3g}"
        )
        if (point := evaluation.decision.turning_point(k, n_classes)) is not None:
            ax.axvline(point, label=f" as predicted, at {point:.3g}", **GUIDE | {"color": colour})
        ax.set_ylim(bottom=min(0, means.min()))
    add_legend(ax, loc="upper center")
    return ax


def plot_confusion(evaluation: Evaluation, ax: Axes | None = None) -> Axes:
    """Plot the confusion matrix, with each cell shaded by its fraction of the true class."""
    ax = _start(evaluation, ax, "Confusion matrix", "predicted class", "true class")
    counts, labels = evaluation.table.counts, [short(label, 18) for label in evaluation.classes]
    shares, size = np.nan_to_num(ratio(counts, counts.sum(axis=1, keepdims=True))), len(labels)
    ax.imshow(np.sqrt(shares), cmap="Blues", vmin=0, vmax=1)  # the root lets rare mistakes show
    if size <= MAX_LABELLED:
        font = 10 if size <= 12 else 8 if size <= MAX_COUNTED else 6
        turned: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
        ax.set_xticks(
            range(size), labels, fontsize=font, **PLAIN | (turned if size * max(map(len, labels)) > 40 else {})
        )
        ax.set_yticks(range(size), labels, fontsize=font, **PLAIN)
    if size <= MAX_COUNTED:
        font = 12 if size <= 4 else 9 if size <= 10 else 6
        for (i, j), count in np.ndenumerate(counts):
            text = f"{count:,}" if counts.dtype.kind in "iu" else f"{count:.4g}"
            colour = "white" if shares[i, j] > 0.36 else "black"
            if count or size <= 10:
                ax.text(j, i, text, ha="center", va="center", color=colour, fontsize=font)
    return ax
