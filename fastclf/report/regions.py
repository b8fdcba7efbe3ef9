"""Plot a classifier's decision regions over two numeric columns."""

from typing import Any

import narwhals as nw
import numpy as np
from matplotlib.axes import Axes

from fastclf.core.arrays import Floats, Rows
from fastclf.core.parameters import choice, count
from fastclf.data.frames import Frame
from fastclf.data.labels import as_vector, recode_labels
from fastclf.data.schema import Schema
from fastclf.data.table import Table
from fastclf.data.values import ColumnType
from fastclf.errors import ParameterError
from fastclf.report.axes import PLAIN_TEXT, add_legend, axes_or_new, class_colours, legend_label, shorten

MAX_POINTS = 2_000
"""The most rows that are drawn. A random sample is taken from a larger table."""
MARGIN = 0.06
"""The space around the points, as a fraction of their range on each axis."""
TINT = 0.3
"""The strength of a region's colour, from 0 for white to 1 for the full colour of its class."""


def plot_decision_regions(
    model: Any,
    X: Rows,
    y: Any = None,
    ax: Axes | None = None,
    *,
    columns: Any = None,
    shade: str = "class",
    resolution: int = 300,
) -> Axes:
    """Colour a plane by what a fitted classifier predicts there, draw the rows on it, and return the axes.

    Parameters
    ----------
    model : fitted classifier
        The classifier whose predictions are shown.
    X : array or table
        The rows, which set the range of the axes.
    y : array or series, optional
        The labels of the rows. If they are given, up to 2,000 rows are drawn as points.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is made.
    columns : two names or positions, optional
        The columns to plot, which are needed if `X` has more than two numeric columns. Every other column is held at
        its median or its most frequent level.
    shade : {"class", "probability"}, default="class"
        "class" uses the colour of the predicted class. "probability" mixes the classes' colours by their probabilities.
    resolution : int, default=300
        The number of grid points along each axis.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from fastclf import KNeighborsClassifier
    >>> X, y = [[0, 0], [1, 1]], ["low", "high"]
    >>> plot_decision_regions(KNeighborsClassifier(1).fit(X, y), X, y, Figure().add_subplot()).get_xlabel()
    'x0'
    """
    frame = Frame.of(X)
    schema, table = Schema.learn(frame, getattr(model, "categorical_features", None))
    numeric_names = [column.name for column in schema.columns if column.type is ColumnType.NUMBER]
    names = numeric_names if columns is None else [frame.name(frame.position(column, "columns")) for column in columns]
    if len(set(names)) != 2 or not set(names) <= set(numeric_names):
        raise ParameterError("Decision regions are drawn over two columns of numbers. Name those in columns.")
    points = table.numbers[:, [[column.name for column in schema.numbers].index(name) for name in names]]
    low, high = np.nanmin(points, axis=0), np.nanmax(points, axis=0)
    margin = np.where(high > low, MARGIN * (high - low), 1)
    xs, ys = np.linspace(low - margin, high + margin, count("resolution", resolution, minimum=2)).T
    grid = _rows_like(X, schema, table, dict(zip(names, np.reshape(np.meshgrid(xs, ys), (2, -1)), strict=True)))

    classes = np.asarray(model.classes_).tolist()
    colours = np.array(class_colours(len(classes)))[:, :3]
    ax = axes_or_new(ax)
    if choice("shade", shade, ["class", "probability"]) == "class":
        pixels = 1 - TINT * (1 - colours[recode_labels(np.asarray(model.predict(grid)), classes, "y")[1]])
    else:
        pixels = 1 - 2 * TINT * (1 - model.predict_proba(grid) @ colours)
    ax.imshow(pixels.reshape(len(ys), len(xs), 3), origin="lower", extent=(xs[0], xs[-1], ys[0], ys[-1]), aspect="auto")
    if y is not None:
        _, truth = recode_labels(as_vector(y, "y", len(points)), classes, "y")
        is_drawn = np.random.default_rng(0).permutation(len(points)) < MAX_POINTS
        for k, label in enumerate(classes):
            x0, x1 = points[is_drawn & (truth == k)].T
            ax.scatter(x0, x1, s=16, color=colours[k], edgecolors="white", linewidths=0.5, label=legend_label(label))
        add_legend(ax, ncols=1 + len(classes) // 10)
    ax.set_xlabel(shorten(names[0], 40), **PLAIN_TEXT)
    ax.set_ylabel(shorten(names[1], 40), **PLAIN_TEXT)
    return ax


def _rows_like(X: Rows, schema: Schema, table: Table, varying: dict[str, Floats]) -> Rows:
    """Return a table of the same type as `X`, with the `varying` columns, and the median or mode in all others."""
    medians = [np.nanmedian(values) if np.isfinite(values).any() else np.nan for values in table.numbers.T]
    modes = [np.bincount(codes).argmax() for codes in table.codes.T]
    typical = schema.decode(Table(np.array([medians]), np.array([modes], np.int32)), 0)
    n_rows = len(next(iter(varying.values())))
    columns = {name: varying.get(name, [value] * n_rows) for name, value in typical.items()}
    if schema.named:
        return nw.from_dict(columns, backend=nw.get_native_namespace(nw.from_native(X))).to_native()
    return np.array(list(columns.values()), object if schema.categories else float).T
