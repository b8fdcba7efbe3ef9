"""Gram matrices of the design matrix, weighted by the loss's second derivatives or by the rows' weights alone."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy.special import softmax

from fastclf.core.arrays import Floats, Integers
from fastclf.kernels.linear.design import Design, offsets_for_kernel
from fastclf.kernels.linear.diagonal import weighted_squares
from fastclf.kernels.linear.gram import Weighting, gram_work, grams
from fastclf.kernels.linear.predict import predict
from fastclf.kernels.threads import blocks, fold_parts
from fastclf.models.linear.objective import Objective
from fastclf.models.sources import Batch

CRUDE_ROWS_PER_TERM = 3
"""The sample size of a crude estimate, which serves only as a preconditioner."""


@dataclass(frozen=True, eq=False)
class Products:
    """The Gram matrices Σ h x x', where x is a row of the design matrix, for each of several row weights h.

    A softmax Hessian is Σ over pairs of classes of p_a p_b (e_a - e_b)(e_a - e_b)' ⊗ x x', so `coupled`
    asks for a weight per pair. Otherwise there is one per score, which gives the blocks on the diagonal.
    """

    objective: Objective
    coefs: Floats | None = None
    """The coefficients at which to take second derivatives, or None to use the rows' own weights."""
    coupled: bool = False
    expected: bool = False
    """Whether to use the expected second derivatives (the Fisher information) instead of the observed ones."""

    @cached_property
    def pairs(self) -> Integers:
        """For each Gram matrix, the two scores whose factors multiply to give its row weights."""
        n_scores = 1 if self.coefs is None else self.coefs.shape[1]
        if self.coupled and n_scores > 1:
            return np.column_stack(np.triu_indices(n_scores, 1))
        return np.arange(n_scores).repeat(2).reshape(-1, 2)

    def _factors(self, batch: Batch, design: Design, rows: slice) -> tuple[Floats, Floats]:
        """Return two arrays, each ``[score, row]``, whose products are the row weights."""
        family = self.objective.family
        left = right = np.ones((1, rows.stop - rows.start))
        if self.coefs is not None and not family.is_quadratic:
            predicted = predict(design, self.coefs, offsets_for_kernel(batch.offsets), family.form, rows=rows)
            predicted = np.ascontiguousarray(predicted.T)
            if self.coupled and family.n_scores > 1:
                left = right = predicted
            else:
                left, right = family.second_derivative(predicted, batch.targets[rows], self.expected)
        return left, right if batch.weights is None else right * batch.weights[rows]

    @property
    def _has_equal_rows(self) -> bool:
        """Whether every row has the same scores, as at the start of a fit."""
        if self.coefs is None or self.objective.source.example_batch.offsets is not None:
            return False
        return not np.delete(self.coefs, self.objective.terms.constant, axis=0).any()

    def _squares(self, batch: Batch) -> Floats:
        design = self.objective.terms.design(batch.table)
        return weighted_squares(design, lambda rows: np.multiply(*self._factors(batch, design, rows)), len(self.pairs))

    def rows_taken(self, size: int, rows_per_term: float) -> float:
        """Estimate the number of rows that `grams` multiplies, summed over all the Gram matrices."""
        n_scores = self.objective.family.n_scores
        wanted = rows_per_term * size * (n_scores / 2 if self.coupled and n_scores > 1 else n_scores)
        return min(self.objective.n_rows * len(self.pairs), wanted)

    def grams(self, size: int, rows_per_term: float = np.inf) -> tuple[Floats, Floats]:
        """Return the Gram matrices of the first `size` terms (lower triangles only), and the sums of squares of all.

        They are estimated from about `rows_per_term` rows for each term and score.
        """
        objective = self.objective
        a, b = self.pairs.T
        n_scores = objective.family.n_scores
        n_rows = objective.n_rows

        if size == 0:
            squares: Floats = objective.source.fold(self._squares, np.add)
            return np.empty((len(a), 0, 0)), squares.T

        if rows_per_term < np.inf and n_scores > 1 and not self.coupled and self._has_equal_rows:
            # Every class's matrix is then a multiple of one, which can afford a larger sample.
            [gram], [squares] = Products(objective).grams(size, rows_per_term * n_scores**0.5)
            probabilities = softmax(self.coefs[objective.terms.constant])  # type: ignore[index]
            variances = probabilities * (1 - probabilities)
            return np.multiply.outer(variances, gram), np.outer(variances, squares)

        def of_batch(batch: Batch) -> tuple[Floats, Floats]:
            design = objective.terms.design(batch.table)

            def weigh(rows: slice) -> Weighting:
                left, right = self._factors(batch, design, rows)
                floors = np.zeros(len(a))
                floor_factors = np.ones_like(left[0])
                if rows_per_term < np.inf:
                    # Rows with a weight below their floor are subsampled. A rare class has small second derivatives,
                    # and so a low floor. A rare level lowers the floors of its rows.
                    totals = left @ right.T
                    totals = totals.sum(axis=1) - totals.diagonal() if a[0] != b[0] else totals.diagonal()
                    floors = np.minimum(totals[a], totals[b]) / len(floor_factors) * n_rows / (rows_per_term * size)
                    floor_factors = objective.terms.relative_frequencies(batch.table.codes[rows], 1 / size)
                return Weighting(left, right, self.pairs, floors, floor_factors)

            taken = self.rows_taken(size, rows_per_term) / n_rows
            row_work = design.width + 8 * n_scores + len(a) + taken * gram_work(design, size)
            return grams(design, weigh, len(a), size, row_work, is_crude=rows_per_term <= CRUDE_ROWS_PER_TERM)

        return objective.source.fold(of_batch, lambda x, y: (x[0] + y[0], x[1] + y[1]))

    def roots(self, size: int) -> list[Floats]:
        """Return, for each weight, a triangular R whose R'R is the Gram matrix of the first `size` terms.

        It comes from QR of the rows themselves, block by block, and so keeps the digits that squaring loses.
        """
        terms = self.objective.terms

        def merge(first: list[Floats], second: list[Floats]) -> list[Floats]:
            return [qr_root(np.vstack(pair)) for pair in zip(first, second, strict=True)]

        def of_block(batch: Batch, rows: slice) -> list[Floats]:
            left, right = self._factors(batch, terms.design(batch.table), rows)
            matrix = terms.matrix(batch.table[rows], size)
            return [qr_root(np.sqrt(left[a] * right[b])[:, None] * matrix) for a, b in self.pairs]

        def of_batch(batch: Batch) -> list[Floats]:
            parts = blocks(len(batch), max(2048, 4 * size))
            return fold_parts(partial(of_block, batch), parts, merge, len(self.pairs) * size**2)

        return self.objective.source.fold(of_batch, merge)


def qr_root(matrix: Floats) -> Floats:
    """Return the R of a QR factorisation, padded with zeros to be square."""
    root = np.asarray(np.linalg.qr(matrix, mode="r"))
    return np.pad(root, [(0, root.shape[1] - len(root)), (0, 0)])
