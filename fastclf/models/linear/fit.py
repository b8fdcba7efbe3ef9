"""Fit a linear model, given the training rows and the settings.

`fit` expands any basis and interactions, describes the *terms* (the columns of the design matrix), builds the
objective, drops collinear terms, runs a solver, and computes the statistics of the fit. `update` is the step behind
`partial_fit`.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from fastclf.core.arrays import Booleans, Floats
from fastclf.data.schema import Schema
from fastclf.data.table import UNSEEN
from fastclf.errors import ParameterError
from fastclf.kernels.threads import serial_blas
from fastclf.models.bases import Polynomial, Radial
from fastclf.models.column_stats import ColumnStats
from fastclf.models.linear import hessian as hessians
from fastclf.models.linear import inference
from fastclf.models.linear.collinearity import collinear_terms
from fastclf.models.linear.conjugate_gradients import ConjugateGradients
from fastclf.models.linear.coordinate_descent import CoordinateDescent, in_memory
from fastclf.models.linear.descent import Rates, descend, learn_online, online_state_after
from fastclf.models.linear.families import Family
from fastclf.models.linear.hessian import (
    MAX_DENSE,
    MAX_DENSE_BY_DEFAULT,
    NARROW_SPARSE,
    Hessian,
    HessianShape,
    candidate_shapes,
    fits_in_memory,
    full_shape,
)
from fastclf.models.linear.interactions import Interactions
from fastclf.models.linear.model import LinearModel, expanded, number_names
from fastclf.models.linear.newton import SMALL_SCORE_CHANGE, Planner, minimise
from fastclf.models.linear.objective import Objective, Penalty
from fastclf.models.linear.progress import Solution
from fastclf.models.linear.report import FitReport, OnlineState
from fastclf.models.linear.sampling import ROWS_PER_TERM, draw_sample, head_start
from fastclf.models.linear.terms import Terms
from fastclf.models.linear.truncated_newton import truncated_newton
from fastclf.models.sources import Source
from fastclf.models.splines import Spline

MAX_ITERATIONS = {"auto": 10_000, "irls": 100, "lbfgs": 10_000, "gd": 10_000, "sgd": 1_000}
"""The solvers, each with its default limit on iterations."""


@dataclass(frozen=True)
class Settings:
    """An estimator's parameters, after validation."""

    family: Family
    C: float
    l1_ratio: float
    has_intercept: bool
    scale: bool
    basis: Callable[[Source, Schema], Polynomial | Radial | Spline] | None
    reference: int | None
    """The class whose scores are 0."""
    solver: str
    tol: float
    max_iter: int | None
    """None is the solver's default. 0 runs no solver, and leaves every coefficient at 0."""
    rates: Rates
    seed: int
    inference: bool | None
    """Whether to compute standard errors. None means: if there is no penalty and the Hessian is not too large."""
    cov_type: str = "nonrobust"
    weight_type: str = "frequency"
    has_class_weights: bool = False
    interactions: Sequence[tuple[int, int]] = ()
    """Pairs of columns, counted among a `Table`'s numbers and then its categories."""
    reference_codes: Mapping[int, int] = field(default_factory=dict)
    """The code of each reference level that the user named, by the column's index among the categories."""


def fit(source: Source, schema: Schema, settings: Settings, earlier: LinearModel | None = None) -> LinearModel:
    """Find the optimum, starting from an earlier model's coefficients if it has the same terms and they help."""
    basis = _fitted_basis(source, schema, settings)
    interactions = _fitted_interactions(source, schema, settings)
    source = _expanded(source, basis, interactions)
    terms = _terms(_column_stats(source, schema, basis), schema, interactions, settings)
    with serial_blas:
        objective = _objective(source.in_any_precision(), schema, terms, settings)
        if settings.max_iter == 0:
            report = _blank_report(objective, settings, iterations=0)
            return _model(objective, basis, np.zeros(objective.free.shape), report, settings)
        wants_inference = _wants_inference(objective, settings)
        start = None
        if earlier is not None and earlier.has_terms_like(terms, settings.family):
            start = objective.constrained(earlier.starting_coefs(terms))
            is_better = objective.at(start).value <= objective.at(objective.start()).value
            if not is_better:
                start = None
        uses_sample = settings.solver in ("auto", "lbfgs") and start is None and not settings.family.is_quadratic
        sample = draw_sample(objective) if uses_sample else None

        collinear = np.zeros(len(terms), bool)
        if math.isinf(settings.C):
            collinear[terms.all_zero] = True
            collinear &= _fitted_terms(terms, settings)
            if len(terms) <= (MAX_DENSE if wants_inference else MAX_DENSE_BY_DEFAULT):
                collinear[collinear_terms(objective, sample)] = True
            objective.free[collinear] = False  # the sample shares this array

        solution = _solve(objective, sample, start, settings)
        coefs, report = _coefs_and_report(objective, solution, settings, wants_inference)
    return _model(objective, basis, coefs, replace(report, collinear=collinear), settings)


def update(source: Source, schema: Schema, settings: Settings, earlier: LinearModel | None) -> LinearModel:
    """Make one pass of stochastic gradient steps over more rows. The penalty is weighed against all the rows so far."""
    basis = _fitted_basis(source, schema, settings) if earlier is None else earlier.basis
    interactions = _fitted_interactions(source, schema, settings) if earlier is None else earlier.terms.interactions
    source = _expanded(source, basis, interactions)
    new_stats = _column_stats(source, schema, basis)
    if earlier is None:
        terms = _terms(new_stats, schema, interactions, settings)
    else:
        merged = earlier.terms.column_stats.merge(new_stats)
        indicator_columns, reference_codes = earlier.terms.indicator_columns, earlier.terms.reference_codes
        terms = Terms.of(merged, schema, settings.has_intercept, indicator_columns, interactions, reference_codes)
    objective = replace(_objective(source, schema, terms, settings), n_rows=new_stats.rows)
    if earlier is None:
        # In few rows a class may be absent, which would give it an extreme intercept. The start is then 0.
        is_reliable = new_stats.rows >= 100 or not settings.family.can_separate
        coefs = objective.start() if is_reliable else np.zeros(objective.free.shape)
        iteration = 1
        online_state = OnlineState()
    else:
        coefs = earlier.starting_coefs(terms)
        iteration = earlier.report.iterations + 1
        online_state = earlier.report.online_state
        if not online_state.steps:
            online_state = online_state_after(earlier.terms.column_stats.rows)
    with serial_blas:
        coefs, online_state = learn_online(objective, coefs, settings.rates, iteration, online_state, settings.seed)
    report = replace(_blank_report(objective, settings, iteration), online_state=online_state)
    return _model(objective, basis, coefs, report, settings)


def _fitted_basis(source: Source, schema: Schema, settings: Settings) -> Polynomial | Radial | Spline | None:
    return None if settings.basis is None else settings.basis(source, schema)


def _fitted_interactions(source: Source, schema: Schema, settings: Settings) -> Interactions | None:
    if not settings.interactions:
        return None
    return Interactions.of(settings.interactions, ColumnStats.of(source, schema), schema)


def _expanded(source: Source, basis: Polynomial | Radial | Spline | None, interactions: Interactions | None) -> Source:
    if basis is None and interactions is None:
        return source
    growth = 1 if basis is None else max(1, basis.n_functions) / max(1, len(basis.fills))
    return source.transformed(lambda rows: replace(rows, table=expanded(rows.table, basis, interactions)), growth)


def _terms(column_stats: ColumnStats, schema: Schema, interactions: Interactions | None, settings: Settings) -> Terms:
    """Lay out the terms. A column's reference level is the one named, or else the lowest of an ordered categorical."""
    codes = [
        UNSEEN if column.lowest_level is None else column.code(column.lowest_level) for column in schema.categories
    ]
    codes = [settings.reference_codes.get(j, code) for j, code in enumerate(codes)]
    reference_codes = np.array(codes, np.int64) if set(codes) - {UNSEEN} else None
    return Terms.of(column_stats, schema, settings.has_intercept, None, interactions, reference_codes)


def _column_stats(source: Source, schema: Schema, basis: Polynomial | Radial | Spline | None) -> ColumnStats:
    column_stats = ColumnStats.of(source, schema)
    column_stats.refuse_overflow(number_names(schema, basis))
    return column_stats


def _objective(source: Source, schema: Schema, terms: Terms, settings: Settings) -> Objective:
    family = settings.family
    free = np.repeat(_fitted_terms(terms, settings)[:, None], family.n_scores, axis=1)
    free[terms.all_zero] = False
    if family.n_scores > 1 and (reference := _reference(settings)) is not None:
        free[:, reference] = False

    units = np.ones(len(terms))
    units[: terms.constant] = terms.factors
    units[terms.constant] = 0  # the intercept is not penalised
    if settings.scale:
        # Word counts and one-hot terms are not standardised, or the rarest would be penalised least.
        measured = np.r_[: terms.constant, terms.n_dense : terms.n_dense + schema.matrix_width]
        variances = terms.variances[measured, 0]
        units[measured] = np.where(variances > 0, np.sqrt(variances), units[measured])
        units[terms.interaction_terms] = terms.standard_units[terms.interaction_terms]
    penalty = Penalty.of(units, settings.C, settings.l1_ratio)
    return Objective(source, terms, family, family.target_sums(source), free, penalty, terms.column_stats.rows)


def _fitted_terms(terms: Terms, settings: Settings) -> Booleans:
    """Flag the terms that get a coefficient. Under a penalty, that is all but the user's reference levels."""
    return terms.without_reference_levels(
        range(len(terms.categories)) if math.isinf(settings.C) else settings.reference_codes
    )


def _reference(settings: Settings) -> int | None:
    """Return the reference class. Unpenalised softmax is not identifiable without one, so it defaults to the last."""
    n_scores = settings.family.n_scores
    if settings.reference is None and math.isinf(settings.C) and n_scores > 1:
        return n_scores - 1
    return settings.reference


def _require_hessian(objective: Objective, option: str, advice: str) -> HessianShape:
    """Return the shape of the full Hessian. If that is too large, raise an error that names the `option` needing it."""
    if not fits_in_memory(objective, full_shape(objective)):
        raise ParameterError(
            f"{option} needs a Hessian of {objective.free.size:,} coefficients; the limit is {MAX_DENSE:,}. {advice}"
        )
    return full_shape(objective)


def _wants_inference(objective: Objective, settings: Settings) -> bool:
    if settings.inference is None:
        return math.isinf(settings.C) and fits_in_memory(objective, full_shape(objective), MAX_DENSE_BY_DEFAULT)
    if settings.inference:
        option = "inference=True" if settings.cov_type == "nonrobust" else f'cov_type="{settings.cov_type}"'
        _require_hessian(objective, option, "Leave that out, or use fewer columns and levels.")
    return settings.inference and not objective.has_lasso


def _solve(objective: Objective, sample: Objective | None, start: Floats | None, settings: Settings) -> Solution:
    solver, tol = settings.solver, settings.tol
    max_iter = settings.max_iter or MAX_ITERATIONS[solver]
    if solver == "irls":
        planner = Planner(objective, [_require_hessian(objective, "irls", 'Use solver="auto".')], always_exact=True)
    else:
        planner = Planner(objective, candidate_shapes(objective, with_full=solver == "auto"))
    if start is None:
        coefs, hessian = head_start(objective, sample, planner.shapes)
    else:
        coefs = objective.constrained(start)
        hessian = None
    if solver in ("gd", "sgd"):
        return descend(objective, coefs, settings.rates, tol, max_iter, settings.seed if solver == "sgd" else None)
    is_wide_and_sparse = objective.terms.sparse_width > NARROW_SPARSE and not planner.affords_full_hessian
    if solver == "auto" and is_wide_and_sparse and objective.has_penalty:
        if not objective.has_lasso:
            return truncated_newton(objective, ConjugateGradients(objective), coefs, tol, max_iter)
        if loaded := in_memory(objective):
            return truncated_newton(loaded, CoordinateDescent(loaded), coefs, tol, max_iter)
    if hessian is not None:
        planner.rows_per_term = ROWS_PER_TERM  # a coarser estimate could not improve on the sample's
    return minimise(planner, coefs, tol, max_iter, hessian)


def _blank_report(objective: Objective, settings: Settings, iterations: int) -> FitReport:
    batch = objective.source.example_batch
    return FitReport(
        C=settings.C,
        l1_ratio=settings.l1_ratio,
        has_weights=batch.weights is not None,
        has_offsets=batch.offsets is not None,
        iterations=iterations,
        collinear=np.zeros(len(objective.terms), bool),
        separated=np.zeros(len(objective.terms), bool),
        cov_type=settings.cov_type,
        weight_type=settings.weight_type,
        has_class_weights=settings.has_class_weights,
    )


def _polished(objective: Objective, solution: Solution, shape: HessianShape) -> tuple[Floats, float, Hessian]:
    """Return refined coefficients, their loss and the Fisher information.

    Once the exact Hessian has been computed, one more Newton step costs almost nothing, so it is taken.
    """
    coefs = solution.coefs
    hessian = solution.hessian
    is_quadratic = objective.family.is_quadratic
    if not (hessian and hessian.is_exact and is_quadratic):
        hessian = hessians.measure(objective, coefs, shape, expected=True)
    point = objective.at(coefs)
    if solution.error or not hessian.is_exact:
        return coefs, point.loss, hessian
    step = hessian.solve(-point.gradient)
    if is_quadratic or objective.terms.max_score_change(step) < SMALL_SCORE_CHANGE:
        return coefs + step, point.loss, hessian
    # The solver stopped on a flat tail of the loss, where any point is within the tolerance. Separation shows only
    # at the tail's end, so go on to there.
    coefs, loss, *_ = minimise(Planner(objective, [shape], always_exact=True), coefs, tol=1e-4, max_iter=40)
    return coefs, loss, hessians.measure(objective, coefs, shape, expected=True)


def _coefs_and_report(
    objective: Objective, solution: Solution, settings: Settings, wants_inference: bool
) -> tuple[Floats, FitReport]:
    """Return the final coefficients and their report: the deviance, any separation, and any standard errors."""
    family = objective.family
    coefs, loss = solution.coefs, solution.loss
    report = replace(_blank_report(objective, settings, solution.iterations), error=solution.error)
    may_be_separated = inference.may_be_separated(objective, coefs) and solution.error < 1
    if wants_inference or may_be_separated:
        shape = full_shape(objective) if wants_inference else candidate_shapes(objective)[0]
        coefs, loss, hessian = _polished(objective, solution, shape)
        if may_be_separated:
            report = replace(report, separated=inference.separated_terms(objective, hessian))

    if settings.weight_type == "precision":
        log_likelihood = family.precision_log_likelihood(loss, objective.target_sums, objective.source)
    else:
        log_likelihood = family.log_likelihood(loss, objective.target_sums, objective.weight)
    report = replace(
        report,
        n_parameters=int(np.count_nonzero(coefs if objective.has_lasso else objective.free)),
        deviance=objective.deviance(loss),
        null_deviance=inference.null_deviance(objective),
        log_likelihood=float(log_likelihood),
    )
    if wants_inference:
        report = inference.with_covariance(objective, coefs, hessian, report)
    return coefs, report


def _model(
    objective: Objective,
    basis: Polynomial | Radial | Spline | None,
    coefs: Floats,
    report: FitReport,
    settings: Settings,
) -> LinearModel:
    terms = objective.terms
    fitted = _fitted_terms(terms, settings)
    coefs = terms.with_averages(objective.balanced(coefs)) + 0.0  # adding 0 turns -0.0 into 0.0
    return LinearModel(
        family_name=settings.family.name,
        basis=basis,
        terms=terms,
        fitted_terms=fitted,
        coefs=coefs,
        reference=_reference(settings),
        temperature=1.0,
        report=report,
    )
