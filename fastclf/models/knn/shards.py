"""KNN whose training rows stay on a cluster. Each batch of rows (a shard) is searched, and the results are merged."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from fastclf.core.arrays import Array, Floats, Integers
from fastclf.data.schema import Schema
from fastclf.data.table import Table
from fastclf.display.summary import Summary
from fastclf.errors import ParameterError
from fastclf.models.base import Model
from fastclf.models.explanation import Evidence, Question
from fastclf.models.knn.index import nearest_of
from fastclf.models.knn.model import KnnModel, refuse_too_many
from fastclf.models.knn.votes import VoteCounter, cast_votes
from fastclf.models.sources import Batch, Source


class Nearest(NamedTuple):
    """The neighbours found so far. Each array has a row for each query, sorted by distance and then by training row."""

    distances: Floats
    rows: Integers
    labels: Integers
    weights: Floats


@dataclass(frozen=True)
class Search:
    """Everything that a worker needs for a search, besides its shard."""

    settings: KnnModel
    """A model that holds the metric and the voting rule, but no training rows."""
    priors: Floats
    k: int

    def within(self, shard: Batch, queries: Table) -> Nearest:
        """Return each query's nearest rows in one shard, with their indices in the user's table."""
        model = self.settings.with_rows(shard)
        distances, rows = model.nearest(queries, min(self.k, len(shard)))
        weights = np.ones(rows.shape) if shard.weights is None else shard.weights[rows]
        source_rows = rows + shard.start if shard.source_rows is None else shard.source_rows[rows].astype(np.int64)
        return Nearest(distances, source_rows, shard.targets[rows], weights)

    def merge(self, first: Nearest, second: Nearest) -> Nearest:
        return Nearest._make(nearest_of([first, second], self.k))

    def probabilities(self, nearest: Nearest) -> Floats:
        votes = cast_votes(self.settings.votes, nearest.distances) * nearest.weights
        return VoteCounter(votes, nearest.labels, self.priors, self.settings.smoothing).fractions(self.k)


@dataclass(frozen=True, eq=False)
class ShardedKnnModel(Model):
    """A fitted KNN model whose training rows are the batches of a remote source."""

    is_on_cluster = True
    has_contributions = False

    source: Source
    settings: KnnModel
    """A model that holds the metric and the voting rule, but no training rows."""
    class_sizes: Integers
    """The number of rows in each class."""
    class_totals: Floats
    """The total weight of each class."""

    @classmethod
    def of(cls, source: Source, settings: KnnModel) -> "ShardedKnnModel":
        n_classes = max(1, settings.n_classes)
        class_sizes = source.class_totals(n_classes, weighted=False).astype(int)
        return cls(source, settings, class_sizes, source.class_totals(n_classes))

    def with_choices(self, **choices: Any) -> "ShardedKnnModel":
        return replace(self, settings=self.settings.with_choices(**choices))

    @property
    def k(self) -> int:
        return self.settings.k

    @property
    def metric(self) -> str:
        return self.settings.metric

    @property
    def n_rows(self) -> int:
        return self.settings.n_rows

    def search(self, k: int) -> Search:
        refuse_too_many(k, int(self.class_sizes.sum()))
        return Search(self.settings, self.class_totals / self.class_totals.sum(), k)

    def _nearest(self, search: Search, queries: Table | None) -> Nearest:
        if queries is None:
            raise ParameterError("The training rows are on the cluster, so pass the rows to look up as X.")
        return self.source.fold(lambda shard: search.within(shard, queries), search.merge)

    def nearest(self, queries: Table | None, k: int) -> tuple[Floats, Integers]:
        return self._nearest(self.search(k), queries)[:2]

    def users_rows(self, neighbours: Integers) -> Integers:
        """Return the indices unchanged, since `nearest` already gives those of the user's table."""
        return neighbours

    def probabilities(self, table: Table | None) -> Floats:
        search = self.search(self.k)
        return search.probabilities(self._nearest(search, table))

    def evidence(self, question: Question) -> Evidence:
        raise ParameterError("The training rows are on the cluster. Use kneighbors for the indices of the nearest.")

    def summary(self, schema: Schema, classes: Array) -> Summary:
        return self.settings.summary(schema, classes, self.class_sizes)

    def check(self, schema: Schema, n_classes: int) -> None:
        """Check nothing, since this model is never loaded from a file."""
