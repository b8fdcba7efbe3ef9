"""One interface to the columns of arrays, lists, dicts, sparse matrices, and pandas, Polars and PyArrow tables."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import narwhals as nw
import numpy as np

from fastclf.core.arrays import NARROW_TYPES, Array, Integers, Rows, stored_type
from fastclf.core.extras import if_imported
from fastclf.data.column import Column
from fastclf.data.records import MAX_EXACT_FLOAT, columns_of_dict, columns_of_records, is_list_of_records
from fastclf.data.scan import NO_OPTIONS, ReadOptions, Scan, is_file_source
from fastclf.data.source_rows import SourceRows, locating
from fastclf.data.spelling import Lookup, find_columns
from fastclf.data.values import Factors, Values, as_days, as_level, plain
from fastclf.data.vectors import as_vectors, is_one_vector
from fastclf.errors import DataError, ParameterError, quote, suggestion
from fastclf.kernels.interleave import interleave
from fastclf.kernels.threads import map_blocks

_STORED_TYPES = np.dtype(np.float64), np.dtype(np.float32), *NARROW_TYPES

MAX_INTERLEAVE_WIDTH = 64
"""When columns are copied into rows, a wider table is split into blocks as if it had this many columns.

Each block slices every column in Python, so many small blocks would be slow.
"""


def is_stored_index(name: str) -> bool:
    """Tell whether a column is the unnamed index that pandas or Dask stores beside a data frame's own columns."""
    return name.startswith("__index_level_") or name == "__null_dask_index__"


def is_sparse(X: Rows) -> bool:
    issparse = if_imported("scipy.sparse", "issparse")
    return issparse is not None and issparse(X)


def is_stored_matrix(X: Rows) -> bool:
    """Tell whether X is a C-ordered matrix of a type that a `Table` stores, so that it needs no copy."""
    return type(X) is np.ndarray and X.ndim == 2 and X.dtype in _STORED_TYPES and X.flags.c_contiguous


def is_dask(X: Rows) -> bool:
    """Tell whether X is a Dask data frame or series, or one wrapped by `fastclf.scan`."""
    frame_type = if_imported("dask.dataframe", "DataFrame")
    series_type = if_imported("dask.dataframe", "Series")
    if frame_type is None or series_type is None:
        return False
    return isinstance(X.source if type(X) is Scan else X, (frame_type, series_type))


@dataclass(frozen=True)
class _Columns:
    """A dict of columns, with the part of a data frame's interface that `Frame` needs."""

    by_name: Mapping[str, Values]

    @property
    def shape(self) -> tuple[int, int]:
        return len(next(iter(self.by_name.values()))), len(self.by_name)

    def __getitem__(self, rows: Integers | slice) -> "_Columns":
        return _Columns({name: values[rows] for name, values in self.by_name.items()})

    def get_column(self, name: str) -> Values:
        return self.by_name[name]


@dataclass(frozen=True)
class _PandasColumns:
    """A pandas data frame, with the same interface as `_Columns`.

    It bypasses Narwhals where it can, because Narwhals takes longer to inspect a column than a fit takes over thousands
    of its rows.
    """

    frame: Any
    names: tuple[str, ...]

    @property
    def shape(self) -> tuple[int, int]:
        return self.frame.shape

    @cached_property
    def _series(self) -> dict[str, Any]:
        return {name: series for name, (_, series) in zip(self.names, self.frame.items(), strict=True)}

    def __getitem__(self, rows: Integers | slice) -> "_PandasColumns":
        return _PandasColumns(self.frame.iloc[rows], self.names)

    def get_column(self, name: str) -> Values:
        series = self._series[name]
        if isinstance(dtype := series.dtype, np.dtype) and dtype.kind in "iuf":
            return series.to_numpy()
        if dtype.name == "category":
            levels = [*map(as_level, dtype.categories.tolist())]
            codes = series.array.codes
            # pandas gives a missing value the code -1. None is listed only if it occurs, because the search for an
            # example row of each level would otherwise read every row.
            if series.hasnans:
                return Factors([None, *levels], codes + np.int32(1), bool(dtype.ordered))
            return Factors(levels, codes, bool(dtype.ordered))
        return nw.from_native(series.rename(name), series_only=True)


@dataclass(frozen=True)
class Frame:
    """An in-memory table from any supported library, read column by column."""

    content: Any
    """A two-dimensional array, a data frame or a SciPy sparse matrix.

    A data frame may also hold columns that are not in `names`. Those are ignored.
    """
    names: tuple[str, ...] | None = None
    """The column names, or None if the input had none."""
    options: ReadOptions = NO_OPTIONS
    """The options given to `fastclf.scan`, which apply to any strings that remain to be parsed."""
    parsed: Mapping[str, Column] = field(default_factory=dict)
    """The type and parse rules of each column whose type has been inferred already, such as one from a file."""
    roles: Mapping[str, Column] = field(default_factory=dict)
    """The columns that were split off from the features, by the argument that named them, such as "y" or "offset"."""
    source_rows: SourceRows | None = None
    """Where the rows came from, if their source is a file or a Dask data frame."""
    converted: Mapping[int, Values] = field(default_factory=dict)
    """Converted values by column position. They take precedence over those in `content`."""
    native: Any = None
    """The user's own data frame, or None if there was none or this is a subset of its rows."""
    _values_cache: dict[int, Values] = field(default_factory=dict, repr=False, compare=False)

    @classmethod
    def of(cls, X: Rows) -> "Frame":
        """Wrap any in-memory input as a frame."""
        if isinstance(X, Frame):
            return X
        if type(X) is np.ndarray or is_sparse(X):
            return cls(_two_dimensional(X))
        if is_dask(X):
            raise DataError("X is a Dask data frame, but this needs the rows in memory. Pass X.compute().")
        if is_file_source(X):
            raise DataError("X is a path, but this needs the rows in memory. Pass a data frame.")
        if isinstance(X, Scan):
            return cls._of_scan(X)
        if isinstance(X, Mapping):
            return cls.of_columns(columns_of_dict(X))
        if is_list_of_records(X):
            return cls.of_columns(columns_of_records(X))
        if nw.dependencies.is_pandas_dataframe(X) or nw.dependencies.is_into_dataframe(X):
            return cls._of_table(X)
        if nw.dependencies.is_polars_lazyframe(X):
            return cls._of_table(X.collect())
        return cls(_two_dimensional(_as_array(X)))

    @classmethod
    def _of_scan(cls, scan: Scan) -> "Frame":
        frame = cls.of(scan.source)
        if frame.is_sparse or (scan.drop and frame.names is None):
            raise ParameterError("scan needs a table with column names for this. Pass a data frame or a dict.")
        names = frame.all_names
        dropped = find_columns(scan.drop, names, "to drop")
        return replace(frame, options=scan.options.for_columns(names)).without(dropped)

    @classmethod
    def of_columns(cls, by_name: Mapping[str, Values], **details: Any) -> "Frame":
        """Wrap a dict of columns. `details` sets other fields of the frame."""
        return cls(_Columns(by_name), tuple(by_name), **details)

    @classmethod
    def named(cls, names: Sequence[str], options: ReadOptions = NO_OPTIONS) -> "Frame":
        """Return a frame with these columns and no rows, for resolving arguments that name columns."""
        return cls(np.empty((0, len(names))), tuple(names), options)

    @classmethod
    def _of_table(cls, X: Rows) -> "Frame":
        is_pandas = nw.dependencies.is_pandas_dataframe(X)
        names = tuple(map(str, X.columns.tolist() if is_pandas else getattr(X, "column_names", None) or X.columns))
        if len(set(names)) < len(names):
            [(duplicate, _)] = Counter(names).most_common(1)
            raise DataError("appears twice. Rename or drop one.", column=duplicate)
        if is_pandas:
            dtypes = set(X.dtypes)
            if len(dtypes) == 1 and dtypes.pop() in _STORED_TYPES:
                # This is usually a view, and is far faster than reading column by column.
                return cls(X.to_numpy(), names, native=X)
            return cls(_PandasColumns(X, names), names, native=X)
        return cls(nw.from_native(X, eager_only=True), names, native=X)

    def __len__(self) -> int:
        return self.content.shape[0]

    @property
    def width(self) -> int:
        return self.content.shape[1] if self.names is None else len(self.names)

    @property
    def all_names(self) -> Sequence[str]:
        """The column names, or x0, x1, ... if the input had none."""
        return [f"x{position}" for position in range(self.width)] if self.names is None else self.names

    @property
    def is_numeric(self) -> bool:
        """Whether the content is a single NumPy array of integers or floats."""
        return isinstance(self.content, np.ndarray) and self.content.dtype.kind in "iuf"

    @property
    def is_sparse(self) -> bool:
        return is_sparse(self.content)

    def name(self, position: int) -> str:
        return f"x{position}" if self.names is None else self.names[position]

    def position(self, column: object, argument: str) -> int:
        """Return the position of a column given by name or by position. Errors name `argument`."""
        if isinstance(column, int | np.integer) and not isinstance(column, bool):
            if not -self.width <= column < self.width:
                raise ParameterError(f"{argument} has position {column}, but X has {self.width} columns.")
            return int(column) % self.width
        names = self.all_names
        if column in names:
            return names.index(str(column))
        position = Lookup(names).find(column) if isinstance(column, str) else None
        if position is None:
            raise ParameterError(f"{argument} names {quote(column)}, which is no column. {suggestion(column, names)}")
        return position

    def select(self, columns: Any, argument: str) -> set[int]:
        """Return the positions of columns given as names, positions or a boolean mask. Errors name `argument`."""
        if columns is None:
            return set()
        is_several = np.iterable(columns) and not isinstance(columns, str)
        chosen = list(columns) if is_several else [columns]
        if chosen and all(isinstance(column, bool | np.bool_) for column in chosen):
            if len(chosen) != self.width:
                raise ParameterError(f"{argument} has {len(chosen)} booleans for {self.width} columns.")
            return set(np.flatnonzero(chosen).tolist())
        return {self.position(column, argument) for column in chosen}

    def take(self, rows: Integers) -> "Frame":
        return replace(
            self,
            content=(self.content.tocsr() if self.is_sparse else self.content)[rows],
            native=None,
            source_rows=None if self.source_rows is None else self.source_rows[rows],
            converted={position: values[rows] for position, values in self.converted.items()},
            _values_cache={},
        )

    def with_values(self, converted: Mapping[int, Values]) -> "Frame":
        """Return the frame with the values of some columns replaced, by position."""
        return replace(self, converted={**self.converted, **converted}) if converted else self

    def without(self, names: Collection[str]) -> "Frame":
        """Return the frame without some of its named columns."""
        if not names:
            return self
        kept = [position for position, name in enumerate(self.all_names) if name not in names]
        return replace(
            self,
            content=self.content[:, kept] if isinstance(self.content, np.ndarray) else self.content,
            names=tuple(map(self.name, kept)),
            converted={new: self.converted[old] for new, old in enumerate(kept) if old in self.converted},
            _values_cache={},
        )

    def locating(self) -> AbstractContextManager[None]:
        """Return a context manager that adds the file and line to a `DataError`, if the rows came from a file."""
        rows = self.source_rows
        return nullcontext() if rows is None else locating(rows.name, rows.locate)

    def values(self, position: int) -> Values:
        """Return the values of one column."""
        if position in self.converted:
            return self.converted[position]
        if isinstance(self.content, np.ndarray):
            return self.content[:, position]
        if position not in self._values_cache:
            self._values_cache[position] = plain(self.content.get_column(self.name(position)), allows_vectors=True)
        return self._values_cache[position]

    def _is_in_matrix(self, positions: Sequence[int]) -> bool:
        """Tell whether these columns can be read directly from a single array of numbers."""
        is_matrix = isinstance(self.content, np.ndarray) and self.content.dtype.kind in "biuf"
        return is_matrix and self.converted.keys().isdisjoint(positions)

    def columns(self, positions: Sequence[int]) -> list[Values]:
        """Return the values of several columns. A matrix is read in one pass, not once for each column."""
        matrix = self.content
        if len(positions) < 2 or not self._is_in_matrix(positions):
            return [self.values(position) for position in positions]
        transposed = np.empty((len(positions), len(matrix)), matrix.dtype)

        def transpose(rows: slice) -> None:
            np.copyto(transposed[:, rows], matrix[rows].T[list(positions)])

        # Transposing costs several times a plain pass, so the blocks are made that much shorter.
        map_blocks(transpose, n_rows=len(matrix), width=8 * self.width)
        return list(transposed)

    def are_integers(self, positions: Sequence[int]) -> bool:
        """Tell whether these columns are all arrays of integers or booleans, which cannot hold NaN or infinity."""
        return all(np.asarray(self.values(position)).dtype.kind in "biu" for position in positions)

    def numbers(self, positions: Sequence[int]) -> Array:
        """Return columns of numbers, dates or vectors as one C-ordered matrix, which is a copy only if necessary.

        It has the smallest `stored_type` that loses nothing. Dates become days since 1970.
        """
        if self._is_in_matrix(positions):
            return _chosen_columns(self.content, list(positions))
        columns = [as_days(np.asarray(self.values(position))) for position in positions]
        dtype = stored_type({column.dtype for column in columns})
        if dtype in NARROW_TYPES or any(column.ndim == 2 for column in columns):
            return _side_by_side(columns, dtype)
        block = np.empty((len(self), len(columns)), dtype)
        map_blocks(
            lambda rows: interleave([column[rows] for column in columns], block[rows]),
            n_rows=len(block),
            width=min(len(columns), MAX_INTERLEAVE_WIDTH),
        )
        return block


def _chosen_columns(matrix: Array, positions: list[int]) -> Array:
    """Return columns of a matrix in C order and a `stored_type`, or the matrix itself if it is that already."""
    chosen = slice(None) if positions == list(range(matrix.shape[1])) else positions
    if isinstance(chosen, slice) and is_stored_matrix(matrix):
        return matrix
    block = np.empty((len(matrix), len(positions)), stored_type([matrix.dtype]))

    def copy(rows: slice) -> None:  # One block of rows at a time, so that scattered writes stay in the CPU cache.
        block[rows] = matrix[rows, chosen]

    map_blocks(copy, n_rows=len(block), width=min(4 * block.shape[1], 512))
    return block


def _side_by_side(columns: list[Array], dtype: np.dtype[Any]) -> Array:
    """Join columns and matrices into one C-ordered matrix. A lone matrix that is one already is not copied."""
    if len(columns) == 1 and is_stored_matrix(columns[0]):
        return columns[0]
    matrices = [column.reshape(len(column), 1) if column.ndim == 1 else column for column in columns]
    block = np.empty((len(columns[0]), sum(matrix.shape[1] for matrix in matrices)), dtype)

    def copy(rows: slice) -> None:
        np.concatenate([matrix[rows] for matrix in matrices], axis=1, out=block[rows], casting="unsafe")

    map_blocks(copy, n_rows=len(block), width=min(4 * block.shape[1], 512))
    return block


def _two_dimensional(array: Array) -> Array:
    if array.ndim == 1 and array.dtype.kind == "O" and len(array) and is_one_vector(array[0]):  # as in a pandas series
        return as_vectors(array, "X", len(array[0]))
    if array.ndim != 2:
        raise DataError(
            f"X must be a table of rows and columns, but it has {array.ndim} dimension(s). Reshape your data "
            "with X.reshape(-1, 1) if it is one column, or X.reshape(1, -1) if it is one row."
        )
    return array


def _as_array(X: Rows) -> Array:
    """Convert a list of rows, or another library's array, to a NumPy array without changing any value."""
    if isinstance(X, np.ma.MaskedArray):
        return np.ma.filled(X.astype(float if X.dtype.kind in "iuf" else object), np.nan)
    try:
        array = np.asarray(X)
    except ValueError:
        raise DataError("X is not a table: its rows differ in length.") from None
    if not isinstance(X, list | tuple):
        return array
    may_be_rounded = array.dtype.kind == "f" and bool((np.abs(array) >= MAX_EXACT_FLOAT).any())
    return np.asarray(X, object) if array.dtype.kind in "US" or may_be_rounded else array
