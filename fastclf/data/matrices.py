"""Convert a sparse matrix to a `Table`."""

from typing import Any

import numpy as np

from fastclf.core.arrays import kernel_ready
from fastclf.data.column import Column
from fastclf.data.conversion import converted
from fastclf.data.frames import Frame
from fastclf.data.table import Table
from fastclf.data.values import ColumnType
from fastclf.errors import DataError
from fastclf.kernels.columns import all_finite
from fastclf.kernels.widening import widened


def narrow_indices(matrix: Any) -> None:
    """Convert a sparse matrix's indices to int32 in place, if they fit.

    Kernels then read less memory, and one compiled version serves nearly all matrices.
    """
    if max(matrix.nnz, *matrix.shape) < 2**31:
        matrix.indices = matrix.indices.astype(np.int32, copy=False)
        matrix.indptr = matrix.indptr.astype(np.int32, copy=False)


def sparse_table(frame: Frame) -> Table:
    """Return a table that has all of the frame's columns in its sparse block. A dense frame is converted."""
    from scipy.sparse import csr_array

    content: Any = frame.content
    if not frame.is_sparse:
        columns = {j: Column(frame.name(j), ColumnType.NUMBER) for j in range(frame.width)}
        content = widened(converted(frame, columns).numbers(range(frame.width)))
    sparse = csr_array(content, dtype=np.float32 if content.dtype == np.float32 else np.float64)
    try:
        sparse.check_format()  # Kernels do not check the bounds of the indices.
    except ValueError as error:
        raise DataError(f"X is a damaged sparse matrix: {error}.") from None
    narrow_indices(sparse)
    if not sparse.has_canonical_format:
        sparse = sparse.copy()
        sparse.sum_duplicates()
    if not all_finite(kernel_ready(sparse.data[:, None])):
        first = int(np.isfinite(sparse.data).argmin())
        row = int(np.searchsorted(sparse.indptr, first, side="right")) - 1
        problem = f"{sparse.data[first]} is not a finite number, and a sparse matrix can hold neither NaN nor inf."
        raise DataError(problem, frame.name(sparse.indices[first]), row)
    return Table(np.empty((len(frame), 0)), np.empty((len(frame), 0), np.int32), sparse)
