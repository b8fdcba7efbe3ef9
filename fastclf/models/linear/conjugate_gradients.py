"""Find a Newton step under an L2 penalty by preconditioned conjugate gradients (CG).

The usual preconditioner, the Hessian's diagonal, does harm on text. The n-grams of a word are nearly collinear, so the
loss is flat along most directions, and only the penalty curves them. Their eigenvalues are then all equal, which CG
exploits, until dividing by the diagonal spreads them out. So the preconditioner here is the penalty plus a *fraction*
of the loss's diagonal: all of it for independent columns, and less as they grow collinear.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.linalg import get_blas_funcs

from fastclf.core.arrays import Floats
from fastclf.models.lbfgs import dot
from fastclf.models.linear import hessian as hessians
from fastclf.models.linear.curvature import Curvature, DesignColumns
from fastclf.models.linear.hessian import Hessian, HessianShape
from fastclf.models.linear.objective import Objective, Point

MAX_PRODUCTS = 2_000
"""The most Hessian-vector products for one step. A step that is cut short still goes downhill."""

ROWS_PER_TERM = 100
"""The sample size for the preconditioner's block of the dense terms."""


def conjugate_gradients(
    multiply: Callable[[Floats], Floats], precondition: Callable[[Floats], Floats], target: Floats, accuracy: float
) -> Floats:
    """Solve ``multiply(x) = target``, until the preconditioned residual is the fraction `accuracy` of what it was.

    The arrays are contiguous, and `target` is overwritten with the residual.
    """
    axpy = get_blas_funcs("axpy", [target])  # it works in place, where NumPy would make a temporary array
    solution = np.zeros_like(target)
    residual = target
    direction = precondition(residual)
    squared_norm = dot(residual, direction)
    goal = accuracy**2 * squared_norm
    for _ in range(MAX_PRODUCTS):
        product = multiply(direction)
        second_derivative = dot(direction, product)
        if not 0 < second_derivative < np.inf:
            break
        axpy(direction.ravel(), solution.ravel(), a=squared_norm / second_derivative)
        axpy(product.ravel(), residual.ravel(), a=-squared_norm / second_derivative)
        preconditioned = precondition(residual)
        previous_norm, squared_norm = squared_norm, dot(residual, preconditioned)
        if squared_norm <= goal:
            break
        axpy(direction.ravel(), preconditioned.ravel(), a=squared_norm / previous_norm)
        direction = preconditioned
    return solution


class ConjugateGradients:
    """Finds the steps of one fit. Its vectors are laid out as by `DesignColumns.to_columns`."""

    def __init__(self, objective: Objective) -> None:
        terms = objective.terms
        self._objective = objective
        self._columns = DesignColumns.of(objective)
        self._free = self._columns.to_columns(objective.free)
        self._ridge = self._columns.to_columns(objective.penalty.ridge * objective.free)
        means = terms.frequencies * terms.has_intercept
        means[: terms.n_dense] = 0
        means[terms.n_dense : terms.first_level] *= terms.column_stats.sparse[0] / objective.weight
        self._means = self._columns.to_columns(means[:, None])[:, 0]
        """The mean of each sparse or one-hot term, by which the preconditioner centres it."""
        self._fraction: float | None = None

    def step(self, point: Point, accuracy: float) -> tuple[Floats, Floats]:
        """Return a step that leaves the fraction `accuracy` of the gradient, and the Hessian's diagonal."""
        columns = self._columns
        curvature = columns.curvature_at(point.coefs)
        loss_diagonal = curvature.diagonal()
        diagonal = self._with_ridge(loss_diagonal)
        if self._fraction is None:
            self._fraction = self._useful_fraction(curvature, diagonal)
        precondition = self._preconditioner(point, loss_diagonal, self._fraction)

        def multiply(vector: Floats) -> Floats:
            product = curvature.times(vector)
            product += self._ridge * vector
            return product

        scale = np.abs(point.gradient).max() or 1.0  # which keeps the vectors in the range of float32
        step = conjugate_gradients(multiply, precondition, columns.to_columns(point.gradient / -scale), accuracy)
        return scale * columns.to_terms(step), columns.to_terms(diagonal)

    def _with_ridge(self, loss_diagonal: Floats) -> Floats:
        """Add the penalty to a diagonal, and keep it far enough from 0 to divide by."""
        return np.maximum(loss_diagonal + self._ridge, np.sqrt(np.finfo(loss_diagonal.dtype).tiny))

    def _useful_fraction(self, curvature: Curvature, diagonal: Floats) -> float:
        """Return the fraction of the loss's diagonal that the preconditioner should have.

        With the diagonal scaled to 1, the typical eigenvalue tr(A²) / tr(A) is about the number of columns that move
        together. One product with random signs estimates it.
        """
        constant = self._objective.terms.constant
        scales = self._free / np.sqrt(diagonal)
        probe = np.where(np.random.default_rng(0).integers(2, size=scales.shape, dtype=bool), scales, -scales)
        probe[constant] = -self._means @ probe
        product = curvature.times(probe)
        scaled = scales * (product - np.outer(self._means, product[constant]))
        eigenvalue = dot(scaled, scaled) / max(dot(probe, product), 1e-30)
        return 1 / max(1, eigenvalue) ** 2

    def _preconditioner(self, point: Point, loss_diagonal: Floats, fraction: float) -> Callable[[Floats], Floats]:
        """Return a function that multiplies by an approximate inverse of the Hessian.

        Its result is 0 for the coefficients that are not free, and so all the steps are too.
        """
        objective = self._objective
        constant, n_dense, n_scores = objective.terms.constant, objective.terms.n_dense, objective.family.n_scores
        diagonal = fraction * loss_diagonal
        diagonal[:n_dense] = loss_diagonal[:n_dense]
        diagonal = self._with_ridge(diagonal)
        inverse = self._free / diagonal
        dense = np.s_[:n_dense, :n_scores]
        dense_blocks = self._dense_blocks(point, diagonal[dense])
        add_outer_product, axpy = get_blas_funcs(["ger", "axpy"], [inverse])
        scaled_means = self._means * inverse[:, 0]

        def precondition(residual: Floats) -> Floats:
            # The lines with the means change to and from coordinates in which the terms are centred.
            if n_scores == 1:  # for which BLAS's outer product is ten times as slow as its sum
                result = axpy(scaled_means, (residual * inverse).ravel(), a=-residual[constant, 0])[:, None]
            else:
                result = add_outer_product(-1.0, residual[constant], self._means, a=residual.T).T
                result *= inverse
            if dense_blocks:
                result[dense] = dense_blocks.solve(residual[dense] * self._free[dense])
            result[constant] -= np.dot(self._means, result)
            return result

        return precondition

    def _dense_blocks(self, point: Point, diagonal: Floats) -> Hessian | None:
        """Return each class's block of the dense terms, which may be strongly correlated, unless it is too large."""
        objective = self._objective
        shape = HessianShape(objective.terms.n_dense)
        if shape not in hessians.candidate_shapes(objective, with_full=False):
            return None
        return replace(hessians.measure(objective, point.coefs, shape, ROWS_PER_TERM), diagonal=diagonal)
