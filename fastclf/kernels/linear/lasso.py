"""Coordinate descent on a quadratic with an L1 penalty."""

from fastclf.core.arrays import Floats
from fastclf.kernels.compiler import kernel


@kernel
def coordinate_descent(hessian: Floats, lasso: Floats, coefs: Floats, slopes: Floats, sweeps: int) -> float:
    """Move each coefficient in turn to its best value, keeping the quadratic's `slopes` up to date.

    Returns Σ h · change², which the objective fell by at least half of.
    """
    gain = 0.0
    for _ in range(sweeps):
        for j in range(len(coefs)):
            aim = coefs[j] * hessian[j, j] - slopes[j]
            best = (aim - min(max(aim, -lasso[j]), lasso[j])) / hessian[j, j]
            change, coefs[j] = best - coefs[j], best
            if change != 0:
                gain += hessian[j, j] * change * change
                for i in range(len(coefs)):
                    slopes[i] += change * hessian[j, i]
    return gain
