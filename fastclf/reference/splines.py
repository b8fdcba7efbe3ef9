"""B-splines, straight from their recursive definition."""

from collections.abc import Sequence


def b_spline(knots: Sequence[float], index: int, degree: int, x: float) -> float:
    """Return one B-spline at a point. The last interval includes its upper end."""
    if degree == 0:
        return float(knots[index] <= x < knots[index + 1] or knots[index] < x == knots[index + 1] == knots[-1])
    total = 0.0
    if rise := knots[index + degree] - knots[index]:
        total += (x - knots[index]) / rise * b_spline(knots, index, degree - 1, x)
    if fall := knots[index + degree + 1] - knots[index + 1]:
        total += (knots[index + degree + 1] - x) / fall * b_spline(knots, index + 1, degree - 1, x)
    return total


def spline_terms(x: float, knots: Sequence[float], degree: int) -> list[float]:
    """Return a value, clipped to the range of the knots, and its B-splines' running sums but the first and last."""
    x = min(max(x, knots[0]), knots[-1])
    padded = [knots[0]] * degree + list(knots) + [knots[-1]] * degree
    splines = [b_spline(padded, index, degree, x) for index in range(len(knots) + degree - 1)]
    return [x, *(sum(splines[index:]) for index in range(1, len(splines) - 1))]
