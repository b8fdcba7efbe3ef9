"""The histograms of oriented gradients (HOG) of one image patch, and the resizing of images."""

import math
from collections.abc import Sequence
from itertools import product

Patch = Sequence[Sequence[float]]


def histogram(patch: Patch, top: int, left: int, side: int, n_bins: int) -> list[float]:
    """Return a cell's mean gradient magnitude in each orientation bin. Bin k is centred on 180° × k / n_bins."""
    bins = [0.0] * n_bins
    for y, x in product(range(top, top + side), range(left, left + side)):
        gradient_y = patch[y + 1][x] - patch[y - 1][x]
        gradient_x = patch[y][x + 1] - patch[y][x - 1]
        lower, fraction = divmod(math.atan2(gradient_y, gradient_x) / math.pi * n_bins, 1)
        bins[int(lower) % n_bins] += (1 - fraction) * math.hypot(gradient_y, gradient_x) / side**2
        bins[int(lower + 1) % n_bins] += fraction * math.hypot(gradient_y, gradient_x) / side**2
    return bins


def hog(
    patch: Patch, tops: Sequence[int], lefts: Sequence[int], side: int, block: int, n_bins: int, epsilon: float
) -> list[float]:
    """Return the histograms of each square of `block` × `block` cells, divided by their norm with `epsilon` included.

    `tops` and `lefts` are the cells' corners, counted from the patch's second row and column.
    """
    features = []
    for y, x in product(range(len(tops) - block + 1), range(len(lefts) - block + 1)):
        corners = product(tops[y : y + block], lefts[x : x + block])
        values = [value for top, left in corners for value in histogram(patch, top + 1, left + 1, side, n_bins)]
        features += [value / math.hypot(*values, epsilon) for value in values]
    return features


def block_features(image: Patch, top: int, left: int, side: int, n_bins: int, faint: float) -> list[float]:
    """Return the square roots of a square's normalised histogram. Bin k is centred on 360° × k / n_bins."""
    bins = [0.0] * n_bins
    for y, x in product(range(top, top + side), range(left, left + side)):
        gradient_y = image[y + 1][x] - image[y - 1][x]
        gradient_x = image[y][x + 1] - image[y][x - 1]
        lower, fraction = divmod(math.atan2(gradient_y, gradient_x) / math.tau * n_bins, 1)
        bins[int(lower) % n_bins] += (1 - fraction) * math.hypot(gradient_y, gradient_x) / side**2
        bins[int(lower + 1) % n_bins] += fraction * math.hypot(gradient_y, gradient_x) / side**2
    return [math.sqrt(value / (sum(bins) + faint)) for value in bins]


def correlation(features: Patch, weights: Patch, top: int, first: int) -> float:
    """Return the dot product of the weights with the features from row `top` and column `first` on."""
    return math.fsum(w * features[top + i][first + j] for i, row in enumerate(weights) for j, w in enumerate(row))


def resampled(pixels: Sequence[float], index: int, scale: float) -> float:
    """Return one pixel of a resized row: the mean of the source pixels under a triangle around its centre."""
    weights = [max(0.0, 1 - abs(i + 0.5 - (index + 0.5) * scale) / max(scale, 1)) for i in range(len(pixels))]
    return math.fsum(weight * pixel for weight, pixel in zip(weights, pixels, strict=True)) / math.fsum(weights)
