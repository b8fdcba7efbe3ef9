"""A start near the optimum, and a curvature there, from a sample of the rows.

A fit on a sixteenth of the rows is within a few standard errors of the fit on all, and costs less than
one pass over them. It only saves passes: the solver still goes to the optimum of every row.
"""

from dataclasses import replace

import numpy as np

from fastclf.core.arrays import Floats, Integers
from fastclf.kernels.threads import map_blocks
from fastclf.models.linear.families import Softmax
from fastclf.models.linear.hessian import NARROW_SPARSE, Hessian, Shape
from fastclf.models.linear.newton import Planner, minimise
from fastclf.models.linear.objective import Objective, Penalty
from fastclf.models.linear.terms import Terms
from fastclf.models.sources import Batch, Source, sampled_rows

SHARE = 1 / 16
MIN_ROWS, ROWS_PER_COEFFICIENT, ROWS_PER_LEVEL = 1_500, 20, 50
"""A smaller sample would mislead more than help."""

MAX_FRACTION, SMALL_TABLE = 1 / 3, 8_000
"""A larger sample would save nothing. Nor would any among fewer rows, where Python takes most of a step's time."""

ROWS_PER_TERM = 1_600
"""For the curvature that is handed on. It makes each step about a thirtieth of the one before."""

STEADYING = 0.01
"""A ridge, in standardised units, so that a sample which happens to be separable still has an optimum."""


def draw(objective: Objective) -> Objective | None:
    """The same objective over a sample, each row weighted by one over its chance; None if it would not pay.

    Rare classes, rare levels and heavy rows get a better chance, as much of what is known rests on them.
    """
    terms, family, n_rows = objective.terms, objective.family, objective.n_rows
    wanted = max(SHARE * n_rows, MIN_ROWS, ROWS_PER_COEFFICIENT * objective.free.sum())
    if n_rows < SMALL_TABLE or wanted > MAX_FRACTION * n_rows or terms.sparse_width > NARROW_SPARSE:
        return None
    class_boosts = None
    if isinstance(family, Softmax) and family.name != "binomial":
        totals = objective.outcomes.totals
        class_boosts = np.maximum(1, totals.mean() / 2 / totals) if totals.min() < totals.mean() / 2 else None

    def pick(batch: Batch) -> Batch:
        def of_block(rows: slice) -> tuple[Integers, Floats]:
            chances = wanted / n_rows / terms.rarity(batch.table.codes[rows], ROWS_PER_LEVEL / wanted)
            if class_boosts is not None:
                chances *= class_boosts.take(batch.targets[rows])
            if batch.weights is not None:
                chances *= batch.weights[rows] * (n_rows / objective.weight)
            picked = sampled_rows(batch.start + rows.start, len(chances), chances, seed=n_rows)
            return rows.start + picked, np.minimum(chances[picked], 1)

        picked, chances = map(np.concatenate, zip(*map_blocks(of_block, len(batch), 8), strict=True))
        return _weighed(batch[picked], 1 / chances)

    source = objective.source.transformed(pick)
    size = source.n_rows
    if not 0 < size <= 1.2 * MAX_FRACTION * n_rows:
        return None
    source = _with_true_shares(source, terms) if terms.categories else source
    return replace(objective, source=source, outcomes=family.outcomes(source), n_rows=size)


def _weighed(batch: Batch, factors: Floats) -> Batch:
    return replace(batch, weights=factors if batch.weights is None else batch.weights * factors)


def _with_true_shares(sample: Source, terms: Terms) -> Source:
    """Reweigh a sample so that each level of the widest category has the weight that it has in all the rows.

    Chance in those counts would be the largest error in the sample's curvature.
    """
    j = int(np.diff(terms.level_starts).argmax())
    true = terms.column_stats.levels[terms.level_starts[j] : terms.level_starts[j + 1]]

    def totals(batch: Batch) -> Floats:
        return np.bincount(batch.table.codes[:, j], batch.weights, len(true)).astype(float)

    drawn: Floats = sample.fold(totals, np.add)
    ratios = true / np.where(drawn > 0, drawn, 1)
    return sample.transformed(lambda batch: _weighed(batch, ratios.take(batch.table.codes[:, j])))


def head_start(objective: Objective, sample: Objective | None, shapes: list[Shape]) -> tuple[Floats, Hessian | None]:
    """Coefficients to start from, and a curvature if there is a sample to measure one on."""
    if sample is None:
        return objective.start(), None
    ridge, lasso = sample.penalty
    steadied = replace(sample, penalty=Penalty(np.maximum(ridge, STEADYING * sample.terms.variances), lasso))
    coefs, curvature = head_start(steadied, draw(steadied), shapes)
    chance_error = np.sqrt(objective.free.sum() * sample.terms.column_stats.rows / sample.n_rows)
    # A start needs no fresh curvature to vouch for it, as the last one is measured there anyway.
    coefs = minimise(Planner(steadied, shapes, drift=np.inf), coefs, chance_error / 8, 25, curvature).coefs
    # What the sample's curvature costs is small beside the passes over all the rows that it saves.
    planner = Planner(sample, shapes, rows_per_term=ROWS_PER_TERM, passes=int(10 / SHARE))
    return coefs, replace(planner.measure(coefs), is_exact=False)
