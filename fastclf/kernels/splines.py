"""Evaluate B-splines, by the Cox-de Boor recurrence."""

import numpy as np

from fastclf.core.arrays import Floats, Integers, kernel_ready
from fastclf.kernels.compiler import kernel


def spline_terms(numbers: Floats, knots: Floats, knot_starts: Integers, degrees: Integers) -> Floats:
    """Return, for each column, its value and then the running sums of its B-splines.

    Running sum k adds up the B-splines from index k on. The first, which is always 1, and the last are left out.
    A value is first clipped to the range of its column's knots. Those are ``knots[knot_starts[j]:knot_starts[j + 1]]``,
    strictly ascending, and the two at the ends count as repeated ``degrees[j]`` more times.
    """
    term_starts = np.r_[0, np.cumsum(terms_per_column(knot_starts, degrees))]
    out = np.zeros((len(numbers), term_starts[-1]))
    numbers, knots, knot_starts, degrees = map(kernel_ready, (np.asarray(numbers, float), knots, knot_starts, degrees))
    _write_terms(numbers, knots, knot_starts, degrees, term_starts, np.empty(degrees.max(initial=0) + 1), out)
    return out


def terms_per_column(knot_starts: Integers, degrees: Integers) -> Integers:
    """A column with k knots has k + degree - 1 B-splines. Its own value takes the place of two running sums."""
    return np.maximum(np.diff(knot_starts) + degrees - 2, 1)


@kernel
def _write_terms(
    numbers: Floats,
    knots: Floats,
    knot_starts: Integers,
    degrees: Integers,
    term_starts: Integers,
    values: Floats,
    out: Floats,
) -> None:
    for i in range(numbers.shape[0]):
        for j in range(numbers.shape[1]):
            first = knot_starts[j]
            last = knot_starts[j + 1] - 1
            x = min(max(numbers[i, j], knots[first]), knots[last])
            out[i, term_starts[j]] = x
            n_terms = term_starts[j + 1] - term_starts[j]
            if n_terms == 1:
                continue
            interval = first
            for k in range(first + 1, last):
                interval += knots[k] <= x
            # Only degree + 1 B-splines are not 0 in an interval. Each round raises the degree of those by one.
            values[0] = 1.0
            for degree in range(1, degrees[j] + 1):
                carried = 0.0
                for r in range(degree):
                    low = knots[max(interval + 1 + r - degree, first)]
                    high = knots[min(interval + 1 + r, last)]
                    rising = values[r] * ((x - low) / (high - low))
                    values[r] = carried + (values[r] - rising)
                    carried = rising
                values[degree] = carried
            for spline in range(1, interval - first + 1):
                out[i, term_starts[j] + spline] = 1.0
            total = 0.0
            for r in range(degrees[j], 0, -1):
                total += values[r]
                spline = interval - first + r
                if spline < n_terms:
                    out[i, term_starts[j] + spline] = total
