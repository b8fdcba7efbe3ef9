"""Rows that are not in memory: files, and Dask data frames."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import wraps
from typing import TYPE_CHECKING, Any, TypeVar, cast

from fastclf.data.frames import is_dask
from fastclf.errors import ParameterError

if TYPE_CHECKING:
    from fastclf.batch.request import Request
    from fastclf.batch.rows import StoredRows
    from fastclf.io.tables import Files

Method = TypeVar("Method", bound=Callable[..., Any])


def as_files(X: Any) -> "Files | None":
    """Polars is imported only if there is something to read."""
    if not isinstance(X, (str, os.PathLike)) and type(X).__module__ != "fastclf.io.tables":
        return None
    from fastclf.io.tables import Files, scan

    return X if isinstance(X, Files) else scan(X)


def is_elsewhere(X: Any) -> bool:
    return is_dask(X) or as_files(X) is not None


def read(X: Any, request: "Request", columns: Sequence[Any]) -> "StoredRows":
    """`columns` are the target, the weights and the offsets: each a name or None or, with Dask, a series."""
    from fastclf.batch.training import read_dask_frame, read_files

    names = []
    for argument, given in zip(("y", "sample_weight", "offset"), columns, strict=True):
        if is_dask(X) and is_dask(given) and given.ndim == 1:
            name = given.name if isinstance(given.name, str) and given.name not in X.columns else f"({argument})"
            X, given = X.assign(**{name: given}), name
        if not isinstance(given, str) and (given is not None or argument == "y"):
            raise ParameterError(
                f"With a file or a Dask data frame as X, {argument} is the name of one of its columns."
            )
        names.append(given)
    request = replace(request, target=names[0], weight=names[1], offset=names[2])
    return read_files(files, request) if (files := as_files(X)) else read_dask_frame(X, request)


def over_partitions(method: Method) -> Method:
    """Let a method that scores rows take a Dask data frame, and give a lazy series or data frame with its index."""

    @wraps(method)
    def score(self: Any, X: Any, *args: Any, **kwargs: Any) -> Any:
        if not is_dask(X):
            return method(self, X, *args, **kwargs)
        from fastclf.estimators.partitions import scored

        return scored(self, method.__name__, X, [*args, *kwargs.values()])

    return cast(Method, score)
