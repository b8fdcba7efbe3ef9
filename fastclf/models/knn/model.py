"""The fitted state of K nearest neighbours, and the vote."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastclf.aliases import released_names
from fastclf.core.arrays import NARROW_TYPES, Array, Floats, Integers, appended, kernel_ready
from fastclf.core.parameters import count
from fastclf.data.schema import Schema
from fastclf.data.table import MISSING, Table
from fastclf.display.summary import Section, Summary
from fastclf.errors import DataError, ModelFileError, ParameterError
from fastclf.kernels.columns import Moments, moments
from fastclf.kernels.threads import blocks, map_blocks
from fastclf.models.base import Dataset, Model, expect, expect_array, expect_indices
from fastclf.models.explanation import Evidence, Neighbour, Question
from fastclf.models.knn.index import Index
from fastclf.models.knn.metric import METRICS, Euclidean, Metric, Precomputed
from fastclf.models.knn.precomputed import PrecomputedIndex, refuse_bad_distances
from fastclf.models.knn.settings import MetricSettings
from fastclf.models.knn.votes import VoteCounter, Votes, cast_votes
from fastclf.models.sources import Batch

CHUNK_NEIGHBOURS = 1 << 20
"""How many neighbours are held at once, so that memory does not grow with queries times K."""


def refuse_too_many(k: int, available: int, name: str = "n_neighbors") -> None:
    """Raise unless K is a positive whole number, and at most the number of available training rows."""
    if count(name, k) > available:
        raise ParameterError(f"{name} is {k}, but there are only {available} training rows to choose from.")


class SparseBlock(NamedTuple):
    """The sparse columns of the training rows, in CSR form."""

    values: Floats
    columns: Integers
    row_starts: Integers
    weights: Floats
    """The feature weight of each column."""

    def matrix(self) -> Any:
        from scipy.sparse import csr_array

        return csr_array(self[:3], (len(self.row_starts) - 1, len(self.weights)))

    def check(self, n_rows: int, width: int) -> None:
        values, columns, row_starts, weights = self
        expect_array(values, (np.size(values),), "sparse block", np.float32, np.float64)
        expect_array(columns, values.shape, "sparse block", np.int32, np.int64)
        expect_array(row_starts, (n_rows + 1,), "sparse block", np.int64)
        expect_array(weights, (width,), "list of feature weights")
        expect(np.isfinite(weights).all() and (weights >= 0).all() and weights.any(), "list of feature weights")
        expect(
            row_starts[0] == 0 and (np.diff(row_starts) >= 0).all() and row_starts[-1] == len(values), "sparse block"
        )
        expect(columns.min(initial=0) >= 0 and columns.max(initial=0) < width, "sparse block")
        expect(np.isfinite(values).all() and self.matrix().has_canonical_format, "sparse block")


@dataclass(frozen=True, eq=False)
class KnnModel(Model):
    """A fitted KNN model: the training rows, the metric and the voting rule. Without classes, it only searches."""

    has_contributions = False

    numbers: Array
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
    p: float = 2.0
    """The power of the Minkowski metric."""
    sparse: SparseBlock | None = None
    moments: Moments | None = None
    """The moments of `numbers`, if `extended` has needed them."""

    def __post_init__(self) -> None:
        """Convert `source_rows` to indices if it is a boolean mask, as in model format 1 and its pickles."""
        if self.source_rows is not None and self.source_rows.dtype == bool and self.source_rows.ndim == 1:
            object.__setattr__(self, "n_source_rows", len(self.source_rows))
            object.__setattr__(self, "source_rows", np.flatnonzero(self.source_rows))

    @classmethod
    def fit(cls, training: Dataset, settings: MetricSettings, **choices: Any) -> "KnnModel":
        """Store the training rows and learn the metric. If the rows are on a cluster, store only the settings.

        `choices` has the fields that do not depend on the rows, such as `k`.
        """
        source, schema = training.source, training.schema
        rows = source.example_batch if source.is_remote else training.rows
        if source.is_remote:
            metric = settings.learn(schema, source.fold(lambda batch: batch.table.moments(), Moments.merge))
        else:
            metric = settings.learn(schema, rows.table.moments())
        if isinstance(metric, Precomputed):
            _refuse_unless_square(training)
        # Copy the numbers, or a later change to the user's array would make them disagree with their quantised copies.
        given = rows.table.stored_numbers
        numbers = np.empty_like(given)
        map_blocks(lambda block: np.copyto(numbers[block], given[block]), *numbers.shape)
        kept_all_rows = rows.source_rows is None or len(rows) == training.n_source_rows
        return cls(
            numbers=numbers,
            codes=rows.table.codes,
            sparse=_sparse_block(rows.table, settings.sparse_weights(schema)) if schema.sparse_width else None,
            labels=rows.targets,
            row_weights=rows.weights,
            source_rows=None if kept_all_rows else np.asarray(rows.source_rows, np.int64),
            n_source_rows=None if kept_all_rows else training.n_source_rows,
            n_classes=len(training.classes),
            **_metric_fields(metric),
            **choices,
        )

    def extended(
        self, training: Dataset, settings: MetricSettings, earlier_schema: Schema, **choices: Any
    ) -> "KnnModel":
        """Return the model with more training rows after its own. Their schema may have gained levels and words."""
        rows, schema = training.rows, training.schema
        all_moments = (self.moments or moments(kernel_ready(self.numbers))).merge(rows.table.moments())
        metric = settings.learn(schema, all_moments)
        if (metric.name, metric.p) != (self.metric, self.p):
            raise ParameterError("metric or p has changed since the first call to partial_fit. Call fit.")
        n_old, n_new = len(self.labels), len(rows)
        n_source_rows = self.n_rows + (training.n_source_rows or n_new)
        source_rows = row_weights = sparse = None
        if n_source_rows > n_old + n_new:
            old_rows = np.arange(n_old) if self.source_rows is None else self.source_rows
            new_rows = np.arange(n_new) if rows.source_rows is None else rows.source_rows.astype(np.int64)
            source_rows = appended(old_rows, self.n_rows + new_rows)
        if self.row_weights is not None or rows.weights is not None:
            old_weights = np.ones(n_old) if self.row_weights is None else self.row_weights
            row_weights = appended(old_weights, np.ones(n_new) if rows.weights is None else rows.weights)
        if self.sparse:
            values, columns, row_starts, weights = _sparse_block(rows.table, settings.sparse_weights(schema))
            sparse = SparseBlock(
                appended(self.sparse.values, values),
                appended(_renumbered_words(self.sparse.columns, earlier_schema, schema), columns),
                appended(self.sparse.row_starts, len(self.sparse.values) + row_starts[1:]),
                weights,
            )
        return replace(
            self,
            numbers=appended(self.numbers, rows.table.stored_numbers),
            codes=appended(self.codes, rows.table.codes),
            sparse=sparse,
            labels=appended(self.labels, rows.targets),
            row_weights=row_weights,
            source_rows=source_rows,
            n_source_rows=None if source_rows is None else n_source_rows,
            moments=all_moments,
            **_metric_fields(metric),
            **choices,
        )

    def with_choices(self, **choices: Any) -> "KnnModel":
        """Return the model with another K or voting rule. It shares any index that has been built."""
        model = replace(self, **choices)
        vars(model).update({name: value for name, value in vars(self).items() if name in ("_table", "_index")})
        return model

    def with_rows(self, rows: Batch) -> "KnnModel":
        """Return a model that searches these rows by the same metric."""
        table = rows.table
        sparse = self.sparse and _sparse_block(table, self.sparse.weights)
        return replace(self, numbers=table.stored_numbers, codes=table.codes, sparse=sparse, labels=rows.targets)

    @property
    def n_rows(self) -> int:
        """The number of training rows, including those that were left out."""
        return self.n_source_rows or len(self.labels)

    @cached_property
    def _table(self) -> Table:
        return Table(self.numbers, self.codes, self.sparse and self.sparse.matrix())

    @cached_property
    def _index(self) -> Any:
        weights, code_weights = np.split(self.column_weights, [len(self.scales)])
        metric = METRICS[self.metric](weights, self.scales, self.means, code_weights, self.p)
        if isinstance(metric, Precomputed):
            return PrecomputedIndex(len(self.labels), self.source_rows)
        if self.sparse and isinstance(metric, Euclidean):
            from fastclf.models.knn.sparse_index import SparseIndex  # only now, as it imports SciPy

            return SparseIndex(metric, self.sparse.weights, self._table)
        return Index(metric, self._table, self.use_tree)

    def validate_rows(self, table: Table, schema: Schema, unseen: Counter[str]) -> Table:
        if self.metric == Precomputed.name:
            refuse_bad_distances(table)
        return table

    def expectations(self, table: Table) -> Floats:
        raise ModelFileError("This model has no labels to predict. Find neighbours with fastclf neighbors.")

    def _search(self, queries: Table | None, rows: slice, k: int) -> tuple[Floats, Integers]:
        """Search for a slice of the queries or, if they are None, of the training rows, each excluding itself."""
        if queries is not None:
            return self._index.search(queries[rows], k)
        distances, neighbours = self._index.search(self._table[rows], k + 1)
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

    def evidence(self, question: Question) -> Evidence:
        distances, found = self.nearest(question.rows, self.k)
        [votes] = self.count_votes(distances, found, self.votes).votes
        rows = self.users_rows(found[0]).tolist()
        labels = question.classes[self.labels[found[0]]].tolist()
        vote_fractions = (votes / (votes.sum() or 1)).tolist()
        values = (question.schema.decode(self._table, row) for row in found[0])
        return Evidence(neighbours=list(map(Neighbour, rows, distances[0].tolist(), labels, vote_fractions, values)))

    def summary(self, schema: Schema, classes: Array, sizes: Integers | None = None) -> Summary:
        sizes = np.bincount(self.labels, minlength=len(classes)) if sizes is None else sizes
        weights = dict(zip(schema.table_positions, self.column_weights.tolist(), strict=True))
        for text, span in zip(schema.texts, schema.word_spans, strict=True):
            weights[schema.positions[text.name]] = float(self.sparse.weights[span.start]) if self.sparse else 1.0
        columns = [(schema.columns[j], weight) for j, weight in weights.items() if self.metric != Precomputed.name]
        sections = [
            Section(
                "",
                ["column", "kind", "weight"],
                [(c.name, str(c.type), weight) for c, weight in columns],
                labels=["column", "type", "weight"],
            ),
        ]
        facts = {"K": self.k, "metric": self.metric, **({"p": self.p} if self.metric == "minkowski" else {})}
        if not len(classes):
            return Summary("Nearest neighbours", sections, facts | {"rows": int(sizes.sum())})
        sections.append(Section("", ["class", "rows"], list(zip(classes.tolist(), sizes.tolist(), strict=True))))
        votes = "a function" if callable(self.votes) else self.votes
        return Summary("K nearest neighbours", sections, facts | {"votes": votes})

    def check(self, schema: Schema, n_classes: int) -> None:
        n, n_numbers, n_codes = len(self.labels), len(schema.numbers), len(schema.categories)
        expect_array(
            self.numbers,
            (n, n_numbers),
            "block of numbers",
            np.float32,
            np.float64,
            *(each.type for each in NARROW_TYPES),
        )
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
        expect(n > 0 and n_numbers + n_codes + schema.sparse_width > 0, "size")
        expect((self.sparse is None) == (schema.sparse_width == 0), "sparse block")
        if self.sparse:
            self.sparse.check(n, schema.sparse_width)
        for field in self.moments or ():
            expect_array(field, (n_numbers,), "summary of the numbers")
        expect(not np.isinf(self.numbers).any() and np.isfinite(self.means).all(), "block of numbers")
        highest = [column.n_codes - 1 for column in schema.categories]
        expect(self.codes.min(initial=MISSING) >= MISSING, "block of categories")
        expect(self.codes.max(axis=0).tolist() == highest, "block of categories")
        expect(
            self.n_classes == n_classes and 0 <= self.labels.min() <= self.labels.max() < max(1, n_classes),
            "list of labels",
        )
        for weights in (self.column_weights, self.scales, self.row_weights):
            expect(weights is None or (np.isfinite(weights) & (weights > 0)).all(), "list of weights")
        expect(type(self.k) is int and self.k > 0 and self.votes in ("uniform", "distance"), "vote")
        expect(0 <= self.smoothing < np.inf, "vote")
        metric = METRICS.get(self.metric)
        expect(metric is not None and (metric.takes_categories or not n_codes) and 0 < self.p < np.inf, "metric")
        expect(metric is not None and (metric.takes_sparse or self.sparse is None), "metric")
        expect(metric is not Precomputed or n_numbers + schema.matrix_width == self.n_rows, "metric")


def _metric_fields(metric: Metric) -> dict[str, Any]:
    column_weights = np.concatenate([metric.weights, metric.code_weights])
    return {
        "metric": metric.name,
        "column_weights": column_weights,
        "scales": metric.scales,
        "means": metric.means,
        "p": metric.p,
    }


def _sparse_block(table: Table, weights: Floats) -> SparseBlock:
    """Return a copy of a table's sparse block."""
    matrix = table.sparse.sorted_indices()
    return SparseBlock(matrix.data, matrix.indices, matrix.indptr.astype(np.int64), weights)


def _renumbered_words(columns: Integers, earlier: Schema, later: Schema) -> Integers:
    """Return the sparse columns of the same words, once each text column has gained words after its old ones."""
    if len(earlier.texts) < 2 or earlier.word_spans[-1].start == later.word_spans[-1].start:
        return columns
    pairs = zip(earlier.texts, later.word_spans, strict=True)
    return np.concatenate([span.start + np.arange(len(text.levels), dtype=np.int32) for text, span in pairs])[columns]


def _refuse_unless_square(training: Dataset) -> None:
    """Raise an error unless the training table is a matrix of the distances between all of its rows."""
    if training.source.is_remote:
        raise ParameterError("Precomputed distances must be in memory. Fit without the cluster.")
    n_rows = training.n_source_rows or len(training.rows)
    width = len(training.schema.numbers) + training.schema.matrix_width
    if width != n_rows:
        raise DataError(
            f"A precomputed matrix must be square, but X has {n_rows:,} rows and {width:,} columns. To cross-validate, "
            "use scikit-learn's cross_val_score, which cuts the columns too."
        )
    refuse_bad_distances(training.rows.table)


__getattr__ = released_names(__name__)  # for pickles from earlier releases
