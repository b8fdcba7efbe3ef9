"""Confidence intervals of a linear model's predicted mean or probability."""

import numpy as np
from scipy.special import logsumexp

from fastclf.core.arrays import Floats, Integers
from fastclf.data.table import Table
from fastclf.distributions import sigmoid
from fastclf.kernels.threads import blocks, parallel_map, serial_blas
from fastclf.models.linear.model import LinearModel
from fastclf.models.linear.statistics import critical_value

BLOCK_CELLS = 1 << 20
"""The size of the part of the design matrix, and of its product with the covariance, that is built at a time."""


def confidence_limits(
    model: LinearModel, table: Table, offsets: Floats | None, level: float, classes: Integers | None
) -> Floats:
    """Return ``[row, 2]``: the limits of a regression's mean, or of the probability of each row's entry in `classes`.

    The interval is symmetric on the scale of the link. For softmax, it is that of the class's log-odds against all the
    others, by the delta method.
    """
    root = model.report.covariance_root
    assert root is not None
    scores = model.scores(table, offsets) / model.temperature
    if scores.shape[1] > 1:
        is_own = np.arange(scores.shape[1]) == np.asarray(classes)[:, None]
        others = np.where(is_own, -np.inf, scores)
        log_rest = logsumexp(others, axis=1)
        centres = scores[is_own] - log_rest
        derivatives = is_own - np.exp(others - log_rest[:, None])
    else:
        centres = scores[:, 0] if classes is None else np.where(classes == 1, scores[:, 0], -scores[:, 0])
        derivatives = np.ones_like(scores)

    # Training says nothing of a level that it lacked, or of a pair of levels that never occurred together.
    terms = model.terms
    is_unknown = ~terms.occurring
    is_unknown[terms.constant] = False
    is_unknown[terms.all_zero[terms.all_zero >= terms.interaction_terms.start]] = True

    def standard_errors(rows: slice) -> Floats:
        matrix = model.terms.matrix(model.expanded(table[rows]), len(model.terms))
        projections = np.einsum("ik,ikr->ir", derivatives[rows], np.tensordot(matrix, root, 1))
        return np.where(matrix[:, is_unknown].any(axis=1), np.nan, np.linalg.norm(projections, axis=1))

    with serial_blas:
        errors = parallel_map(standard_errors, blocks(len(table), max(16, BLOCK_CELLS // model.coefs.size)))
    margins = np.concatenate([np.empty(0), *errors]) * critical_value(model, level) / model.temperature
    limits = np.column_stack([centres - margins, centres + margins])
    return model.family.mean(limits) if classes is None else sigmoid(limits)
