"""Histograms of oriented gradients (Dalal and Triggs), for many windows of one image.

Windows overlap, so the histogram of the cell at every place is found once. A window's sums are taken in the
same order wherever it is, and so it has the very features that it would have as a patch of its own.
"""

import math
from typing import NamedTuple

import numpy as np

from fastclf.core.arrays import Floats, Integers
from fastclf.kernels.compiler import inline, kernel

FAINT = 0.02
"""Added in quadrature to a block's norm, or noise in a flat sky would be stretched into as strong a pattern as any."""


class Layout(NamedTuple):
    """Where the cells lie in a window. Its outermost pixels serve only to give the others a gradient."""

    orientations: int
    cell: int
    """The side of one, in pixels."""
    block: int
    """The side of one, in cells."""
    tops: Integers
    lefts: Integers

    @classmethod
    def of(cls, height: int, width: int, orientations: int, cell: int, block: int) -> "Layout":
        """As many cells as come nearest to filling it, evenly spread. They may overlap a little."""
        spans = ((side - 2 - cell, max(1, (side - 2 + cell // 2) // cell)) for side in (height, width))
        return cls(orientations, cell, block, *(np.arange(n) * span // max(1, n - 1) for span, n in spans))

    @property
    def n_features(self) -> int:
        n_blocks = (len(self.tops) - self.block + 1) * (len(self.lefts) - self.block + 1)
        return n_blocks * self.block**2 * self.orientations


def hog(image: Floats, tops: Integers, lefts: Integers, layout: Layout) -> Floats:
    """A row of float32 for each window with such a corner. The image is float32, from 0 to 1."""
    down, across = image[2:, 1:-1] - image[:-2, 1:-1], image[1:-1, 2:] - image[1:-1, :-2]
    cells = np.zeros((down.shape[0], down.shape[1] * layout.orientations), np.float32)
    strengths, angles = np.sqrt(down * down + across * across), np.arctan2(down, across)
    _cell_histograms(strengths, angles, layout, np.empty_like(cells[0]), cells)
    out = np.empty((len(tops), layout.n_features), np.float32)
    _describe(cells, tops, lefts, layout, out)
    return out


@inline
def _add(sums: Floats, terms: Floats) -> None:
    for i in range(len(terms)):
        sums[i] += terms[i]


@kernel
def _cell_histograms(strengths: Floats, angles: Floats, layout: Layout, votes: Floats, cells: Floats) -> None:
    """``cells[y, x * orientations + bin]`` is of the cell whose corner is at (y, x).

    A pixel shares the strength of its gradient between the two nearest bins. Opposite directions are one.
    """
    n_bins = layout.orientations
    for y in range(len(strengths)):
        for i in range(len(votes)):
            votes[i] = 0
        for x in range(strengths.shape[1]):
            place = (angles[y, x] / math.pi + 2) * n_bins
            lower = int(place)
            share = (place - lower) * strengths[y, x]
            lower -= n_bins * (lower >= n_bins) + n_bins * (lower >= 2 * n_bins) + n_bins * (lower >= 3 * n_bins)
            votes[x * n_bins + lower] = strengths[y, x] - share
            votes[x * n_bins + (lower + 1) * (lower + 1 < n_bins)] += share
        for x in range(layout.cell):
            _add(cells[y], votes[x * n_bins :])
    for y in range(len(cells) - layout.cell + 1):
        for below in range(1, layout.cell):
            _add(cells[y], cells[y + below])


@kernel
def _describe(cells: Floats, tops: Integers, lefts: Integers, layout: Layout, out: Floats) -> None:
    """Each block of cells is divided by its norm."""
    n_bins, side, floor = layout.orientations, layout.block, (FAINT * layout.cell**2) ** 2
    for i in range(len(out)):
        row, end = out[i], 0
        for block_y in range(len(layout.tops) - side + 1):
            for block_x in range(len(layout.lefts) - side + 1):
                start, squares = end, np.float32(floor)
                for y in range(block_y, block_y + side):
                    for x in range(block_x, block_x + side):
                        line, first, own = (
                            cells[tops[i] + layout.tops[y]],
                            (lefts[i] + layout.lefts[x]) * n_bins,
                            np.float32(0),
                        )
                        for k in range(n_bins):
                            row[end + k] = value = line[first + k]
                            own += value * value
                        end, squares = end + n_bins, squares + own
                factor = np.float32(1 / math.sqrt(squares))
                for k in range(start, end):
                    row[k] *= factor
