"""From a query's neighbours to each class's share of their votes."""

from collections.abc import Callable

import numpy as np

from fastclf.core.arrays import Floats, Integers
from fastclf.errors import ParameterError

Votes = str | Callable[[Floats], Floats]


def cast_votes(rule: Votes, distances: Floats) -> Floats:
    """Each neighbour's vote. One at an infinite distance, with no column in common, has none."""
    if callable(rule):
        votes = np.asarray(rule(distances), np.float64)
        if votes.shape != distances.shape or not (np.isfinite(votes) & (votes >= 0)).all():
            raise ParameterError("The weights function must give a finite vote, 0 or more, for each distance.")
        return np.where(distances < np.inf, votes, 0.0)
    if rule == "uniform":
        return (distances < np.inf).astype(np.float64)
    # 1 / distance, in units of the nearest one's so that it cannot overflow. Rows at 0 get it all.
    votes = (distances == 0).astype(np.float64)
    return np.divide(distances[:, :1], distances, out=votes, where=(distances > 0) & (distances < np.inf))


class VoteCounter:
    """The neighbours' votes, counted from the nearest outwards, so that a larger K goes on from a smaller."""

    def __init__(self, votes: Floats, labels: Integers, priors: Floats) -> None:
        self.votes, self.priors = votes, priors
        self._cells = labels + len(priors) * np.arange(len(votes))[:, None]
        self._stats, self._totals, self._counted = np.zeros((len(votes), len(priors))), np.zeros(len(votes)), 0

    def shares(self, k: int) -> Floats:
        """Of the first K neighbours' votes. Every sum is in their order, so no earlier call changes a digit."""
        if k < self._counted:
            self._stats[:], self._totals[:], self._counted = 0, 0, 0
        new, self._counted = slice(self._counted, k), k
        votes = self.votes[:, new].ravel()
        np.add.at(self._stats.reshape(-1), self._cells[:, new].ravel(), votes)
        np.add.at(self._totals, np.arange(len(self._totals)).repeat(k - new.start), votes)
        shares = self._stats / np.where(self._totals > 0, self._totals, 1)[:, None]
        shares[self._totals == 0] = self.priors  # nothing is known of such a row
        return shares
