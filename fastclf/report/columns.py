"""Plots of which columns matter: their importance, and a linear model's coefficients."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from fastclf.core.arrays import Floats
from fastclf.data.labels import find_class
from fastclf.errors import ParameterError
from fastclf.metrics.importance import Importance
from fastclf.models.base import Fitted
from fastclf.models.linear import statistics
from fastclf.models.linear.model import LinearModel
from fastclf.models.linear.summary import contrasts
from fastclf.report.axes import GUIDE_LINE, PLAIN_TEXT, axes_or_new, shorten

MAX_ROWS = 30
"""The most columns or coefficients that a plot shows."""


class Chart(NamedTuple):
    """Labelled values to plot from top to bottom, with any half-widths of their error bars."""

    labels: list[str]
    values: Floats
    margins: Floats | None
    axis: str
    caption: str


def _only_the_largest(n_shown: int, n_all: int, what: str) -> str:
    return f" Only the {n_shown} {what} of {n_all:,} are shown." if n_shown < n_all else ""


def importance_chart(importance: Importance | None, model: Any = None) -> Chart | None:
    """Return the permutation importance or, without one, that of a tree or a forest by impurity."""
    fitted: Any = getattr(model, "fitted_", model)
    margins = None
    if importance is not None:
        names, values, axis = importance.columns, importance.importances_mean, importance.measure
        n_repeats = importance.importances.shape[1]
        caption = f"The {axis} when a column is shuffled, on {importance.rows:,} rows."
        if n_repeats > 1:
            margins = importance.importances_std
            caption += f" Lines show the standard deviation over {n_repeats} shuffles."
    elif isinstance(fitted, Fitted) and hasattr(fitted.model, "importances"):
        names, values = fitted.schema.column_names, fitted.model.importances(fitted.schema)
        axis = "fraction of the fall in impurity"
        caption = "Each column's part in the fall in impurity during training. It favours columns with many values."
    else:
        return None
    order = np.argsort(-values, kind="stable")[:MAX_ROWS]
    caption += _only_the_largest(len(order), len(values), "most important columns")
    return Chart(
        [shorten(names[j], 36) for j in order],
        values[order],
        None if margins is None else margins[order],
        axis,
        caption,
    )


def coefficient_chart(model: Any, positive: Any = None) -> Chart | None:
    """Return a linear model's most influential coefficients. The intercept and a basis's terms are left out."""
    fitted = getattr(model, "fitted_", model)
    if not (isinstance(fitted, Fitted) and isinstance(fitted.model, LinearModel)):
        return None
    linear, terms, report = fitted.model, fitted.model.terms, fitted.model.report
    classes = fitted.classes.tolist()
    shown = linear.shown_terms(fitted.schema)
    is_plain = (shown != terms.constant) & ((shown > terms.constant) | (linear.basis is None))
    shown = shown[is_plain & ~report.collinear[shown] & ~report.separated[shown]]
    if not len(shown):
        return None
    index = fitted.decision.positive if positive is None else find_class(classes, positive, "positive")
    tables = contrasts(linear, classes, index)
    scores, signs = [table.score for table in tables], [table.sign for table in tables]
    units = terms.standard_units[shown, None]
    values = terms.in_input_units(linear.coefs)[shown][:, scores] * signs * units
    influences = np.abs(values) / units * terms.standard_deviations[shown, None]
    strongest = np.argsort(-influences, axis=None, kind="stable")[:MAX_ROWS]
    rows, columns = np.unravel_index(strongest[np.argsort(-values.flat[strongest], kind="stable")], values.shape)

    names = linear.term_names(fitted.schema)
    labels = [shorten(names[j], 40) for j in shown[rows]]
    if len(tables) > 1:
        labels = [f"{shorten(tables[k].label, 20)}: {label}" for k, label in zip(columns, labels, strict=True)]
        reference = linear.reference
        axis = "score of the class" if reference is None else f'log-odds against "{shorten(classes[reference])}"'
    else:
        axis = f'log-odds of "{shorten(tables[0].label)}"' if classes else "linear predictor"
    sentences = []
    if (units[rows] != 1).any():
        sentences.append("A number's coefficient is for a rise of one standard deviation.")
    margins = None
    if report.standard_errors is not None and not statistics.why_tests_are_invalid(linear):
        errors = report.standard_errors[shown][:, scores] * units
        margins = errors[rows, columns] * statistics.critical_value(linear, 0.95)
        sentences.append("Lines are 95% confidence intervals.")
    elif np.inf > report.C:
        sentences.append("The penalty leaves no valid confidence intervals. For those, fit with C=inf.")
    if report.separated.any():
        sentences.append("Coefficients that separation makes infinite are left out.")
    caption = " ".join(sentences) + _only_the_largest(len(rows), values.size, "most influential coefficients")
    return Chart(labels, values[rows, columns], margins, axis, caption.strip())


def draw_chart(chart: Chart, ax: Axes, as_bars: bool) -> Axes:
    heights = np.arange(len(chart.labels))
    if as_bars:
        ax.barh(heights, chart.values, 0.7, xerr=chart.margins, error_kw={"ecolor": "0.2", "linewidth": 1})
    else:
        ax.errorbar(chart.values, heights, xerr=chart.margins, fmt="o", markersize=4, linewidth=1.3)
    ax.axvline(0, **GUIDE_LINE)
    ax.set_yticks(heights, chart.labels, **PLAIN_TEXT)
    ax.set_ylim(len(heights) - 0.4, -0.6)
    ax.set_xlabel(chart.axis, **PLAIN_TEXT)
    ax.grid(axis="x" if as_bars else "both", color="0.93")
    return ax


def plot_importance(importance: Any, ax: Axes | None = None) -> Axes:
    """Plot the 30 most important columns, in order.

    Parameters
    ----------
    importance : Importance, or a fitted tree or forest
        The result of ``model.permutation_importance(X, y)``. A tree or a forest gives its importance by impurity.
    ax : matplotlib Axes, optional
        Where to draw. By default, in a new figure.

    Examples
    --------
    >>> from fastclf import DecisionTreeClassifier
    >>> from matplotlib.figure import Figure
    >>> X, y = [[1], [2], [8], [9]], [0, 0, 1, 1]
    >>> importance = DecisionTreeClassifier().fit(X, y).permutation_importance(X, y)
    >>> plot_importance(importance, Figure().add_subplot()).get_xlabel()
    'fall in accuracy'
    """
    chart = importance_chart(importance if isinstance(importance, Importance) else None, importance)
    if chart is None:
        raise ParameterError("plot_importance takes the result of permutation_importance, or a fitted tree or forest.")
    return draw_chart(chart, axes_or_new(ax), as_bars=True)


def plot_coefficients(model: Any, ax: Axes | None = None, *, positive: Any = None) -> Axes:
    """Plot a linear model's 30 most influential coefficients, with 95% confidence intervals if it has valid ones.

    A number's coefficient is for a rise of one standard deviation, so that the units do not matter.

    Parameters
    ----------
    model : fitted estimator
        A logistic regression, a generalised linear model or a linear regression.
    ax : matplotlib Axes, optional
        Where to draw. By default, in a new figure.
    positive : label, optional
        Of two classes, the one whose log-odds to show.

    Examples
    --------
    >>> from fastclf import LogisticRegression
    >>> from matplotlib.figure import Figure
    >>> model = LogisticRegression(C=float("inf")).fit([[1], [2], [3], [4]], ["no", "yes", "no", "yes"])
    >>> plot_coefficients(model, Figure().add_subplot()).get_xlabel()
    'log-odds of "yes"'
    """
    chart = coefficient_chart(model, positive)
    if chart is None:
        raise ParameterError("plot_coefficients needs a fitted linear model, with terms besides those of a basis.")
    return draw_chart(chart, axes_or_new(ax), as_bars=False)
