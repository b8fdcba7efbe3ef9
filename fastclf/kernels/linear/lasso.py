"""Coordinate descent on a quadratic with an L1 penalty."""

from fastclf.core.arrays import Floats
from fastclf.kernels.compiler import kernel


@kernel
def coordinate_descent(hessian: Floats, lasso: Floats, coefs: Floats, gradient: Floats, sweeps: int) -> float:
    """Minimise over each coefficient in turn, updating `coefs` and the quadratic's `gradient` in place.

    `lasso` is each coefficient's L1 strength, and `sweeps` the number of passes over the coefficients.
    Return Σ hessian[j, j] · change². The objective fell by at least half of that.
    """
    gain = 0.0
    for _ in range(sweeps):
        for j in range(len(coefs)):
            target = coefs[j] * hessian[j, j] - gradient[j]
            best = (target - min(max(target, -lasso[j]), lasso[j])) / hessian[j, j]  # soft thresholding
            change = best - coefs[j]
            coefs[j] = best
            if change != 0:
                gain += hessian[j, j] * change * change
                for i in range(len(coefs)):
                    gradient[i] += change * hessian[j, i]
    return gain
