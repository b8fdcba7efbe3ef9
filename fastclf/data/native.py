"""Hand a frame's columns to code that is not ours: another library's estimator, or a user's function."""

from collections.abc import Sequence
from typing import Any

import narwhals as nw
import numpy as np

from fastclf.core.arrays import Rows
from fastclf.data.frames import Frame
from fastclf.data.values import Factors, Values


def as_native(frame: Frame, positions: Sequence[int] | None = None) -> Rows:
    """Return all or some of the columns. A data frame keeps its library; a file or a dict becomes a Polars one."""
    if frame.names is None:
        return frame.content
    positions = range(frame.width) if positions is None else positions
    if frame.native is not None:
        table = nw.from_native(frame.native, eager_only=True)
        own_positions = {str(name): j for j, name in enumerate(table.columns)}
        chosen = [own_positions[frame.name(position)] for position in positions]
        return frame.native if chosen == list(range(len(own_positions))) else table[:, chosen].to_native()
    import polars as pl

    return pl.DataFrame([_polars_series(frame.name(position), frame.values(position)) for position in positions])


def _polars_series(name: str, values: Values) -> Any:
    import polars as pl

    if isinstance(values, Factors):
        return pl.Series(name, values.distinct, strict=False).gather(values.indices)
    if not isinstance(values, np.ndarray):
        return values.to_polars().alias(name)
    return pl.Series(name, values.tolist() if values.dtype.kind == "O" else values, strict=False, nan_to_null=True)
