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


def scored(estimator: Any, method: str, X: Any, more: Sequence[Any]) -> Any:
    """`more` are the method's other arguments: offsets, as a name or a Dask series with the same partitions."""
    offset = next((each for each in more if each is not None), None)
    n_partitions = Scan.of(X).source.npartitions
    if not (offset is None or isinstance(offset, str) or (is_dask(offset) and offset.npartitions == n_partitions)):
        raise ParameterError("With a Dask data frame as X, offset is a name, or a series with the same partitions.")
    # Dask's optimiser may merge partitions, and would merge those of a frame and of a series differently.
    scan, named = with_series_as_columns(Scan.of(X), {"offset": offset})
    X, names = scan.source.optimize(), [] if offset is None else [named["offset"]]
    fitted, partitions = estimator._fitted, X.to_delayed()
    labelled, template = partial(_labelled, fitted.classes), replace(scan, source=None)

    def scanned(rows: Any) -> Scan:
        return replace(template, source=rows)

    def score(estimator: Any, rows: Any) -> Array:
        return getattr(estimator, method)(scanned(rows), *names)

    if isinstance(fitted.model, ShardedKnnModel):
        meta, results = _on_shards(fitted, method, X._meta, cluster.tasks(scanned, zip(partitions)))
    else:
        model, meta = cluster.shared(estimator), score(estimator, X._meta)
        results = cluster.tasks(score, ([model, partition] for partition in partitions))
    parts = cluster.tasks(labelled, zip(partitions, results, strict=True))
    return dd.from_delayed(parts, meta=labelled(X._meta, meta), divisions=X.divisions, verify_meta=False)


def _labelled(classes: Array, rows: Any, result: Array) -> Any:
    if result.ndim == 1:
        return pd.Series(result, rows.index, name="prediction")
    return pd.DataFrame(result, rows.index, list(map(str, classes.tolist())))


def _on_shards(fitted: Fitted, method: str, no_rows: Any, partitions: Sequence[Any]) -> tuple[Array, list[Any]]:
    """Each partition meets each shard on a worker."""
    model: Any = fitted.model
    search, plain = model.search(model.k), replace(fitted, model=model.settings)

    def result(probabilities: Floats) -> Array:
        return probabilities if method == "predict_proba" else plain.classes[plain.decision.decide(probabilities)]

    within = model.source.on_stored(search.within)
    found = [
        model.source.store.folding(within, search.merge, rows) for rows in cluster.tasks(plain.encode, zip(partitions))
    ]
    results = cluster.tasks(lambda nearest: result(search.probabilities(nearest[0])), zip(found))
    plain.encode(no_rows)  # so that a missing column is an error now
    return result(search.priors[None][:0]), results
