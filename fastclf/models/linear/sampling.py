"""Find starting coefficients near the optimum, and a Hessian there, from a sample of the rows.

A fit on a sixteenth of the rows is within a few standard errors of the fit on all, and costs less than
one pass over them. It only saves passes: the solver still goes to the optimum of every row.
"""

from dataclasses import replace

import numpy as np

from fastclf.core.arrays import Floats, Integers
from fastclf.kernels.threads import map_blocks
from fastclf.models.linear.families import Softmax
from fastclf.models.linear.hessian import NARROW_SPARSE, Hessian, HessianShape
from fastclf.models.linear.newton import Planner, minimise
from fastclf.models.linear.objective import Objective, Penalty
from fastclf.models.linear.terms import Terms
from fastclf.models.sources import Batch, Source, sampled_rows

SAMPLE_FRACTION = 1 / 16

MIN_ROWS = 1_500
ROWS_PER_COEFFICIENT = 20
ROWS_PER_LEVEL = 50
"""Lower bounds on the sample. A smaller one would mislead more than help."""

MAX_FRACTION = 1 / 3
"""A larger sample would save nothing."""

SMALL_TABLE = 8_000
"""Below this many rows no sample saves time, because Python's overhead is most of a step."""

ROWS_PER_TERM = 1_600.0
"""The sample size for the Hessian that the full fit starts with. It makes each step about 1/30 of the one before."""

SAMPLE_RIDGE = 0.01
"""An L2 penalty, in standardised units, so that a sample which happens to be separable still has an optimum."""


def draw_sample(objective: Objective) -> Objective | None:
    """Return the same objective over a sample of the rows, or None if that would save no time.

    Each row is weighted by the inverse of its probability of being drawn. Rare classes, rare levels and heavily
    weighted rows are more likely to be drawn, because they carry much of the information.
    """
    terms = objective.terms
    family = objective.family
    n_rows = objective.n_rows
    wanted = max(SAMPLE_FRACTION * n_rows, MIN_ROWS, ROWS_PER_COEFFICIENT * objective.free.sum())
    if n_rows < SMALL_TABLE or wanted > MAX_FRACTION * n_rows or terms.sparse_width > NARROW_SPARSE:
        return None
    class_boosts = None
    if isinstance(family, Softmax) and family.name != "binomial":
        totals = objective.target_sums.totals
        class_boosts = np.maximum(1, totals.mean() / 2 / totals) if totals.min() < totals.mean() / 2 else None

    def pick(batch: Batch) -> Batch:
        def of_block(rows: slice) -> tuple[Integers, Floats]:
            probabilities = (
                wanted / n_rows / terms.relative_frequencies(batch.table.codes[rows], ROWS_PER_LEVEL / wanted)
            )
            if class_boosts is not None:
                probabilities *= class_boosts.take(batch.targets[rows])
            if batch.weights is not None:
                probabilities *= batch.weights[rows] * (n_rows / objective.weight)
            picked = sampled_rows(batch.start + rows.start, len(probabilities), probabilities, seed=n_rows)
            return rows.start + picked, np.minimum(probabilities[picked], 1)

        picked, probabilities = map(np.concatenate, zip(*map_blocks(of_block, len(batch), 8), strict=True))
        return _reweighted(batch[picked], 1 / probabilities)

    source = objective.source.transformed(pick)
    size = source.n_rows
    if not 0 < size <= 1.2 * MAX_FRACTION * n_rows:
        return None
    source = _with_true_level_weights(source, terms) if terms.categories else source
    return replace(objective, source=source, target_sums=family.target_sums(source), n_rows=size)


def _reweighted(batch: Batch, factors: Floats) -> Batch:
    return replace(batch, weights=factors if batch.weights is None else batch.weights * factors)


def _with_true_level_weights(sample: Source, terms: Terms) -> Source:
    """Reweight a sample so that each level of the column with most levels has the weight that it has in all the rows.

    Sampling noise in those counts would be the largest error in the sample's Hessian.
    """
    j = int(np.diff(terms.level_starts).argmax())
    true_weights = terms.column_stats.levels[terms.level_starts[j] : terms.level_starts[j + 1]]

    def totals(batch: Batch) -> Floats:
        return np.bincount(batch.table.codes[:, j], batch.weights, len(true_weights)).astype(float)

    drawn: Floats = sample.fold(totals, np.add)
    ratios = true_weights / np.where(drawn > 0, drawn, 1)
    return sample.transformed(lambda batch: _reweighted(batch, ratios.take(batch.table.codes[:, j])))


def head_start(
    objective: Objective, sample: Objective | None, shapes: list[HessianShape]
) -> tuple[Floats, Hessian | None]:
    """Return starting coefficients, and a Hessian if there is a sample to compute one on."""
    if sample is None:
        return objective.start(), None
    ridge, lasso = sample.penalty
    regularised = replace(sample, penalty=Penalty(np.maximum(ridge, SAMPLE_RIDGE * sample.terms.variances), lasso))
    coefs, hessian = head_start(regularised, draw_sample(regularised), shapes)
    sampling_error = np.sqrt(objective.free.sum() * sample.terms.column_stats.rows / sample.n_rows)
    # No fresh Hessian has to confirm convergence here, because one is computed at the result anyway.
    coefs = minimise(
        Planner(regularised, shapes, drift=np.inf), coefs, tol=sampling_error / 8, max_iter=25, hessian=hessian
    ).coefs
    # The sample's Hessian gets a large budget, as it costs little beside the passes over all the rows that it saves.
    planner = Planner(sample, shapes, rows_per_term=ROWS_PER_TERM, passes=int(10 / SAMPLE_FRACTION))
    return coefs, replace(planner.measure(coefs), is_exact=False)
