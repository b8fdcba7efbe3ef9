"""Out-of-core input: files, and Dask data frames."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import wraps
from inspect import signature
from typing import TYPE_CHECKING, Any, TypeVar, cast

from sklearn.base import is_classifier

from fastclf.data.frames import is_dask
from fastclf.data.scan import Scan, is_file_source
from fastclf.errors import ParameterError
from fastclf.models.base import offsets_not_supported

if TYPE_CHECKING:  # Polars is imported only if there is something to read
    from fastclf.batch.column_roles import ColumnRequest

Method = TypeVar("Method", bound=Callable[..., Any])


def is_out_of_core(X: Any) -> bool:
    return is_dask(X) or is_file_source(X)


def column_request(estimator: Any, arguments: Mapping[str, Any], is_on_dask: bool = False) -> "ColumnRequest":
    """Describe how to read a table for an estimator. `arguments` names its target, weight and offset columns."""
    from fastclf.batch.column_roles import ColumnRequest

    requires_memory = estimator._memory_need(is_on_dask)
    if arguments.get("y") is None and estimator._needs_target:
        raise ParameterError("With a file or a Dask data frame as X, y is the name of one of its columns.")
    if arguments.get("offset") is not None and "offset" not in signature(estimator.fit).parameters:
        raise offsets_not_supported(type(estimator).__name__)
    return ColumnRequest.of(
        arguments,
        is_regression=not is_classifier(estimator),
        schema_options=estimator._schema_arguments,
        requires_memory=requires_memory,
        can_fit_intercept_only=estimator._can_fit_intercept_only,
    )


def with_series_as_columns(X: Any, arguments: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Add the arguments that are Dask series to a Dask data frame as columns.

    Return the data frame, and the arguments with each series replaced by its column's name.
    """
    if not is_dask(X):
        return X, dict(arguments)
    scan, named = Scan.of(X), dict(arguments)
    table = scan.source
    for argument, given in arguments.items():
        if is_dask(given) and given.ndim == 1:
            has_unused_name = isinstance(given.name, str) and given.name not in table.columns
            named[argument] = given.name if has_unused_name else f"({argument})"
            table = table.assign(**{named[argument]: given})
    return replace(scan, source=table), named


def computed(X: Any) -> Any:
    """Compute a Dask data frame or series into memory. Return anything else unchanged."""
    if not is_dask(X):
        return X
    return replace(X, source=X.source.compute()) if isinstance(X, Scan) else X.compute()


def over_partitions(method: Method) -> Method:
    """Decorate a prediction method so that it accepts a Dask data frame.

    The method then returns a lazy series or data frame with the same index.
    """

    @wraps(method)
    def score(self: Any, X: Any, *args: Any, **kwargs: Any) -> Any:
        if not is_dask(X):
            return method(self, X, *args, **kwargs)
        from fastclf.estimators.partitions import score_partitions

        _, _, *others = signature(method).bind(self, X, *args, **kwargs).arguments.items()
        return score_partitions(self, method.__name__, X, dict(others))

    return cast(Method, score)
