"""Where in a plane a classifier chooses each class."""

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
from fastclf.report.axes import PLAIN, add_legend, axes_or_new, class_colours, entry, short

MAX_POINTS = 2_000
MARGIN, TINT = 0.06, 0.3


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
    """Colour a plane by what a fitted classifier predicts there, and draw the rows on it.

    Parameters
    ----------
    X, y
        The rows, which set the range, and their labels. Up to 2,000 are drawn.
    columns : two names or positions, optional
        Needed if `X` has more than two numbers. Every other column is held at its median or its commonest level.
    shade : {"class", "probability"}, default="class"
        "probability" mixes the classes' colours.
    resolution : int, default=300
        Points along each side.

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
    numbers = [column.name for column in schema.numbers if column.type is ColumnType.NUMBER]
    names = numbers if columns is None else [frame.name(frame.position(column, "columns")) for column in columns]
    if len(set(names)) != 2 or not set(names) <= set(numbers):
        raise ParameterError("Decision regions are drawn over two columns of numbers. Name those in columns.")
    points = table.numbers[:, [[column.name for column in schema.numbers].index(name) for name in names]]
    low, high = np.nanmin(points, axis=0), np.nanmax(points, axis=0)
    margin = np.where(high > low, MARGIN * (high - low), 1)
    xs, ys = np.linspace(low - margin, high + margin, count("resolution", resolution, least=2)).T
    grid = _rows_like(X, schema, table, dict(zip(names, np.reshape(np.meshgrid(xs, ys), (2, -1)), strict=True)))

    classes = np.asarray(model.classes_).tolist()
    colours, ax = np.array(class_colours(len(classes)))[:, :3], axes_or_new(ax)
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
            ax.scatter(x0, x1, s=16, color=colours[k], edgecolors="white", linewidths=0.5, label=entry(label))
        add_legend(ax, ncols=1 + len(classes) // 10)
    ax.set_xlabel(short(names[0], 40), **PLAIN)
    ax.set_ylabel(short(names[1], 40), **PLAIN)
    return ax


def _rows_like(X: Rows, schema: Schema, table: Table, varying: dict[str, Floats]) -> Rows:
    """Rows of the same type as X, with typical values in the other columns."""
    medians = [np.nanmedian(values) if np.isfinite(values).any() else np.nan for values in table.numbers.T]
    modes = [np.bincount(codes).argmax() for codes in table.codes.T]
    typical = schema.decode(Table(np.array([medians]), np.array([modes], np.int32)), 0)
    n_rows = len(next(iter(varying.values())))
    columns = {name: varying.get(name, [value] * n_rows) for name, value in typical.items()}
    if schema.named:
        return nw.from_dict(columns, backend=nw.get_native_namespace(nw.from_native(X))).to_native()
    return np.array(list(columns.values()), object if schema.categories else float).T
