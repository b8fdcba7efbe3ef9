"""Resize any part of an image by bilinear interpolation, widened when shrinking so as to prevent aliasing."""

import math
from typing import NamedTuple

import numpy as np

from fastclf.core.arrays import Floats, Integers, kernel_ready
from fastclf.kernels.compiler import kernel


class Taps(NamedTuple):
    """Along one axis, the source pixels that make each new pixel."""

    starts: Integers
    weights: Floats
    """``weights[tap, i]`` is the weight of the source pixel ``starts[i] + tap`` in the new pixel i."""

    @classmethod
    def of(cls, n_source: int, n_new: int, scale: float) -> "Taps":
        """Return the taps for new pixels that are each `scale` source pixels wide."""
        radius = max(scale, 1.0)
        n_taps = min(n_source, math.ceil(2 * radius))
        centres = (np.arange(n_new) + 0.5) * scale - 0.5
        starts = (np.floor(centres - radius).astype(np.int64) + 1).clip(0, n_source - n_taps)
        weights = np.maximum(1 - np.abs(starts + np.arange(n_taps)[:, None] - centres) / radius, 0)
        return cls(starts, (weights / weights.sum(axis=0)).astype(np.float32))


def resample(image: Floats, rows: Taps, columns: Taps, tops: slice, lefts: slice) -> Floats:
    """Return these rows and columns of a resized float32 image. A pixel is the same whichever part it is in."""
    column_starts = columns.starts[lefts]
    first = int(column_starts[0])
    out = np.empty((len(rows.starts[tops]), len(column_starts)), np.float32)
    mixed = np.empty(column_starts[-1] + len(columns.weights) - first, np.float32)
    row_taps = Taps(rows.starts[tops].copy(), rows.weights[:, tops].copy())
    column_taps = Taps((column_starts - first).astype(np.uint32), columns.weights[:, lefts].copy())
    _resample(kernel_ready(image), first, row_taps, column_taps, mixed, out)
    return out


@kernel
def _resample(image: Floats, first: int, rows: Taps, columns: Taps, mixed: Floats, out: Floats) -> None:
    """Mix source rows into `mixed`, which starts at the source column `first`, and then mix its columns."""
    starts = columns.starts
    for y in range(len(out)):
        for x in range(len(mixed)):
            mixed[x] = 0
        for tap in range(len(rows.weights)):
            source, weight = image[rows.starts[y] + tap][first:], rows.weights[tap, y]
            for x in range(len(mixed)):
                mixed[x] += weight * source[x]
        row = out[y]
        for x in range(len(row)):
            row[x] = 0
        for tap in range(len(columns.weights)):
            shifted, weights = mixed[tap:], columns.weights[tap]
            for x in range(len(row)):
                row[x] += weights[x] * shifted[starts[x]]
