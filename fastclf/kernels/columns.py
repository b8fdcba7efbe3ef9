"""One-pass summaries of the columns of a block of numbers, where NaN is a gap."""

from functools import reduce
from typing import NamedTuple

import numpy as np

from fastclf.arrays import Floats
from fastclf.kernels.compiler import kernel
from fastclf.kernels.threads import map_blocks


class Moments(NamedTuple):
    """Per column, over the values that are present."""

    present: Floats
    mean: Floats
    squares: Floats
    """The sum of squared deviations from the mean."""
    low: Floats
    high: Floats

    @property
    def deviation(self) -> Floats:
        """The standard deviation, dividing by N; exactly 0 for a constant or empty column."""
        return np.where(self.high > self.low, np.sqrt(self.squares / np.maximum(self.present, 1)), 0.0)

    def merge(self, other: "Moments") -> "Moments":
        """The moments of both sets of rows (Chan, Golub and LeVeque's update)."""
        count, shift = self.present + other.present, other.mean - self.mean
        share = other.present / np.maximum(count, 1)
        squares = self.squares + other.squares + shift * (shift * self.present * share)
        low, high = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        return Moments(count, self.mean + shift * share, squares, low, high)


def moments(numbers: Floats) -> Moments:
    """Summarise each column. One whose squares overflow gets moments that are not finite."""

    def summarise(rows: slice) -> Moments:
        block = Moments(*np.zeros((5, numbers.shape[1])))
        _moments(numbers[rows], *block)
        return block

    with np.errstate(over="ignore", invalid="ignore"):
        return reduce(Moments.merge, map_blocks(summarise, *numbers.shape))


@kernel
def _moments(
    numbers: Floats, count: Floats, mean: Floats, squares: Floats, low: Floats, high: Floats
) -> None:
    for j in range(len(count)):
        low[j], high[j] = np.inf, -np.inf
    for i in range(len(numbers)):
        for j in range(len(count)):
            x = np.float64(numbers[i, j])
            count[j] += x == x
            mean[j] += x if x == x else 0.0
            low[j] = x if x < low[j] else low[j]
            high[j] = x if x > high[j] else high[j]
    for j in range(len(count)):
        mean[j] = low[j] if low[j] == high[j] else mean[j] / max(count[j], 1.0)
    for i in range(len(numbers)):
        for j in range(len(count)):
            gap = numbers[i, j] - mean[j]
            squares[j] += gap * gap if gap == gap else 0.0


def all_finite(numbers: Floats) -> bool:
    """Whether there is neither a gap nor an infinity."""
    return all(map_blocks(lambda rows: _all_finite(numbers[rows].ravel()), *numbers.shape))


@kernel
def _all_finite(values: Floats) -> bool:
    finite = True
    for i in range(len(values)):
        finite &= values[i] - values[i] == 0
    return finite
