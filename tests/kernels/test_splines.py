import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import BSpline

from fastclf.kernels.splines import spline_terms
from fastclf.reference import splines as oracle
from tests.samples import seeds


@given(seeds, st.lists(st.sampled_from([(1, 1), (2, 1), (5, 1), (2, 3), (3, 3), (9, 3)]), min_size=1, max_size=4))
def test_the_terms_are_the_oracles(seed, shapes):
    rng = np.random.default_rng(seed)
    knots = [np.sort(rng.normal(size=n_knots)) for n_knots, _ in shapes]
    degrees = np.array([degree for _, degree in shapes])
    numbers = np.column_stack([np.r_[rng.normal(size=20), rng.choice(each, 8), each[[0, -1]]] for each in knots])
    found = spline_terms(numbers, np.concatenate(knots), np.cumsum([0, *map(len, knots)]), degrees)
    expected = [
        [term for column in zip(row, knots, degrees, strict=True) for term in oracle.spline_terms(*column)]
        for row in numbers
    ]
    np.testing.assert_allclose(found, expected, atol=1e-14)


def test_the_oracle_gives_the_running_sums_of_scipys_b_splines():
    knots, points = [0.0, 1.0, 1.5, 4.0], np.linspace(0, 4, 17)
    expected = (
        BSpline.design_matrix(points, [0, 0, 0, *knots, 4, 4, 4], 3).toarray()[:, ::-1].cumsum(axis=1)[:, -2:0:-1]
    )
    np.testing.assert_allclose([oracle.spline_terms(x, knots, 3)[1:] for x in points], expected, atol=1e-15)
