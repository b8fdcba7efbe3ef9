"""Histograms of oriented gradients (HOG) on a regular grid, and a linear model's score at every position of that grid.

A *cell* is a square of pixels. A *block* is a square of cells, and there is one at every cell. Its features are the
square roots of its histogram of gradient directions, after that has been divided by its total.

A window's features are those of the blocks within it, and depend on no pixel outside it. So all windows share the
blocks of a picture, and a linear model's scores are one cross-correlation.
"""

import math

import numpy as np

from fastclf.core.arrays import Floats, Integers, kernel_ready
from fastclf.kernels.compiler import inline, kernel
from fastclf.kernels.simd import aligned_empty, lane_sum, lanes, load_row, pointer_to, round_up, zeros

FAINT_GRADIENT = 0.02
"""Added to a block's mean gradient, so that normalising does not amplify the noise in a flat region."""

FLOAT32_LANES = lanes(np.float32)

WINDOWS_AT_ONCE = 4
"""How many neighbouring windows share each load of the weights."""


def block_features(image: Floats, n_bins: int, cell: int, block: int) -> Floats:
    """Return ``features[row, column * n_bins + bin]`` for the blocks of a float32 image, whose values are from 0 to 1.

    The first cell starts at the image's second row and column. Each row ends in zeros, which `correlate` reads.
    """
    n_rows, n_columns = ((side - 2) // cell for side in image.shape)
    cells = np.zeros((n_rows, n_columns * n_bins), np.float32)
    width = n_columns * cell
    first_bins = (np.arange(width, dtype=np.uint32) // cell) * np.uint32(n_bins)
    votes, bins = np.empty((2, width), np.float32), np.empty((2, width), np.uint32)
    _cell_histograms(kernel_ready(image), cell, n_bins, first_bins, votes, bins, cells)
    n_used = (n_columns - block + 1) * n_bins
    padded_width = round_up(n_used + WINDOWS_AT_ONCE * n_bins + FLOAT32_LANES, FLOAT32_LANES)
    out = aligned_empty((n_rows - block + 1, padded_width), np.float32)
    out[:, n_used:] = 0
    _normalised_blocks(
        cells, n_bins, block, np.float32(FAINT_GRADIENT * (cell * block) ** 2), np.empty_like(cells[0]), out
    )
    return out


@inline
def _turns(x: np.float32, y: np.float32) -> np.float32:
    """Return the direction of (x, y) as a fraction of a turn, from 0 to 1, without a branch. Its error is 2e-6."""
    size_x, size_y = abs(x), abs(y)
    ratio = min(size_x, size_y) / max(max(size_x, size_y), np.float32(1e-30))
    square = ratio * ratio
    series = np.float32(-0.0851330) + square * np.float32(0.0208351)  # the arctangent's minimax polynomial
    series = np.float32(0.1801410) + square * series
    series = np.float32(-0.3302995) + square * series
    turns = ratio * (np.float32(0.9998660) + square * series) * np.float32(0.5 / math.pi)
    turns = np.float32(0.25) - turns if size_y > size_x else turns
    turns = np.float32(0.5) - turns if x < 0 else turns
    return np.float32(1) - turns if y < 0 else turns


@inline
def _row_votes(
    above: Floats,
    left: Floats,
    right: Floats,
    below: Floats,
    n_bins: int,
    first_bins: Integers,
    votes: Floats,
    bins: Integers,
) -> None:
    """Divide each pixel's gradient magnitude between the two bins nearest to its direction. This loop is vectorised."""
    lower_votes, upper_votes, lower_bins, upper_bins = votes[0], votes[1], bins[0], bins[1]
    last = np.int32(n_bins - 1)
    for x in range(len(first_bins)):
        gradient_x, gradient_y = right[x] - left[x], below[x] - above[x]
        magnitude = np.float32(math.sqrt(gradient_x * gradient_x + gradient_y * gradient_y))
        position = _turns(gradient_x, gradient_y) * np.float32(n_bins)
        lower = min(np.int32(position), last)
        upper_vote = (position - np.float32(lower)) * magnitude
        lower_votes[x] = magnitude - upper_vote
        upper_votes[x] = upper_vote
        lower_bins[x] = first_bins[x] + np.uint32(lower)
        upper_bins[x] = first_bins[x] + np.uint32(0 if lower == last else lower + 1)


@kernel
def _cell_histograms(
    image: Floats, cell: int, n_bins: int, first_bins: Integers, votes: Floats, bins: Integers, cells: Floats
) -> None:
    """Add up the histogram of each cell. `first_bins` has, for each pixel of a row, the index of its cell's bin 0."""
    for y in range(len(cells) * cell):
        _row_votes(image[y][1:], image[y + 1], image[y + 1][2:], image[y + 2][1:], n_bins, first_bins, votes, bins)
        histograms = cells[y // cell]
        # Neighbouring pixels often vote for one bin, and would wait for each other. So take one from each cell in turn.
        for first in range(cell):
            for x in range(np.uint64(first), np.uint64(len(first_bins)), np.uint64(cell)):
                histograms[bins[0, x]] += votes[0, x]
                histograms[bins[1, x]] += votes[1, x]


@inline
def _set_or_add(sums: Floats, terms: Floats, count: int, is_first: bool) -> None:
    for i in range(count):
        sums[i] = terms[i] if is_first else sums[i] + terms[i]


@kernel
def _normalised_blocks(cells: Floats, n_bins: int, block: int, faint: np.float32, columns: Floats, out: Floats) -> None:
    n_used = len(columns) - (block - 1) * n_bins
    for y in range(len(out)):
        row = out[y]
        for below in range(block):
            _set_or_add(columns, cells[y + below], len(columns), below == 0)
        for beside in range(block):
            _set_or_add(row, columns[beside * n_bins :], n_used, beside == 0)
        for start in range(0, n_used, n_bins):
            histogram = row[start : start + n_bins]
            total = faint
            for k in range(0, n_bins, 2):  # n_bins is even
                total += histogram[k] + histogram[k + 1]
            factor = np.float32(1) / total
            for k in range(n_bins):
                histogram[k] *= factor
        for i in range(n_used):
            row[i] = math.sqrt(row[i])


def padded_weights(weights: Floats) -> Floats:
    """Return a window's ``weights[row, column * n_bins + bin]`` as `correlate` takes them."""
    padded = aligned_empty((len(weights), round_up(weights.shape[1], FLOAT32_LANES)), np.float32)
    padded[:] = 0
    padded[:, : weights.shape[1]] = weights
    return padded


def correlate(features: Floats, weights: Floats, n_bins: int, shape: tuple[int, int]) -> Floats:
    """Return, in float32, the dot product of `padded_weights` with the window at each of the first rows and columns."""
    out = np.empty((shape[0], round_up(shape[1], WINDOWS_AT_ONCE)), np.float32)
    _correlate(features, weights, n_bins, out)
    return out[:, : shape[1]]


@kernel
def _correlate(features: Floats, weights: Floats, n_bins: int, out: Floats) -> None:
    for y in range(len(out)):
        for x in range(0, out.shape[1], WINDOWS_AT_ONCE):
            first = second = third = fourth = zeros(load_row(weights[0]), load_row(weights[0]))
            for i in range(len(weights)):
                row, row_weights = features[y + i], weights[i]
                for j in range(0, weights.shape[1], FLOAT32_LANES):
                    factors = load_row(pointer_to(row_weights, j))
                    start = x * n_bins + j
                    first += factors * load_row(pointer_to(row, start))
                    second += factors * load_row(pointer_to(row, start + n_bins))
                    third += factors * load_row(pointer_to(row, start + 2 * n_bins))
                    fourth += factors * load_row(pointer_to(row, start + 3 * n_bins))
            out[y, x] = lane_sum(first)
            out[y, x + 1] = lane_sum(second)
            out[y, x + 2] = lane_sum(third)
            out[y, x + 3] = lane_sum(fourth)
