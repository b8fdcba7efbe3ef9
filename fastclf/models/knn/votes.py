"""Turn a query's neighbours into each class's fraction of their votes."""

from collections.abc import Callable

import numpy as np

from fastclf.core.arrays import Floats, Integers
from fastclf.errors import ParameterError

Votes = str | Callable[[Floats], Floats]


def cast_votes(rule: Votes, distances: Floats) -> Floats:
    """Return each neighbour's vote. A neighbour at an infinite distance (no column in common) has none."""
    if callable(rule):
        votes = np.asarray(rule(distances), np.float64)
        if votes.shape != distances.shape or not (np.isfinite(votes) & (votes >= 0)).all():
            raise ParameterError("The weights function must give a finite vote, 0 or more, for each distance.")
        return np.where(distances < np.inf, votes, 0.0)
    if rule == "uniform":
        return (distances < np.inf).astype(np.float64)
    # The vote is 1 / distance, times the nearest distance so that it cannot overflow. Rows at distance 0 get all of it.
    votes = (distances == 0).astype(np.float64)
    return np.divide(distances[:, :1], distances, out=votes, where=(distances > 0) & (distances < np.inf))


class VoteCounter:
    """A running count of the neighbours' votes, nearest first, so that a larger K reuses the count of a smaller."""

    def __init__(self, votes: Floats, labels: Integers, priors: Floats, smoothing: float) -> None:
        self.votes = votes
        self.priors = priors
        self.smoothing = smoothing
        # For each neighbour, the flat index of its (query, class) in `_class_votes`.
        self._cells = labels + len(priors) * np.arange(len(votes))[:, None]
        self._class_votes = np.zeros((len(votes), len(priors)))
        self._totals = np.zeros(len(votes))
        self._counted = 0

    def fractions(self, k: int) -> Floats:
        """Return each class's fraction of the first K neighbours' votes, mixed with the priors by `smoothing`.

        Every sum runs in the neighbours' order, so earlier calls cannot change the result.
        """
        if k < self._counted:
            self._class_votes[:] = 0
            self._totals[:] = 0
            self._counted = 0
        new = slice(self._counted, k)
        self._counted = k
        votes = self.votes[:, new].ravel()
        np.add.at(self._class_votes.reshape(-1), self._cells[:, new].ravel(), votes)
        np.add.at(self._totals, np.arange(len(self._totals)).repeat(k - new.start), votes)
        fractions = self._class_votes / np.where(self._totals > 0, self._totals, 1)[:, None]
        fractions[self._totals == 0] = self.priors  # no neighbour of these queries has a vote
        if self.smoothing:
            return (k * fractions + self.smoothing * self.priors) / (k + self.smoothing)
        return fractions
