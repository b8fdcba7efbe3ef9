"""Histograms of oriented gradients (HOG, by Dalal and Triggs), for many windows of one image.

These are the features of the first release's detectors. A new fit uses `hog_grid`.

A *cell* is a square of pixels with one histogram. A *block* is a square of cells that are normalised together.

Windows overlap, so the histogram of the cell at every pixel position is computed once. A window's sums are taken in the
same order wherever it is, so its features are exactly those that it would have as an image of its own.
"""

import math
from typing import NamedTuple

import numpy as np

from fastclf.core.arrays import Floats, Integers
from fastclf.kernels.compiler import inline, kernel

NORM_EPSILON = 0.02
"""Added in quadrature to a block's norm, so that normalising does not amplify the noise in a flat region."""


class Layout(NamedTuple):
    """The positions of the cells in a window. The window's outermost pixels serve only to compute gradients."""

    orientations: int
    """The number of bins in a histogram."""
    cell: int
    """The side of a cell, in pixels."""
    block: int
    """The side of a block, in cells."""
    tops: Integers
    """The top of each row of cells, counted from the window's second row of pixels."""
    lefts: Integers
    """The left edge of each column of cells, counted from the window's second column of pixels."""

    @classmethod
    def of(cls, height: int, width: int, orientations: int, cell: int, block: int) -> "Layout":
        """Spread evenly as many cells as come nearest to filling the window. They may overlap a little."""

        def offsets(side: int) -> Integers:
            last_offset = side - 2 - cell
            n_cells = max(1, (side - 2 + cell // 2) // cell)
            return np.arange(n_cells) * last_offset // max(1, n_cells - 1)

        return cls(orientations, cell, block, tops=offsets(height), lefts=offsets(width))

    @property
    def n_features(self) -> int:
        n_blocks = (len(self.tops) - self.block + 1) * (len(self.lefts) - self.block + 1)
        return n_blocks * self.block**2 * self.orientations


def hog(image: Floats, tops: Integers, lefts: Integers, layout: Layout) -> Floats:
    """Return a float32 feature row for each window, given its top left corner. The image is float32, from 0 to 1."""
    gradient_y, gradient_x = image[2:, 1:-1] - image[:-2, 1:-1], image[1:-1, 2:] - image[1:-1, :-2]
    cells = np.zeros((gradient_y.shape[0], gradient_y.shape[1] * layout.orientations), np.float32)
    magnitudes, angles = np.sqrt(gradient_y * gradient_y + gradient_x * gradient_x), np.arctan2(gradient_y, gradient_x)
    _cell_histograms(magnitudes, angles, layout, np.empty_like(cells[0]), cells)
    out = np.empty((len(tops), layout.n_features), np.float32)
    _normalised_blocks(cells, tops, lefts, layout, out)
    return out


@inline
def _add(sums: Floats, terms: Floats) -> None:
    for i in range(len(terms)):
        sums[i] += terms[i]


@kernel
def _cell_histograms(magnitudes: Floats, angles: Floats, layout: Layout, votes: Floats, cells: Floats) -> None:
    """Set ``cells[y, x * orientations + bin]`` to the histogram of the cell whose top left corner is at (y, x).

    Each pixel divides the magnitude of its gradient between the two nearest bins. Opposite directions count as the same
    orientation. `votes` is a scratch buffer for one row of pixels.
    """
    n_bins = layout.orientations
    for y in range(len(magnitudes)):
        for i in range(len(votes)):
            votes[i] = 0
        for x in range(magnitudes.shape[1]):
            position = (angles[y, x] / math.pi + 2) * n_bins
            lower = int(position)
            upper_vote = (position - lower) * magnitudes[y, x]
            # The next lines take `lower` and `lower + 1` modulo n_bins, without a division or a branch.
            lower -= n_bins * (lower >= n_bins) + n_bins * (lower >= 2 * n_bins) + n_bins * (lower >= 3 * n_bins)
            votes[x * n_bins + lower] = magnitudes[y, x] - upper_vote
            votes[x * n_bins + (lower + 1) * (lower + 1 < n_bins)] += upper_vote
        for x in range(layout.cell):
            _add(cells[y], votes[x * n_bins :])
    for y in range(len(cells) - layout.cell + 1):
        for below in range(1, layout.cell):
            _add(cells[y], cells[y + below])


@kernel
def _normalised_blocks(cells: Floats, tops: Integers, lefts: Integers, layout: Layout, out: Floats) -> None:
    """Write each window's features to `out`: the histograms of each block of cells, divided by the block's norm."""
    n_bins = layout.orientations
    side = layout.block
    epsilon_squared = (NORM_EPSILON * layout.cell**2) ** 2
    for i in range(len(out)):
        row = out[i]
        end = 0
        for block_y in range(len(layout.tops) - side + 1):
            for block_x in range(len(layout.lefts) - side + 1):
                start = end
                squares = np.float32(epsilon_squared)
                for y in range(block_y, block_y + side):
                    for x in range(block_x, block_x + side):
                        cell_row = cells[tops[i] + layout.tops[y]]
                        first = (lefts[i] + layout.lefts[x]) * n_bins
                        cell_squares = np.float32(0)
                        for k in range(n_bins):
                            row[end + k] = value = cell_row[first + k]
                            cell_squares += value * value
                        end = end + n_bins
                        squares = squares + cell_squares
                factor = np.float32(1 / math.sqrt(squares))
                for k in range(start, end):
                    row[k] *= factor
