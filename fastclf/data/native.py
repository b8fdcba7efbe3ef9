"""Pass a frame's columns to outside code, such as another library's estimator or a user's function."""

from collections.abc import Sequence
from typing import Any

import narwhals as nw
import numpy as np

from fastclf.core.arrays import Integers, Rows
from fastclf.data.frames import Frame
from fastclf.data.values import Factors, Values


def as_native(frame: Frame, positions: Sequence[int] | None = None) -> Rows:
    """Return all of the columns, or those at `positions`, in a form that outside code accepts.

    A data frame keeps its library, and a file or a dict becomes a Polars data frame. An input without column names is
    returned whole.
    """
    if frame.names is None:
        return frame.content
    positions = range(frame.width) if positions is None else positions
    if frame.native is not None:
        table = nw.from_native(frame.native, eager_only=True)
        native_positions = {str(name): j for j, name in enumerate(table.columns)}
        chosen = [native_positions[frame.name(position)] for position in positions]
        return frame.native if chosen == list(range(len(native_positions))) else table[:, chosen].to_native()
    import polars as pl

    return pl.DataFrame([_polars_series(frame.name(position), frame.values(position)) for position in positions])


def with_column_shuffled(X: Rows, rows: Integers, position: int, order: Integers) -> Rows:
    """Return some rows of a result of `as_native`, with one column's values in another order."""
    if hasattr(X, "toarray"):
        return type(X)(with_column_shuffled(X.tocsr()[rows].toarray(), np.arange(len(rows)), position, order))
    if isinstance(X, np.ndarray):
        matrix = X[rows]
        matrix[:, position] = matrix[order, position]
        return matrix
    table = nw.from_native(X, eager_only=True)[rows.tolist()]
    return table.with_columns(table[:, position][order.tolist()]).to_native()


def _polars_series(name: str, values: Values) -> Any:
    import polars as pl

    if isinstance(values, Factors):
        return pl.Series(name, values.distinct, strict=False).gather(values.indices)
    if not isinstance(values, np.ndarray):
        return values.to_polars().alias(name)
    return pl.Series(
        name, values.tolist() if values.dtype.kind == "O" else values, strict=False, nan_to_null=values.ndim == 1
    )
