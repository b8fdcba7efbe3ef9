"""Rank more scores than memory holds, exactly.

Quantiles of a sample cut the scores into bands. Each run of rows is sorted, and its piece of each band goes to disk.
The pieces of one band are then merged in memory. The rows that tie with a quantile may be any number, so they are only
counted, and form a band of their own.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from fastclf.core.arrays import Array, Booleans, Floats
from fastclf.core.spool import Spool
from fastclf.metrics.ranking import Band, Ranking, Side

RUN_ROWS = 1 << 21
"""So many rows are sorted at once. With weights, that takes about 60 bytes for each."""

SAMPLED_PER_BAND = 1000
"""The size of a band then varies by about 3%."""


class ScoredRows(NamedTuple):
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
    """Rank some rows, which the function gives in parts each time that it is called."""
    if n_rows <= RUN_ROWS:
        return Ranking.of(*ScoredRows.joined(parts()))
    quantiles = _quantiles(parts(), n_rows)
    sorters = _ClassSorter(quantiles), _ClassSorter(quantiles)
    for run in _runs(parts()):
        for sorter, side in zip(sorters, Band.of(*run), strict=True):
            sorter.add(side)

    bands = Spool[Band](memory_fraction=0)
    for positives, negatives in zip(*(sorter.sides() for sorter in sorters), strict=True):
        bands.append(Band(positives, negatives), positives.scores.nbytes + negatives.scores.nbytes)
    totals = positives.weight_from(0).item(), negatives.weight_from(0).item()
    return Ranking(bands, *totals, (sorters[0].n_rows, sorters[1].n_rows), is_weighted=run.weights is not None)


def _quantiles(parts: Iterable[ScoredRows], n_rows: int) -> Floats:
    """Return distinct scores, with about RUN_ROWS rows or fewer between each two. They decide no result."""
    rng, chance = np.random.default_rng(0), min(1, SAMPLED_PER_BAND / RUN_ROWS)
    drawn = [rng.choice(part.scores, rng.binomial(len(part.scores), chance)) for part in parts]
    sample = np.sort(np.concatenate(drawn))
    return np.unique(sample[:: max(1, len(sample) * RUN_ROWS // n_rows)])


def _runs(parts: Iterable[ScoredRows]) -> Iterator[ScoredRows]:
    run, n_rows = list[ScoredRows](), 0
    for part in parts:
        if n_rows >= RUN_ROWS:
            yield ScoredRows.joined(run)
            run, n_rows = [], 0
        run.append(part)
        n_rows += len(part.scores)
    yield ScoredRows.joined(run)


class _ClassSorter:
    """Takes the sorted runs of one class, and gives its side of each band."""

    def __init__(self, quantiles: Floats) -> None:
        self.n_rows = 0
        self._quantiles = quantiles
        self._pieces = Spool[tuple[Floats, Array | None]](memory_fraction=0)
        """Run by run, the scores and weights below, between and above the quantiles."""
        self._tied_rows = np.zeros(len(quantiles), np.int64)
        self._tied_weights: Array = np.zeros(len(quantiles), np.int64)

    def add(self, run: Side) -> None:
        firsts, lasts = (run.scores.searchsorted(self._quantiles, side) for side in ("left", "right"))
        for rows in map(slice, [0, *lasts], [*firsts, None]):
            piece = run.scores[rows], None if run.weights is None else run.weights[rows]
            self._pieces.append(piece, 1 + piece[0].nbytes)
        self.n_rows += run.n_rows
        self._tied_rows += lasts - firsts
        tied = (
            lasts - firsts if run.weights is None else [run.weights[rows].sum() for rows in map(slice, firsts, lasts)]
        )
        self._tied_weights = self._tied_weights + tied

    def sides(self) -> Iterator[Side]:
        """Yield them from the highest scores down."""
        weight_above: float = 0
        for i in reversed(range(len(self._quantiles) + 1)):
            side = self._merged(i, weight_above)
            yield side
            weight_above = side.weight_from(0).item()
            if i > 0:
                n_tied = int(self._tied_rows[i - 1])
                tie = slice(i - 1, i if n_tied else i - 1)
                side = Side(self._quantiles[tie], self._tied_weights[tie], n_tied, weight_above)
                yield side
                weight_above = side.weight_from(0).item()

    def _merged(self, index: int, weight_above: float) -> Side:
        pieces = [self._pieces[i] for i in range(index, len(self._pieces), len(self._quantiles) + 1)]
        scores = np.concatenate([scores for scores, _ in pieces])
        if pieces[0][1] is None:
            scores.sort()
            return Side(scores, None, len(scores), weight_above)
        order = scores.argsort(kind="stable")
        return Side(scores[order], np.concatenate([weights for _, weights in pieces])[order], len(scores), weight_above)
