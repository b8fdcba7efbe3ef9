"""An exact external sort, for ranking more scores than fit in memory.

Quantiles of a sample divide the scores into ranges, called bands. The rows are sorted in runs of about `RUN_ROWS`, and
each run's piece of each band is written to disk. The pieces of one band are then merged in memory. Any number of rows
may tie with a quantile, so those rows are only counted, and form a band of their own.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from fastclf.core.arrays import Array, Booleans, Floats
from fastclf.core.spool import Spool
from fastclf.metrics.ranking import Band, ClassScores, Ranking

RUN_ROWS = 1 << 21
"""The number of rows that are sorted in memory at once. With weights, each takes about 60 bytes."""

SAMPLED_PER_BAND = 1000
"""The number of scores sampled for each band to estimate the quantiles. Band sizes then vary by about 3%."""


class ScoredRows(NamedTuple):
    """Some rows' scores for one class, with whether each row belongs to that class, and the rows' weights."""

    is_positive: Booleans
    scores: Floats
    weights: Floats | None

    @classmethod
    def joined(cls, parts: Iterable["ScoredRows"]) -> "ScoredRows":
        is_positive, scores, weights = zip(*parts, strict=True)
        is_weighted = weights[0] is not None
        return cls(
            np.concatenate(is_positive), np.concatenate(scores), np.concatenate(weights) if is_weighted else None
        )


def rank(parts: Callable[[], Iterable[ScoredRows]], n_rows: int) -> Ranking:
    """Sort rows by score, on disk if there are more than `RUN_ROWS`.

    `parts` may be called twice, and must yield the same rows each time.
    """
    if n_rows <= RUN_ROWS:
        return Ranking.of(*ScoredRows.joined(parts()))
    quantiles = _quantiles(parts(), n_rows)
    sorters = _ClassSorter(quantiles), _ClassSorter(quantiles)
    for run in _runs(parts()):
        for sorter, class_scores in zip(sorters, Band.of(*run), strict=True):
            sorter.add(class_scores)

    bands = Spool[Band](memory_fraction=0)
    for positives, negatives in zip(*(sorter.bands() for sorter in sorters), strict=True):
        bands.append(Band(positives, negatives), positives.scores.nbytes + negatives.scores.nbytes)
    # The last band has the lowest scores, so the weight from its start is the total of the class.
    totals = positives.weight_from(0).item(), negatives.weight_from(0).item()
    return Ranking(bands, *totals, (sorters[0].n_rows, sorters[1].n_rows), is_weighted=run.weights is not None)


def _quantiles(parts: Iterable[ScoredRows], n_rows: int) -> Floats:
    """Return distinct band boundaries, about `RUN_ROWS` rows apart or closer. Their choice changes no metric."""
    rng = np.random.default_rng(0)
    sampling_rate = min(1, SAMPLED_PER_BAND / RUN_ROWS)
    drawn = [rng.choice(part.scores, rng.binomial(len(part.scores), sampling_rate)) for part in parts]
    sample = np.sort(np.concatenate(drawn))
    return np.unique(sample[:: max(1, len(sample) * RUN_ROWS // n_rows)])


def _runs(parts: Iterable[ScoredRows]) -> Iterator[ScoredRows]:
    """Concatenate consecutive parts into runs of at least `RUN_ROWS` rows. The last run may be shorter."""
    run: list[ScoredRows] = []
    n_rows = 0
    for part in parts:
        if n_rows >= RUN_ROWS:
            yield ScoredRows.joined(run)
            run = []
            n_rows = 0
        run.append(part)
        n_rows += len(part.scores)
    yield ScoredRows.joined(run)


class _ClassSorter:
    """Collects the sorted runs of one class, and then yields that class's scores band by band."""

    def __init__(self, quantiles: Floats) -> None:
        self.n_rows = 0
        self._quantiles = quantiles
        self._pieces = Spool[tuple[Floats, Array | None]](memory_fraction=0)
        """For each run in turn, the scores and weights below, between and above the quantiles."""
        self._tied_rows = np.zeros(len(quantiles), np.int64)
        self._tied_weights: Array = np.zeros(len(quantiles), np.int64)

    def add(self, run: ClassScores) -> None:
        """Split a sorted run at the quantiles, store the pieces, and count the rows that tie with each quantile."""
        tie_starts = run.scores.searchsorted(self._quantiles, "left")
        tie_ends = run.scores.searchsorted(self._quantiles, "right")
        for rows in map(slice, [0, *tie_ends], [*tie_starts, None]):
            piece = run.scores[rows], None if run.weights is None else run.weights[rows]
            self._pieces.append(piece, 1 + piece[0].nbytes)
        self.n_rows += run.n_rows
        self._tied_rows += tie_ends - tie_starts
        if run.weights is None:
            self._tied_weights = self._tied_weights + (tie_ends - tie_starts)
        else:
            tied_weights = [run.weights[rows].sum() for rows in map(slice, tie_starts, tie_ends)]
            self._tied_weights = self._tied_weights + tied_weights

    def bands(self) -> Iterator[ClassScores]:
        """Yield this class's scores in each band, from the highest band down."""
        weight_above: float = 0
        for i in reversed(range(len(self._quantiles) + 1)):
            class_scores = self._merge_pieces(i, weight_above)
            yield class_scores
            weight_above = class_scores.weight_from(0).item()
            if i > 0:
                n_tied = int(self._tied_rows[i - 1])
                tie = slice(i - 1, i if n_tied else i - 1)
                class_scores = ClassScores(self._quantiles[tie], self._tied_weights[tie], n_tied, weight_above)
                yield class_scores
                weight_above = class_scores.weight_from(0).item()

    def _merge_pieces(self, index: int, weight_above: float) -> ClassScores:
        """Merge every run's piece of the scores that lie between quantiles `index` - 1 and `index`."""
        pieces = [self._pieces[i] for i in range(index, len(self._pieces), len(self._quantiles) + 1)]
        scores = np.concatenate([scores for scores, _ in pieces])
        if pieces[0][1] is None:
            scores.sort()
            return ClassScores(scores, None, len(scores), weight_above)
        order = scores.argsort(kind="stable")
        return ClassScores(
            scores[order], np.concatenate([weights for _, weights in pieces])[order], len(scores), weight_above
        )
