import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastclf.kernels import hog_grid
from fastclf.kernels.hog import NORM_EPSILON, Layout, hog
from fastclf.kernels.resample import Taps, resample
from fastclf.reference import hog as oracle
from tests.samples import seeds

pytestmark = pytest.mark.tiles


@given(seeds, st.integers(1, 12), st.integers(1, 5), st.integers(1, 3), st.sampled_from([2, 256]))
def test_window_features_match_the_oracle_and_equal_those_of_the_cropped_patch(seed, n_bins, cell, block, n_greys):
    rng = np.random.default_rng(seed)
    height, width = (2 + cell * block + rng.integers(0, 7, 2)).tolist()
    image = (rng.integers(0, n_greys, (height + 9, width + 40)) / (n_greys - 1)).astype(np.float32)
    layout = Layout.of(height, width, n_bins, cell, block)
    tops, lefts = np.array([0, rng.integers(10), 9]), np.array([0, rng.integers(41), 40])
    for top, left, found in zip(tops, lefts, hog(image, tops, lefts, layout), strict=True):
        patch = image[top : top + height, left : left + width]
        expected = oracle.hog(
            patch.tolist(), layout.tops.tolist(), layout.lefts.tolist(), cell, block, n_bins, NORM_EPSILON
        )
        np.testing.assert_allclose(found, expected, atol=1e-5)
        np.testing.assert_array_equal(found, hog(patch, tops[:1], lefts[:1], layout)[0])


def test_a_19_pixel_window_holds_three_6_pixel_cells():
    layout = Layout.of(19, 19, 9, 6, 2)
    assert (layout.tops.tolist(), layout.n_features) == ([0, 5, 11], 144)


@given(seeds, st.integers(1, 12), st.integers(1, 5), st.integers(1, 3), st.sampled_from([2, 256]))
def test_blocks_and_their_correlation_match_the_oracles(seed, orientations, cell, block, n_greys):
    rng = np.random.default_rng(seed)
    n_bins = 2 * orientations
    image = (rng.integers(0, n_greys, 2 + cell * block + rng.integers(0, [9, 40])) / (n_greys - 1)).astype(np.float32)
    found = hog_grid.block_features(image, n_bins, cell, block)
    n_rows, n_columns = ((side - 2) // cell - block + 1 for side in image.shape)
    for row, column in [(0, 0), (n_rows - 1, n_columns - 1), (rng.integers(n_rows), rng.integers(n_columns))]:
        expected = oracle.block_features(
            image.tolist(), 1 + row * cell, 1 + column * cell, cell * block, n_bins, hog_grid.FAINT_GRADIENT
        )
        np.testing.assert_allclose(found[row, column * n_bins :][:n_bins] ** 2, np.square(expected), atol=1e-4)

    height, width = rng.integers(1, [n_rows + 1, n_columns + 1])
    weights = rng.normal(size=(height, width * n_bins))
    products = hog_grid.correlate(
        found, hog_grid.padded_weights(weights), n_bins, (n_rows - height + 1, n_columns - width + 1)
    )
    for (row, column), product in np.ndenumerate(products):
        assert product == pytest.approx(
            oracle.correlation(found.tolist(), weights.tolist(), row, column * n_bins), abs=1e-4
        )


@given(seeds, st.sampled_from([0.3, 0.83, 1, 1.1, 2, 2.9]))
def test_resampling_matches_the_oracle_in_any_part(seed, scale):
    rng = np.random.default_rng(seed)
    image = rng.random(rng.integers(3, 30, 2), np.float32)
    rows, columns = (Taps.of(side, int(side / scale), scale) for side in image.shape)
    whole = resample(image, rows, columns, slice(None), slice(None))
    y, x = rng.integers(whole.shape)
    by_row = [oracle.resampled(row, x, scale) for row in image.tolist()]
    assert whole[y, x] == pytest.approx(oracle.resampled(by_row, y, scale), abs=1e-6)
    np.testing.assert_array_equal(resample(image, rows, columns, slice(y, y + 5), slice(x, None)), whole[y : y + 5, x:])
