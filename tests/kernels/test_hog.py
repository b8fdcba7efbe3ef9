import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastclf.kernels.hog import NORM_EPSILON, Layout, hog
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
