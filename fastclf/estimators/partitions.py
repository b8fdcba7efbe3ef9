"""Score a Dask data frame, a partition at a time."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import dask.dataframe as dd
import pandas as pd

from fastclf.batch import cluster
from fastclf.core.arrays import Array, Floats
from fastclf.data.frames import is_dask
from fastclf.data.scan import Scan
from fastclf.errors import ParameterError
from fastclf.estimators.out_of_core import with_series_as_columns
from fastclf.models.base import Fitted
from fastclf.models.knn.shards import ShardedKnnModel


def score_partitions(estimator: Any, method: str, X: Any, other_arguments: Sequence[Any]) -> Any:
    """Call a prediction method on each partition, and return the results as a lazy Dask series or data frame.

    `other_arguments` holds the method's arguments after X. The only one is the offset, as a column name or as a Dask
    series with the same partitions.
    """
    offset = next((each for each in other_arguments if each is not None), None)
    n_partitions = Scan.of(X).source.npartitions
    if not (offset is None or isinstance(offset, str) or (is_dask(offset) and offset.npartitions == n_partitions)):
        raise ParameterError(
            "With a Dask data frame as X, offset must be a column name, or a Dask series with the same partitions."
        )
    # Dask's optimiser may merge partitions, and would merge those of a frame and of a series differently.
    scan, named = with_series_as_columns(Scan.of(X), {"offset": offset})
    X = scan.source.optimize()
    offset_names = [] if offset is None else [named["offset"]]
    fitted = estimator._fitted
    partitions = X.to_delayed()
    as_pandas = partial(_as_pandas, fitted.classes)
    template = replace(scan, source=None)

    def as_scan(rows: Any) -> Scan:
        return replace(template, source=rows)

    def score(estimator: Any, rows: Any) -> Array:
        return getattr(estimator, method)(as_scan(rows), *offset_names)

    if isinstance(fitted.model, ShardedKnnModel):
        meta, results = _score_on_shards(fitted, method, X._meta, cluster.tasks(as_scan, zip(partitions)))
    else:
        model = cluster.shared(estimator)
        meta = score(estimator, X._meta)
        results = cluster.tasks(score, ([model, partition] for partition in partitions))
    parts = cluster.tasks(as_pandas, zip(partitions, results, strict=True))
    return dd.from_delayed(parts, meta=as_pandas(X._meta, meta), divisions=X.divisions, verify_meta=False)


def _as_pandas(classes: Array, rows: Any, result: Array) -> Any:
    """Return predictions as a series, or probabilities as a data frame, with the index of `rows`."""
    if result.ndim == 1:
        return pd.Series(result, rows.index, name="prediction")
    return pd.DataFrame(result, rows.index, list(map(str, classes.tolist())))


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

    def result(probabilities: Floats) -> Array:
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
