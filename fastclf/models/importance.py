"""Permutation importance: score the rows again with each input column shuffled in turn."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from fastclf.core.arrays import Floats, Integers
from fastclf.core.progress import Progress
from fastclf.data.table import Table
from fastclf.errors import ParameterError
from fastclf.metrics.importance import Importance
from fastclf.metrics.names import LOWER_IS_BETTER, ScoreName
from fastclf.metrics.scorecard import Scorecard
from fastclf.models.base import Fitted
from fastclf.models.sources import Batch

DEFAULT_MAX_ROWS = 100_000
"""The size of the sample by default. On so many rows, an accuracy has a standard error below 0.002."""

DEFAULT_REPEATS = 5

MAX_SAMPLE_CELLS = 1 << 25
"""A sample of wide rows is made smaller, so that its numbers take at most 256 MB."""

MAX_COLUMNS = 10_000

Shuffler = Callable[[int, Sequence[Integers]], Iterator[Table]]
"""Given an input column's position, it yields the encoded rows with that column in each of several orders."""


class RowSample:
    """A uniform random sample of rows that arrive in chunks. It does not depend on where the chunks end."""

    def __init__(self, max_rows: int, seed: int) -> None:
        self._max_rows = max_rows
        self._random = np.random.default_rng(seed)
        self._keys: list[Floats] = []
        self._batches: list[Batch] = []
        self._largest_key = 1.0

    def add(self, batch: Batch) -> None:
        """Give each row a random key. The sample is the rows with the smallest keys."""
        width = batch.table.stored_numbers.shape[1] + batch.table.codes.shape[1]
        self._max_rows = min(self._max_rows, MAX_SAMPLE_CELLS // max(1, width))
        keys = self._random.random(len(batch))
        candidates = np.flatnonzero(keys < self._largest_key)
        self._keys.append(keys[candidates])
        self._batches.append(batch[candidates])
        if sum(map(len, self._keys)) > 1.5 * self._max_rows:
            self.rows()

    def rows(self) -> Batch:
        """Return the sample so far, in the order of arrival, and forget all other rows."""
        keys, batch = np.concatenate(self._keys), Batch.joined(self._batches)
        if len(keys) > self._max_rows:
            kept = np.sort(np.argpartition(keys, self._max_rows)[: self._max_rows])
            keys, batch = keys[kept], batch[kept]
            self._largest_key = float(keys.max())
        self._keys, self._batches = [keys], [batch]
        return batch


def refuse_many_columns(n_columns: int) -> None:
    if n_columns > MAX_COLUMNS:
        raise ParameterError(
            f"Permutation importance scores the rows again for each of {n_columns:,} columns; the limit is "
            f"{MAX_COLUMNS:,}. Look at the coefficients, or at contributions."
        )


def encoded_shuffler(fitted: Fitted, table: Table) -> Shuffler:
    """Return a shuffler of encoded rows. A vector's numbers move together, and so do a text's words."""
    schema = fitted.schema
    number_positions = np.array(schema.number_positions, np.intp)
    code_positions = np.array(fitted.model.code_positions(schema), np.intp)
    word_spans = {schema.positions[text.name]: span for text, span in zip(schema.texts, schema.word_spans, strict=True)}
    numbers, codes = table.stored_numbers.copy(), table.codes.copy()

    def shuffled(position: int, orders: Sequence[Integers]) -> Iterator[Table]:
        own_numbers = np.flatnonzero(number_positions == position)
        own_codes = np.flatnonzero(code_positions == position)
        span = slice(position, position + 1) if schema.matrix_width else word_spans.get(position)
        original_numbers, original_codes = numbers[:, own_numbers], codes[:, own_codes]
        for order in orders:
            numbers[:, own_numbers] = original_numbers[order]
            codes[:, own_codes] = original_codes[order]
            yield Table(
                numbers, codes, table.sparse if span is None else _with_span_shuffled(table.sparse, span, order)
            )
        numbers[:, own_numbers] = original_numbers
        codes[:, own_codes] = original_codes

    return shuffled


def _with_span_shuffled(matrix: Any, span: slice, order: Integers) -> Any:
    from scipy.sparse import hstack

    return hstack([matrix[:, : span.start], matrix[:, span][order], matrix[:, span.stop :]], "csr")


def permutation_importance(
    fitted: Fitted,
    scores: Scorecard,
    rows: Batch,
    score: str | None = None,
    n_repeats: int = DEFAULT_REPEATS,
    seed: int = 0,
    progress: Progress | None = None,
    own_columns: tuple[Sequence[str], Shuffler] | None = None,
) -> Importance:
    """Return each column's importance on some rows, whose targets are indices into the labels of `scores`.

    `own_columns` gives the input columns and their shuffler, if they are not those of the model's schema.
    """
    name = ScoreName.parse(score or ("accuracy" if scores.decision.losses is None else "loss"))
    names, shuffled = own_columns or (fitted.schema.column_names, encoded_shuffler(fitted, rows.table))

    def score_of(table: Table) -> float:
        card = scores.emptied()
        card.add_indices(rows.targets, fitted.outputs(table, rows.offsets), rows.weights)
        return float(card.score(name))

    random = np.random.default_rng([seed, 1])  # a stream apart from that of the sample
    orders = [random.permutation(len(rows)) for _ in range(n_repeats)]
    baseline = score_of(rows.table)
    shuffled_scores = np.empty((len(names), n_repeats))
    for position, column in enumerate(names):
        if progress:
            progress(f"shuffling {column}", position / len(names))
        shuffled_scores[position] = [score_of(table) for table in shuffled(position, orders)]
    importances = shuffled_scores - baseline if name.base in LOWER_IS_BETTER else baseline - shuffled_scores
    return Importance(list(names), importances, str(name), baseline, len(rows))
