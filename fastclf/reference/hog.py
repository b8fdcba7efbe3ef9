"""The histograms of oriented gradients of one patch."""

import math
from collections.abc import Sequence
from itertools import product

Patch = Sequence[Sequence[float]]


def histogram(patch: Patch, top: int, left: int, side: int, n_bins: int) -> list[float]:
    """The mean strength of a cell's gradients in each direction. Bin k is centred on k / n_bins of a half turn."""
    bins = [0.0] * n_bins
    for y, x in product(range(top, top + side), range(left, left + side)):
        down, across = patch[y + 1][x] - patch[y - 1][x], patch[y][x + 1] - patch[y][x - 1]
        lower, share = divmod(math.atan2(down, across) / math.pi * n_bins, 1)
        bins[int(lower) % n_bins] += (1 - share) * math.hypot(down, across) / side**2
        bins[int(lower + 1) % n_bins] += share * math.hypot(down, across) / side**2
    return bins


def hog(
    patch: Patch, tops: Sequence[int], lefts: Sequence[int], side: int, block: int, n_bins: int, faint: float
) -> list[float]:
    """The cells' corners are counted from the second row and column."""
    features = []
    for y, x in product(range(len(tops) - block + 1), range(len(lefts) - block + 1)):
        corners = product(tops[y : y + block], lefts[x : x + block])
        values = [value for top, left in corners for value in histogram(patch, top + 1, left + 1, side, n_bins)]
        features += [value / math.hypot(*values, faint) for value in values]
    return features
