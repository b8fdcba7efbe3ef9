"""The fitted state of K nearest neighbours, and the vote."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fastclf.aliases import released_names
from fastclf.core.arrays import Array, Floats, Integers
from fastclf.core.parameters import count
from fastclf.data.schema import Schema
from fastclf.data.table import MISSING, Table
from fastclf.display.summary import Section, Summary
from fastclf.errors import ParameterError
from fastclf.kernels.columns import Moments
from fastclf.kernels.threads import blocks, map_blocks
from fastclf.models.base import Dataset, Model, expect, expect_array, expect_indices
from fastclf.models.explanation import Neighbour, Question, Reasons
from fastclf.models.knn.index import Index
from fastclf.models.knn.metric import METRICS, kernel_metric, learn_columns, resolve_metric
from fastclf.models.knn.votes import VoteCounter, Votes, cast_votes

CHUNK_NEIGHBOURS = 1 << 20
"""How many neighbours are held at once, so that memory does not grow with queries times K."""


def refuse_too_many(k: int, available: int) -> None:
    """Raise unless K is a positive whole number, and at most the number of available training rows."""
    if count("n_neighbors", k) > available:
        raise ParameterError(f"n_neighbors is {k}, but there are only {available} training rows to choose from.")


@dataclass(frozen=True, eq=False)
class KnnModel(Model):
    """A fitted KNN model: the training rows, the metric and the voting rule."""

    numbers: Floats
    codes: Integers
    labels: Integers
    row_weights: Floats | None
    source_rows: Integers | None
    """Each row's index in the user's table, or None if no row was left out."""
    n_classes: int
    k: int
    votes: Votes
    """The voting rule: "uniform", "distance" or a function of the distances."""
    metric: str
    column_weights: Floats
    """The weights of the numeric columns, and then of the categorical ones."""
    scales: Floats
    """What each numeric column's differences are divided by."""
    means: Floats
    """Each numeric column's mean, which is imputed for its missing values except under Gower distance."""
    use_tree: bool | None
    """Whether to search a k-d tree. None decides by the table's shape."""
    n_source_rows: int | None = None
    """The number of rows in the user's table, or None if no row was left out."""
    smoothing: float = 0.0
    """The class priors vote too, with the weight of this many neighbours."""

    def __post_init__(self) -> None:
        """Convert `source_rows` to indices if it is a boolean mask, as in model format 1 and its pickles."""
        if self.source_rows is not None and self.source_rows.dtype == bool and self.source_rows.ndim == 1:
            object.__setattr__(self, "n_source_rows", len(self.source_rows))
            object.__setattr__(self, "source_rows", np.flatnonzero(self.source_rows))

    @classmethod
    def fit(
        cls,
        training: Dataset,
        k: int,
        votes: Votes,
        metric: str,
        feature_weights: Floats,
        scale: bool | str,
        use_tree: bool | None,
    ) -> "KnnModel":
        """Store the training rows and learn the metric. If the rows are on a cluster, store only the settings."""
        source = training.source
        metric = resolve_metric(metric, training.schema)
        rows = source.example_batch if source.is_remote else training.rows
        # Copy the numbers, or a later change to the user's array would make them disagree with their quantised copies.
        numbers = np.empty_like(rows.table.numbers)
        map_blocks(lambda block: np.copyto(numbers[block], rows.table.numbers[block]), *numbers.shape)
        moments = source.fold(lambda batch: batch.table.moments(), Moments.merge)
        weights, scales, means = learn_columns(metric, training.schema, moments, feature_weights, scale)
        kept_all_rows = rows.source_rows is None or len(rows) == training.n_source_rows
        return cls(
            numbers=numbers,
            codes=rows.table.codes,
            labels=rows.targets,
            row_weights=rows.weights,
            source_rows=None if kept_all_rows else np.asarray(rows.source_rows, np.int64),
            n_classes=len(training.classes),
            k=count("n_neighbors", k),
            votes=votes,
            metric=metric,
            column_weights=weights,
            scales=scales,
            means=means,
            use_tree=use_tree,
            n_source_rows=None if kept_all_rows else training.n_source_rows,
        )

    @property
    def n_rows(self) -> int:
        """The number of training rows, including those that were left out."""
        return self.n_source_rows or len(self.labels)

    @cached_property
    def _index(self) -> Index:
        metric = kernel_metric(self.metric, self.column_weights, self.scales, self.means)
        return Index(metric, Table(self.numbers, self.codes), self.use_tree)

    def _search(self, queries: Table | None, rows: slice, k: int) -> tuple[Floats, Integers]:
        """Search for a slice of the queries or, if they are None, of the training rows, each excluding itself."""
        if queries is not None:
            return self._index.search(queries[rows], k)
        distances, neighbours = self._index.search(self._index.table[rows], k + 1)
        others = neighbours != np.arange(rows.start, rows.stop)[:, None]
        others[others.all(axis=1), k] = False  # the row itself came after K earlier copies
        return distances[others].reshape(-1, k), neighbours[others].reshape(-1, k)

    def _chunks(self, queries: Table | None, k: int) -> tuple[int, list[slice]]:
        """Check K, and return the number of queries and the slices in which to search for them."""
        n_available = len(self.labels) - 1 if queries is None else len(self.labels)
        refuse_too_many(k, n_available)
        if queries is None and self.source_rows is not None and self.row_weights is not None:
            raise ParameterError("Training rows of weight 0 were not kept, so pass the rows to look up as X.")
        n_queries = len(self.labels if queries is None else queries)
        return n_queries, blocks(n_queries, max(256, CHUNK_NEIGHBOURS // k))

    def nearest(self, queries: Table | None, k: int) -> tuple[Floats, Integers]:
        """Return the distances and indices of each query's K nearest rows. None queries the training rows."""
        n_queries, chunks = self._chunks(queries, k)
        distances, neighbours = np.empty((n_queries, k)), np.empty((n_queries, k), np.int64)
        for rows in chunks:
            distances[rows], neighbours[rows] = self._search(queries, rows, k)
        return distances, neighbours

    def users_rows(self, neighbours: Integers) -> Integers:
        """Convert indices of stored rows to indices in the user's table, which also has the rows that were left out."""
        return neighbours if self.source_rows is None else self.source_rows[neighbours]

    def probabilities(self, table: Table | None) -> Floats:
        n_queries, chunks = self._chunks(table, self.k)
        probabilities = np.empty((n_queries, self.n_classes))
        for rows in chunks:
            probabilities[rows] = self.count_votes(*self._search(table, rows, self.k), self.votes).fractions(self.k)
        return probabilities

    @cached_property
    def _priors(self) -> Floats:
        totals = np.bincount(self.labels, self.row_weights, self.n_classes)
        return totals / totals.sum()

    def count_votes(self, distances: Floats, neighbours: Integers, rule: Votes) -> VoteCounter:
        """Return a counter of these neighbours' votes, under the given voting rule and the row weights."""
        votes = cast_votes(rule, distances)
        votes = votes if self.row_weights is None else votes * self.row_weights[neighbours]
        return VoteCounter(votes, self.labels[neighbours], self._priors, self.smoothing)

    def reasons(self, question: Question) -> Reasons:
        distances, found = self.nearest(question.row, self.k)
        [votes] = self.count_votes(distances, found, self.votes).votes
        table = Table(self.numbers, self.codes)
        rows = self.users_rows(found[0]).tolist()
        labels = question.classes[self.labels[found[0]]].tolist()
        vote_fractions = (votes / (votes.sum() or 1)).tolist()
        values = (question.schema.decode(table, row) for row in found[0])
        return Reasons(neighbours=list(map(Neighbour, rows, distances[0].tolist(), labels, vote_fractions, values)))

    def summary(self, schema: Schema, classes: Array, sizes: Integers | None = None) -> Summary:
        sizes = np.bincount(self.labels) if sizes is None else sizes
        columns = zip((*schema.numbers, *schema.categories), self.column_weights.tolist(), strict=True)
        counts = zip(classes.tolist(), sizes.tolist(), strict=True)
        sections = [
            Section(
                "",
                ["column", "kind", "weight"],
                [(c.name, str(c.type), weight) for c, weight in columns],
                labels=["column", "type", "weight"],
            ),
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
        expect((self.source_rows is None) == (self.n_source_rows is None), "number of rows")
        if self.n_source_rows is not None:
            expect(type(self.n_source_rows) is int, "number of rows")
            expect_array(self.source_rows, (n,), "list of row numbers", np.int64)
            expect_indices(self.source_rows, self.n_source_rows, "list of row numbers")
        expect(n > 0 and n_numbers + n_codes > 0 and not (schema.matrix_width or schema.texts), "size")
        expect(not np.isinf(self.numbers).any() and np.isfinite(self.means).all(), "block of numbers")
        highest = [column.n_codes - 1 for column in schema.categories]
        expect(self.codes.min(initial=MISSING) >= MISSING, "block of categories")
        expect(self.codes.max(axis=0).tolist() == highest, "block of categories")
        expect(self.n_classes == n_classes > self.labels.max() and self.labels.min() >= 0, "list of labels")
        for weights in (self.column_weights, self.scales, self.row_weights):
            expect(weights is None or (np.isfinite(weights) & (weights > 0)).all(), "list of weights")
        expect(type(self.k) is int and self.k > 0 and self.votes in ("uniform", "distance"), "vote")
        expect(0 <= self.smoothing < np.inf, "vote")
        expect(self.metric in METRICS and not (n_codes and self.metric == "euclidean"), "metric")


__getattr__ = released_names(__name__)  # for pickles from earlier releases
