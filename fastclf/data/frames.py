"""One face for arrays, lists of rows, sparse matrices, and pandas, Polars and PyArrow tables."""

import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import narwhals as nw
import numpy as np

from fastclf.arrays import Array, Floats, Integers, Rows
from fastclf.data.values import Factors, Kind, Values, as_level, as_numbers, plain
from fastclf.errors import DataError, ParameterError, quote, suggestion
from fastclf.kernels.threads import map_blocks

_FLOATS = np.dtype(np.float64), np.dtype(np.float32)


def is_sparse(X: Rows) -> bool:
    sparse = sys.modules.get("scipy.sparse")  # not imported here, as it would slow every start
    return sparse is not None and sparse.issparse(X)


def is_block(X: Rows) -> bool:
    """Whether it can be a table's numbers as it lies."""
    return type(X) is np.ndarray and X.ndim == 2 and X.dtype in _FLOATS and X.flags.c_contiguous


def is_dask(X: Rows) -> bool:
    """Whether it is a Dask data frame or series."""
    dask = sys.modules.get("dask.dataframe")
    return dask is not None and isinstance(X, (dask.DataFrame, dask.Series))


@dataclass(frozen=True)
class _Columns:
    """As much of a data frame as `Frame` needs."""

    by_name: Mapping[str, Values]

    @property
    def shape(self) -> tuple[int, int]:
        return len(next(iter(self.by_name.values()))), len(self.by_name)

    def get_column(self, name: str) -> Values:
        return self.by_name[name]


@dataclass(frozen=True)
class _PandasColumns:
    """Narwhals would take longer to look at a column than a fit takes over thousands of its rows."""

    frame: Any
    names: tuple[str, ...]

    @property
    def shape(self) -> tuple[int, int]:
        return self.frame.shape

    @cached_property
    def _series(self) -> dict[str, Any]:
        return {name: series for name, (_, series) in zip(self.names, self.frame.items(), strict=True)}

    def __getitem__(self, rows: Integers) -> "_PandasColumns":
        return _PandasColumns(self.frame.iloc[rows], self.names)

    def get_column(self, name: str) -> Values:
        series = self._series[name]
        if isinstance(dtype := series.dtype, np.dtype) and dtype.kind in "iuf":
            return series.to_numpy()
        if dtype.name == "category":
            levels, codes = [*map(as_level, dtype.categories.tolist())], series.array.codes
            # A gap has the code -1. `example_rows` would look through every row for one that is only listed.
            return Factors([None, *levels], codes + np.int32(1)) if series.hasnans else Factors(levels, codes)
        return nw.from_native(series.rename(name), series_only=True)


@dataclass(frozen=True)
class Frame:
    """Rows as they were given, readable by column."""

    content: Any
    """A two-dimensional array, a data frame or a SciPy sparse matrix."""
    names: tuple[str, ...] | None = None
    _read: dict[int, Values] = field(default_factory=dict, repr=False, compare=False)

    @classmethod
    def of(cls, X: Rows) -> "Frame":
        if isinstance(X, Frame):
            return X
        if type(X) is np.ndarray or is_sparse(X):
            return cls(_two_dimensional(X))
        if is_dask(X):
            raise DataError("X is a Dask data frame, which only fit, predict and predict_proba take. Pass X.compute().")
        if nw.dependencies.is_pandas_dataframe(X) or nw.dependencies.is_into_dataframe(X):
            return cls._of_table(X)
        if nw.dependencies.is_polars_lazyframe(X):
            return cls._of_table(X.collect())
        if isinstance(X, np.ma.MaskedArray):
            X = np.ma.filled(X.astype(float if X.dtype.kind in "iuf" else object), np.nan)
        try:
            array = np.asarray(X)
        except ValueError:
            raise DataError("X is not a table: its rows differ in length.") from None
        if array.dtype.kind in "US" and not isinstance(X, np.ndarray):
            array = np.asarray(X, object)  # or the numbers in a list of mixed rows would become text
        return cls(_two_dimensional(array))

    @classmethod
    def of_columns(cls, by_name: Mapping[str, Values]) -> "Frame":
        return cls(_Columns(by_name), tuple(by_name))

    @classmethod
    def named(cls, names: Sequence[str]) -> "Frame":
        """Columns with no rows, among which to look up arguments."""
        return cls(np.empty((0, len(names))), tuple(names))

    @classmethod
    def _of_table(cls, X: Rows) -> "Frame":
        is_pandas = nw.dependencies.is_pandas_dataframe(X)
        names = tuple(map(str, X.columns.tolist() if is_pandas else getattr(X, "column_names", None) or X.columns))
        if len(set(names)) < len(names):
            raise DataError("appears twice. Rename or drop one.", Counter(names).most_common(1)[0][0])
        if is_pandas:
            dtypes = set(X.dtypes)
            if len(dtypes) == 1 and dtypes.pop() in (np.float32, np.float64):
                return cls(X.to_numpy(), names)  # usually a view, and far quicker than column by column
            return cls(_PandasColumns(X, names), names)
        return cls(nw.from_native(X, eager_only=True), names)

    def __len__(self) -> int:
        return self.content.shape[0]

    @property
    def width(self) -> int:
        return self.content.shape[1]

    @property
    def is_sparse(self) -> bool:
        return is_sparse(self.content)

    def name(self, position: int) -> str:
        return f"x{position}" if self.names is None else self.names[position]

    def position(self, column: object, argument: str) -> int:
        """Where the column is that an argument gives by name or by position."""
        if isinstance(column, int | np.integer) and not isinstance(column, bool):
            if not -self.width <= column < self.width:
                raise ParameterError(f"{argument} has position {column}, but X has {self.width} columns.")
            return int(column) % self.width
        names = self.names or [self.name(position) for position in range(self.width)]
        if column not in names:
            raise ParameterError(f"{argument} names {quote(column)}, which is no column. {suggestion(column, names)}")
        return names.index(str(column))

    def select(self, columns: Any, argument: str) -> set[int]:
        """The positions that an argument gives as names, positions, or a boolean for every column."""
        chosen = (
            []
            if columns is None
            else list(columns)
            if np.iterable(columns) and not isinstance(columns, str)
            else [columns]
        )
        if chosen and all(isinstance(column, bool | np.bool_) for column in chosen):
            if len(chosen) != self.width:
                raise ParameterError(f"{argument} has {len(chosen)} booleans for {self.width} columns.")
            return set(np.flatnonzero(chosen).tolist())
        return {self.position(column, argument) for column in chosen}

    def take(self, rows: Integers) -> "Frame":
        return Frame((self.content.tocsr() if self.is_sparse else self.content)[rows], self.names)

    def values(self, position: int) -> Values:
        if isinstance(self.content, np.ndarray):
            return self.content[:, position]
        if position not in self._read:
            self._read[position] = plain(self.content.get_column(self.name(position)))
        return self._read[position]

    def columns(self, positions: Sequence[int]) -> list[Values]:
        """`values` of several columns. A matrix is read once, not once for each."""
        matrix = self.content
        if len(positions) < 2 or not isinstance(matrix, np.ndarray) or matrix.dtype.kind not in "biuf":
            return [self.values(position) for position in positions]
        transposed = np.empty((len(positions), len(matrix)), matrix.dtype)
        map_blocks(
            lambda rows: np.copyto(transposed[:, rows], matrix[rows].T[list(positions)]), len(matrix), 8 * self.width
        )
        return list(transposed)

    def numbers(self, positions: Sequence[int], kinds: Sequence[Kind]) -> Floats:
        """These columns as one C-ordered block: float32 if that loses nothing, and a copy only if needed."""
        matrix = self.content
        pieces: list[tuple[Any, Array, Any]]
        if isinstance(matrix, np.ndarray) and matrix.dtype.kind in "biuf" and Kind.DATE not in kinds:
            chosen = slice(None) if list(positions) == list(range(self.width)) else list(positions)
            if isinstance(chosen, slice) and is_block(matrix):
                return matrix
            dtype = _float_type([matrix.dtype])
            pieces = [(slice(None), matrix, chosen)]
        else:
            columns = [as_numbers(self.values(p), self.name(p), k) for p, k in zip(positions, kinds, strict=True)]
            dtype = _float_type([column.dtype for column in columns])
            pieces = [(j, column, ...) for j, column in enumerate(columns)]
        block = np.empty((len(self), len(positions)), dtype)

        def copy(rows: slice) -> None:  # by blocks of rows, so that scattered writes stay in the cache
            for destination, source, selection in pieces:
                block[rows, destination] = source[rows, selection]

        map_blocks(copy, len(block), min(4 * block.shape[1], 512))
        return block


def _float_type(dtypes: Sequence[np.dtype[Any]]) -> type[np.floating[Any]]:
    return np.float32 if dtypes and all(np.can_cast(dtype, np.float32) for dtype in dtypes) else np.float64


def _two_dimensional(array: Array) -> Array:
    if array.ndim != 2:
        raise DataError(
            f"X must be a table of rows and columns, but it has {array.ndim} dimension(s). Reshape your data "
            "with X.reshape(-1, 1) if it is one column, or X.reshape(1, -1) if it is one row."
        )
    return array


def without_column(X: Rows, given: Any, argument: str) -> tuple[Rows, Any]:
    """A table without the column that an argument names, and that column, each in its own library.

    An argument that is no name comes back as it is, with the whole table.
    """
    if not isinstance(given, str):
        return X, given
    frame = Frame.of(X)
    if frame.names is None:
        raise ParameterError(f"{argument} is {quote(given)}, but X has no column names.")
    table = nw.from_native(X, eager_only=True)
    column = table[table.columns[frame.position(given, argument)]]
    series = column.to_polars() if table.implementation.is_pyarrow() else column.to_native()  # Arrow's has no name
    return table.drop(column.name).to_native(), series
