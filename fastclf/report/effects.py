"""Plot the curves of an additive model."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

from fastclf.core.parameters import choice
from fastclf.data.values import ColumnType
from fastclf.errors import ParameterError
from fastclf.models.base import Fitted
from fastclf.models.linear.effects import Effect, column_effect
from fastclf.models.linear.model import LinearModel
from fastclf.models.splines import Spline
from fastclf.report.axes import GUIDE_LINE, PLAIN_TEXT, add_legend, axes_or_new, class_colours, legend_label, shorten

MAX_LINES = 6
"""With more classes than this, only those whose curves vary most are drawn."""


def effects_of(model: Any) -> dict[str, Effect]:
    """Return the curve of each numeric column that varies, the strongest first. Other kinds of model have none."""
    fitted = getattr(model, "fitted_", model)
    if not (isinstance(fitted, Fitted) and isinstance(fitted.model, LinearModel)):
        return {}
    linear, basis = fitted.model, fitted.model.basis
    if not isinstance(basis, Spline):
        return {}
    names = [column.name for column in fitted.schema.numbers]
    effects = {name: column_effect(linear, basis, j) for j, name in enumerate(names) if len(basis.column_knots(j)) > 1}
    return dict(sorted(effects.items(), key=lambda item: -item[1].scores.std(axis=0).max()))


def plot_effect(model: Any, column: str, ax: Axes | None = None) -> Axes:
    """Plot what one numeric column adds to the log-odds of an additive model, or to a regression's linear predictor.

    Parameters
    ----------
    model : fitted estimator
        A linear model with ``basis=SplineBasis()``.
    column : str
        The column's name. Columns without names are "x0", "x1" and so on.
    ax : matplotlib Axes, optional
        Where to draw. By default, in a new figure.

    Examples
    --------
    >>> from fastclf import LogisticRegression, SplineBasis
    >>> from matplotlib.figure import Figure
    >>> model = LogisticRegression(basis=SplineBasis()).fit([[x] for x in range(30)], [0] * 10 + [1] * 10 + [0] * 10)
    >>> plot_effect(model, "x0", Figure().add_subplot()).get_ylabel()
    'log-odds of 1'
    """
    effects = effects_of(model)
    if not effects:
        raise ParameterError("plot_effect needs a fitted linear model with basis=SplineBasis() and a numeric column.")
    effect = effects[choice("column, which must be a number that varies,", column, effects)]
    return draw_effect(model, column, effect, axes_or_new(ax))


def draw_effect(model: Any, column: str, effect: Effect, ax: Axes, positive: Any = None) -> Axes:
    fitted: Fitted = getattr(model, "fitted_", model)
    classes = fitted.classes.tolist()
    values, knots = effect.values, effect.knots
    if fitted.schema.column(fitted.schema.owner_of(column)).type is ColumnType.DATE:
        values, knots = ((days * 86_400).astype("datetime64[s]") for days in (values, knots))
        locator = AutoDateLocator(minticks=3, maxticks=6)
        ax.xaxis.set_major_locator(locator)
        ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    else:
        ax.locator_params(axis="x", nbins=4)
    ax.margins(x=0)  # a margin could reach past the years that Matplotlib can draw
    ax.axhline(0, **GUIDE_LINE)
    if len(classes) > 2:
        centred = effect.scores - effect.scores.mean(axis=1, keepdims=True)
        shown = np.sort(np.argsort(-centred.std(axis=0), kind="stable")[:MAX_LINES])
        colours = class_colours(len(classes))
        for i, k in enumerate(shown):
            colour = colours[k] if len(classes) <= 10 else f"C{i}"
            ax.plot(values, centred[:, k], color=colour, label=legend_label(classes[k]))
        add_legend(ax, title=None if len(shown) == len(classes) else f"{len(shown)} of {len(classes):,} classes")
        label = "score, against the mean class"
    elif classes:
        k = (fitted.decision.positive_among(classes) or 0) if positive is None else classes.index(positive)
        ax.plot(values, effect.scores[:, 0] if k else -effect.scores[:, 0])
        label = f"log-odds of {shorten(classes[k])}"
    else:
        ax.plot(values, effect.scores[:, 0])
        label = "linear predictor"
    ax.plot(knots, np.full(len(knots), 0.02), "|", color="0.4", transform=ax.get_xaxis_transform())
    ax.set_xlabel(shorten(column, 40), **PLAIN_TEXT)
    ax.set_ylabel(label, **PLAIN_TEXT)
    return ax
