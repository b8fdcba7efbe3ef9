"""Where a window's HOG blocks lie, and how windows read the blocks that they share."""

import math
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fastclf.core.arrays import Floats, Integers
from fastclf.kernels.hog_grid import block_features

CELLS_ACROSS = 12
"""About how many cells span a square window by default. Finer cells find more, and cost more."""

MIN_STEPS_ACROSS = 8


def default_cell(height: int, width: int, block: int) -> int:
    """Return the side of a cell that suits a window, and leaves room for a block across its narrow side."""
    cell = max(2, round(math.sqrt(height * width) / CELLS_ACROSS))
    return max(1, min(cell, (min(height, width) - 2) // block))


class Grid(NamedTuple):
    """The blocks of a window. Its outermost pixels serve only to compute gradients."""

    n_bins: int
    cell: int
    block: int
    n_rows: int
    n_columns: int
    """The numbers of blocks down and across."""
    top: int
    left: int
    """The margins that centre the cells in the window."""

    @classmethod
    def of(cls, height: int, width: int, orientations: int, cell: int, block: int) -> "Grid":
        (n_down, spare_rows), (n_across, spare_columns) = divmod(height - 2, cell), divmod(width - 2, cell)
        return cls(
            2 * orientations, cell, block, n_down - block + 1, n_across - block + 1, spare_rows // 2, spare_columns // 2
        )

    @property
    def n_features(self) -> int:
        return self.n_rows * self.n_columns * self.n_bins

    def default_step(self, height: int, width: int) -> int:
        """Return one cell or, where that is coarse for the window, the largest part of a cell that is not."""
        return max(
            step for step in range(1, max(2, min(height, width) // MIN_STEPS_ACROSS) + 1) if self.cell % step == 0
        )

    def blocks(self, greys: Floats, top: int, left: int) -> Floats:
        """Return the blocks that are shared by the window at (top, left), and by those whole cells further on."""
        return block_features(greys[top + self.top :, left + self.left :], self.n_bins, self.cell, self.block)

    def features(self, blocks: Floats, rows: Integers, columns: Integers) -> Floats:
        """Return a row of features for each window, given the row and column of its first block."""
        windows = sliding_window_view(blocks, (self.n_rows, self.n_columns * self.n_bins))
        return windows[rows, columns * self.n_bins].reshape(len(rows), self.n_features)

    def describe(self, greys: Floats, tops: Integers, lefts: Integers) -> Floats:
        """Return a row of features for each window, given its top left corner in pixels."""
        out = np.empty((len(tops), self.n_features), np.float32)
        phases = tops % self.cell * self.cell + lefts % self.cell
        for phase in np.unique(phases).tolist():
            own = phases == phase
            blocks = self.blocks(greys, *divmod(phase, self.cell))
            out[own] = self.features(blocks, tops[own] // self.cell, lefts[own] // self.cell)
        return out
