"""Score a Dask data frame, a partition at a time."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import dask.dataframe as dd
import pandas as pd
from scipy.sparse import issparse

from fastclf.batch import cluster
from fastclf.core.arrays import Array, Floats
from fastclf.data.frames import is_dask
from fastclf.data.scan import Scan
from fastclf.errors import ParameterError
from fastclf.estimators.out_of_core import with_series_as_columns
from fastclf.models.base import Fitted
from fastclf.models.knn.shards import ShardedKnnModel


def score_partitions(estimator: Any, method: str, X: Any, arguments: Mapping[str, Any]) -> Any:
    """Call a prediction method on each partition, and return the results as a lazy Dask series or data frame.

    `arguments` holds the method's arguments after X. An offset among them is a column name, or a Dask series with the
    same partitions.
    """
    offset = arguments.get("offset")
    n_partitions = Scan.of(X).source.npartitions
    if not (offset is None or isinstance(offset, str) or (is_dask(offset) and offset.npartitions == n_partitions)):
        raise ParameterError(
            "With a Dask data frame as X, offset must be a column name, or a Dask series with the same partitions."
        )
    # Dask's optimiser may merge partitions, and would merge those of a frame and of a series differently.
    scan, named = with_series_as_columns(Scan.of(X), {"offset": offset})
    X = scan.source.optimize()
    if offset is not None:
        arguments = {**arguments, **named}
    fitted = estimator._fitted
    partitions = X.to_delayed()
    as_pandas = partial(_as_pandas, _column_names(fitted, method))
    template = replace(scan, source=None)

    def as_scan(rows: Any) -> Scan:
        return replace(template, source=rows)

    def score(estimator: Any, rows: Any) -> Array:
        return getattr(estimator, method)(as_scan(rows), **arguments)

    if isinstance(fitted.model, ShardedKnnModel) and method in ("predict", "predict_proba"):
        meta, results = _score_on_shards(fitted, method, X._meta, cluster.tasks(as_scan, zip(partitions)))
    else:
        model = cluster.shared(estimator)
        meta = score(estimator, X._meta)
        results = cluster.tasks(score, ([model, partition] for partition in partitions))
    parts = cluster.tasks(as_pandas, zip(partitions, results, strict=True))
    return dd.from_delayed(parts, meta=as_pandas(X._meta, meta), divisions=X.divisions, verify_meta=False)


def _column_names(fitted: Fitted, method: str) -> list[str]:
    """Return the names of the columns of a method's result, if that is a matrix."""
    if method == "contributions":
        return [*fitted.schema.column_names, "(base value)"]
    return ["lower", "upper"] if method == "predict_interval" else list(map(str, fitted.classes.tolist()))


def _as_pandas(names: list[str], rows: Any, result: Any) -> Any:
    """Return predictions as a series, or a matrix as a data frame, with the index of `rows`."""
    if result.ndim == 1:
        return pd.Series(result, rows.index, name="prediction")
    return pd.DataFrame(result.toarray() if issparse(result) else result, rows.index, names)


def _score_on_shards(
    fitted: Fitted, method: str, empty_rows: Any, partitions: Sequence[Any]
) -> tuple[Array, list[Any]]:
    """Score with a KNN model whose training rows are split into shards on the workers.

    Each partition is searched against each shard on a worker, and the nearest neighbours are merged. Return an empty
    result that shows Dask the shape and dtype, and a task for each partition.
    """
    model: Any = fitted.model
    search = model.search(model.k)
    without_shards = replace(fitted, model=model.settings)

    def result(votes: Floats) -> Array:
        probabilities = without_shards.calibrated(votes)
        if method == "predict_proba":
            return probabilities
        return without_shards.classes[without_shards.decision.decide(probabilities)]

    within = model.source.on_stored(search.within)
    neighbours = [
        model.source.store.lazy_fold(within, search.merge, rows)
        for rows in cluster.tasks(without_shards.encode, zip(partitions))
    ]
    results = cluster.tasks(lambda nearest: result(search.probabilities(nearest[0])), zip(neighbours))
    without_shards.encode(empty_rows)  # report a missing column now, and not when the result is computed
    return result(search.priors[None][:0]), results
