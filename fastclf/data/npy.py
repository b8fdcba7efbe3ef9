"""Open a NumPy .npy file as a table without column names."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from fastclf.core.arrays import Array, Rows
from fastclf.errors import DataError

MAGIC_BYTES = b"\x93NUMPY"


def mapped_matrix(path: str | Path, name: str) -> Array:
    """Map a local file into memory, so that its rows are read only as they are used. Messages call it `name`."""
    try:
        matrix = np.asarray(np.lib.format.open_memmap(path, "r"))
    except (ValueError, EOFError, SyntaxError):
        problem = "the NumPy array is damaged or truncated, or holds Python objects."
        raise DataError(f"{problem} Save it again, as an array of numbers.", place=name) from None
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf" or not matrix.shape[1]:
        problem = f"the NumPy array has the shape {matrix.shape} and the type {matrix.dtype}, but a table needs"
        raise DataError(f"{problem} numbers in rows and columns. Save such an array, or a Parquet file.", place=name)
    return matrix


def mapped_if_npy(X: Rows, y: Any) -> Rows:
    """Return a local .npy file as an array, unless `y` names one of its columns. Return anything else unchanged.

    Unlike other files, it has no blank or unreadable rows, so it lines up with labels that are given separately.
    """
    if isinstance(X, str | os.PathLike) and not isinstance(y, str):
        path = Path(X).expanduser()
        if path.suffix.lower() == ".npy" and path.is_file():
            return mapped_matrix(path, str(X))
    return X
