"""The fitted state of K nearest neighbours, and the vote."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fastclf.arrays import Array, Booleans, Floats, Integers
from fastclf.data.schema import Schema
from fastclf.data.table import MISSING, Table
from fastclf.errors import ParameterError
from fastclf.kernels.threads import blocks, map_blocks
from fastclf.models.base import Model, Training, expect, expect_array
from fastclf.models.knn.index import Index
from fastclf.models.knn.metric import METRICS, kernel_metric, learn_columns, settle_name
from fastclf.parameters import count
from fastclf.summary import Section, Summary

Votes = str | Callable[[Floats], Floats]

CHUNK_NEIGHBOURS = 1 << 20
"""Neighbours held at once, so that memory does not grow with queries times K."""


@dataclass(frozen=True, eq=False)
class Neighbours(Model):
    """The training rows, and how to measure and count them."""

    numbers: Floats
    codes: Integers
    labels: Integers
    row_weights: Floats | None
    kept: Booleans | None
    """Which rows of the user's table these are, if some had weight 0."""
    n_classes: int
    k: int
    votes: Votes
    metric: str
    column_weights: Floats
    scales: Floats
    means: Floats
    use_tree: bool | None

    @classmethod
    def fit(
        cls,
        training: Training,
        k: int,
        votes: Votes,
        metric: str,
        feature_weights: Floats,
        scale: bool | str,
        use_tree: bool | None,
    ) -> "Neighbours":
        table, metric = training.rows.table, settle_name(metric, training.schema)
        # A copy, or a later change to the user's array would set the rows at odds with their sketches.
        numbers = np.empty_like(table.numbers)
        map_blocks(lambda rows: np.copyto(numbers[rows], table.numbers[rows]), *numbers.shape)
        rows = numbers, table.codes, training.rows.targets, training.rows.weights, training.kept
        columns = learn_columns(metric, training.schema, table, feature_weights, scale)
        return cls(*rows, len(training.classes), count("n_neighbors", k), votes, metric, *columns, use_tree)

    @cached_property
    def _index(self) -> Index:
        metric = kernel_metric(self.metric, self.column_weights, self.scales, self.means)
        return Index(metric, Table(self.numbers, self.codes), self.use_tree)

    def _search(self, queries: Table | None, rows: slice, k: int) -> tuple[Floats, Integers]:
        if queries is not None:
            return self._index.search(queries[rows], k)
        distances, neighbours = self._index.search(self._index.table[rows], k + 1)
        others = neighbours != np.arange(rows.start, rows.stop)[:, None]
        others[others.all(axis=1), k] = False  # the row itself came after K earlier copies
        return distances[others].reshape(-1, k), neighbours[others].reshape(-1, k)

    def _chunks(self, queries: Table | None, k: int) -> tuple[int, list[slice]]:
        available = len(self.labels) - (queries is None)
        if k > available:
            raise ParameterError(f"n_neighbors is {k}, but there are only {available} training rows to choose from.")
        if queries is None and self.kept is not None:
            raise ParameterError("Training rows of weight 0 were not kept, so pass the rows to look up as X.")
        n_queries = len(self.labels if queries is None else queries)
        return n_queries, blocks(n_queries, max(256, CHUNK_NEIGHBOURS // k))

    def nearest(self, queries: Table | None, k: int) -> tuple[Floats, Integers]:
        """Distances and row numbers of each query's K nearest. None stands for the training rows."""
        n_queries, chunks = self._chunks(queries, count("n_neighbors", k))
        distances, neighbours = np.empty((n_queries, k)), np.empty((n_queries, k), np.int64)
        for rows in chunks:
            distances[rows], neighbours[rows] = self._search(queries, rows, k)
        return distances, neighbours if self.kept is None else np.flatnonzero(self.kept)[neighbours]

    def probabilities(self, table: Table | None) -> Floats:
        n_queries, chunks = self._chunks(table, self.k)
        shares = np.empty((n_queries, self.n_classes))
        for rows in chunks:
            shares[rows] = self._vote(*self._search(table, rows, self.k))
        return shares

    def _vote(self, distances: Floats, neighbours: Integers) -> Floats:
        votes = self._votes(distances)
        if self.row_weights is not None:
            votes = votes * self.row_weights[neighbours]
        cells = self.labels[neighbours] + self.n_classes * np.arange(len(votes))[:, None]
        tallies = np.bincount(cells.ravel(), votes.ravel(), len(votes) * self.n_classes).reshape(len(votes), -1)
        if not (voted := tallies.any(axis=1)).all():  # nothing is known of such a row, so the priors stand
            tallies[~voted] = np.bincount(self.labels, self.row_weights, self.n_classes)
        return tallies / tallies.sum(axis=1, keepdims=True)

    def _votes(self, distances: Floats) -> Floats:
        """Each neighbour's vote. One at an infinite distance, with no column in common, has none."""
        if callable(self.votes):
            votes = np.asarray(self.votes(distances), np.float64)
            if votes.shape != distances.shape or not (np.isfinite(votes) & (votes >= 0)).all():
                raise ParameterError("The weights function must give a finite vote, 0 or more, for each distance.")
            return np.where(distances < np.inf, votes, 0.0)
        if self.votes == "uniform":
            return (distances < np.inf).astype(np.float64)
        # 1 / distance, in units of the nearest one's so that it cannot overflow. Rows at 0 get it all.
        votes = (distances == 0).astype(np.float64)
        return np.divide(distances[:, :1], distances, out=votes, where=(distances > 0) & (distances < np.inf))

    def summary(self, schema: Schema, classes: Array) -> Summary:
        columns = zip((*schema.numbers, *schema.categories), self.column_weights.tolist(), strict=True)
        counts = zip(classes.tolist(), np.bincount(self.labels).tolist(), strict=True)
        sections = [
            Section("", ["column", "kind", "weight"], [(c.name, str(c.kind), weight) for c, weight in columns]),
            Section("", ["class", "rows"], list(counts)),
        ]
        votes = "a function" if callable(self.votes) else self.votes
        return Summary("K nearest neighbours", sections, {"K": self.k, "metric": self.metric, "votes": votes})

    def check(self, schema: Schema, n_classes: int) -> None:
        n, n_numbers, n_codes = len(self.labels), len(schema.numbers), len(schema.categories)
        expect_array(self.numbers, (n, n_numbers), "block of numbers", np.float32, np.float64)
        expect_array(self.codes, (n, n_codes), "block of categories", np.int32)
        expect_array(self.labels, (n,), "list of labels", np.int32)
        expect_array(self.column_weights, (n_numbers + n_codes,), "list of feature weights")
        expect_array(self.scales, (n_numbers,), "list of scales")
        expect_array(self.means, (n_numbers,), "list of means")
        if self.row_weights is not None:
            expect_array(self.row_weights, (n,), "list of row weights")
        if self.kept is not None:
            expect(self.kept.ndim == 1 and np.count_nonzero(self.kept) == n, "list of kept rows")
        expect(n > 0 and n_numbers + n_codes > 0 and not schema.sparse_width, "size")
        expect(not np.isinf(self.numbers).any() and np.isfinite(self.means).all(), "block of numbers")
        highest = [column.n_codes - 1 for column in schema.categories]
        expect(self.codes.min(initial=MISSING) >= MISSING, "block of categories")
        expect(self.codes.max(axis=0).tolist() == highest, "block of categories")
        expect(self.n_classes == n_classes > self.labels.max() and self.labels.min() >= 0, "list of labels")
        for weights in (self.column_weights, self.scales, self.row_weights):
            expect(weights is None or (np.isfinite(weights) & (weights > 0)).all(), "list of weights")
        expect(type(self.k) is int and self.k > 0 and self.votes in ("uniform", "distance"), "vote")
        expect(self.metric in METRICS and not (n_codes and self.metric == "euclidean"), "metric")
