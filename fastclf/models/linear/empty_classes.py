"""Fit a classifier some of whose classes have no weight. They get probability 0, and the others are fitted alone."""

from dataclasses import replace

import numpy as np

from fastclf.core.arrays import Floats, Integers
from fastclf.data.schema import Schema
from fastclf.errors import ParameterError
from fastclf.models.linear.families import IMPOSSIBLE_SCORE, for_classes
from fastclf.models.linear.fit import Settings, fit
from fastclf.models.linear.model import LinearModel
from fastclf.models.sources import Batch, Source


def fit_present_classes(source: Source, schema: Schema, settings: Settings, present: Integers) -> LinearModel:
    """Fit the classes whose indices are `present`, and return a model of all the classes of the settings' family."""
    n_classes = max(2, settings.family.n_scores)
    if settings.reference is not None and settings.reference not in present:
        raise ParameterError("reference_class has no weight. Choose another class.")
    if len(present) == 1:
        model = fit(source, schema, replace(settings, max_iter=0))
        coefs: Floats = np.zeros((len(model.terms), n_classes))
        coefs[model.terms.constant] = np.where(np.arange(n_classes) == present[0], 0, IMPOSSIBLE_SCORE)
        return replace(model, coefs=np.diff(coefs) if n_classes == 2 else coefs)

    def of_present(rows: Batch) -> Batch:
        offsets = None if rows.offsets is None else rows.offsets[present]
        if offsets is not None and len(present) == 2:
            offsets = np.diff(offsets, axis=0)
        return replace(rows, targets=np.searchsorted(present, rows.targets).astype(np.int32), offsets=offsets)

    reference = None if settings.reference is None else int(np.searchsorted(present, settings.reference))
    fewer = replace(settings, family=for_classes(len(present)), reference=reference)
    model = fit(source.transformed(of_present), schema, fewer)
    if len(present) == 2:  # the one score is the log-odds of the second class against the first
        base = reference or 0
        scored, sign = present[[1 - base]], -1 if base else 1
        reference = base
    else:
        scored, sign, reference = present, 1, model.reference

    def widened(by_score: Floats, fill: float) -> Floats:
        by_class = np.full((len(by_score), n_classes, *by_score.shape[2:]), fill)
        by_class[:, scored] = by_score
        return by_class

    coefs = widened(sign * model.coefs, 0.0)
    coefs[model.terms.constant, np.setdiff1d(np.arange(n_classes), present)] = IMPOSSIBLE_SCORE
    errors, root = model.report.standard_errors, model.report.covariance_root
    return replace(
        model,
        family_name=settings.family.name,
        coefs=coefs,
        reference=None if reference is None else int(present[reference]),
        report=replace(
            model.report,
            standard_errors=None if errors is None else widened(errors, np.nan),
            covariance_root=None if root is None else widened(root, 0.0),
        ),
    )
