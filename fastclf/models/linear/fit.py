"""From training rows and settings to a fitted linear model."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from fastclf.core.arrays import Booleans, Floats
from fastclf.data.schema import Schema
from fastclf.errors import ParameterError
from fastclf.kernels.threads import serial_blas
from fastclf.models.bases import Polynomial, Radial
from fastclf.models.column_stats import ColumnStats
from fastclf.models.linear import hessian as hessians
from fastclf.models.linear import inference
from fastclf.models.linear.collinearity import collinear_terms
from fastclf.models.linear.descent import Rates, descend, learn_online, online_state_after
from fastclf.models.linear.families import Family
from fastclf.models.linear.hessian import MAX_DENSE, MAX_UNASKED, Hessian, Shape, fits_in_memory, ladder, whole
from fastclf.models.linear.model import LinearModel, number_names
from fastclf.models.linear.newton import SHORT, Planner, minimise
from fastclf.models.linear.objective import Objective, Penalty
from fastclf.models.linear.progress import Solution
from fastclf.models.linear.report import FitReport, OnlineState
from fastclf.models.linear.sampling import ROWS_PER_TERM, draw, head_start
from fastclf.models.linear.terms import Terms
from fastclf.models.sources import Source

MAX_ITERATIONS = {"auto": 10_000, "irls": 100, "lbfgs": 10_000, "gd": 10_000, "sgd": 1_000}
"""The solvers, and how long each goes on unless it is told."""


@dataclass(frozen=True)
class Settings:
    """An estimator's parameters, checked."""

    family: Family
    C: float
    l1_ratio: float
    has_intercept: bool
    scale: bool
    basis: Callable[[Source, Schema], Polynomial | Radial] | None
    reference: int | None
    """The class whose scores are 0."""
    solver: str
    tol: float
    max_iter: int | None
    rates: Rates
    seed: int
    inference: bool | None
    """None for whenever there is no penalty and the Hessian is not too large."""


def fit(source: Source, schema: Schema, settings: Settings, earlier: LinearModel | None = None) -> LinearModel:
    """Find the optimum, starting from an earlier model's coefficients if it has the same terms and they help."""
    basis = settings.basis and settings.basis(source, schema)
    source = _expanded(source, basis)
    terms = Terms.of(_column_stats(source, schema, basis), schema, settings.has_intercept)
    with serial_blas:
        objective = _objective(source.in_any_precision(), schema, terms, settings)
        wants_inference = _wants_inference(objective, settings)
        start = None
        if earlier is not None and earlier.has_terms_like(terms, settings.family):
            start = objective.within(terms.adopt(earlier.coefs, earlier.terms))
            start = start if objective.at(start).value <= objective.at(objective.start()).value else None
        uses_sample = settings.solver in ("auto", "lbfgs") and start is None and not settings.family.is_quadratic
        sample = draw(objective) if uses_sample else None

        collinear = np.zeros(len(terms), bool)
        if math.isinf(settings.C):
            collinear[terms.flat] = True
            if len(terms) <= (MAX_DENSE if wants_inference else MAX_UNASKED):
                collinear[collinear_terms(objective, sample)] = True
            objective.free[collinear] = False  # the sample shares this array

        solution = _solve(objective, sample, start, settings)
        coefs, report = _conclude(objective, solution, settings, wants_inference)
    return _model(objective, basis, coefs, replace(report, collinear=collinear), settings)


def update(source: Source, schema: Schema, settings: Settings, earlier: LinearModel | None) -> LinearModel:
    """One pass of stochastic steps over more rows. The penalty weighs against all the rows so far."""
    basis = settings.basis and settings.basis(source, schema) if earlier is None else earlier.basis
    source = _expanded(source, basis)
    new = _column_stats(source, schema, basis)
    if earlier is None:
        terms = Terms.of(new, schema, settings.has_intercept)
    else:
        terms = Terms.of(
            earlier.terms.column_stats.merge(new), schema, settings.has_intercept, earlier.terms.indicator_columns
        )
    objective = replace(_objective(source, schema, terms, settings), n_rows=new.rows)
    if earlier is None:
        coefs, k, online_state = (
            objective.start() * (new.rows >= 100 or not settings.family.can_separate),
            1,
            OnlineState(),
        )
    else:
        coefs, k = terms.adopt(earlier.coefs, earlier.terms), earlier.report.iterations + 1
        online_state = (
            earlier.report.online_state
            if earlier.report.online_state.steps
            else online_state_after(earlier.terms.column_stats.rows)
        )
    with serial_blas:
        coefs, online_state = learn_online(objective, coefs, settings.rates, k, online_state, settings.seed)
    return _model(
        objective, basis, coefs, replace(_blank_report(objective, settings, k), online_state=online_state), settings
    )


def _expanded(source: Source, basis: Polynomial | Radial | None) -> Source:
    if basis is None:
        return source
    growth = basis.n_functions / max(1, len(basis.fills))
    return source.transformed(lambda rows: replace(rows, table=basis.expand(rows.table)), growth)


def _column_stats(source: Source, schema: Schema, basis: Polynomial | Radial | None) -> ColumnStats:
    column_stats = ColumnStats.of(source, schema)
    column_stats.refuse_overflow(number_names(schema, basis))
    return column_stats


def _objective(source: Source, schema: Schema, terms: Terms, settings: Settings) -> Objective:
    family = settings.family
    free = np.repeat(_fitted_terms(terms, settings)[:, None], family.n_scores, axis=1)
    free[terms.flat] = False
    if family.n_scores > 1 and (reference := _reference(settings)) is not None:
        free[:, reference] = False

    units = np.ones(len(terms))
    units[: terms.constant], units[terms.constant] = terms.factors, 0
    if settings.scale:  # words are left alone, as levels are: the rarer one was, the less it would be penalised
        measured = np.r_[: terms.constant, terms.n_dense : terms.n_dense + schema.matrix_width]
        variances = terms.variances[measured, 0]
        units[measured] = np.where(variances > 0, np.sqrt(variances), units[measured])
    penalty = Penalty.of(units, settings.C, settings.l1_ratio)
    return Objective(source, terms, family, family.outcomes(source), free, penalty, terms.column_stats.rows)


def _fitted_terms(terms: Terms, settings: Settings) -> Booleans:
    fitted = terms.occurring.copy()
    if math.isinf(settings.C):
        fitted[terms.reference_levels] = False
    return fitted


def _reference(settings: Settings) -> int | None:
    """With no penalty to choose among them, softmax coefficients are known only beside one class's."""
    n_scores = settings.family.n_scores
    return (
        n_scores - 1 if settings.reference is None and math.isinf(settings.C) and n_scores > 1 else settings.reference
    )


def _require_hessian(objective: Objective, asker: str, advice: str) -> Shape:
    if not fits_in_memory(objective, whole(objective)):
        raise ParameterError(
            f"{asker} needs a Hessian of {objective.free.size:,} coefficients; the limit is {MAX_DENSE:,}. {advice}"
        )
    return whole(objective)


def _wants_inference(objective: Objective, settings: Settings) -> bool:
    if settings.inference is None:
        return math.isinf(settings.C) and fits_in_memory(objective, whole(objective), MAX_UNASKED)
    if settings.inference:
        _require_hessian(objective, "inference=True", 'Use inference="auto", or fewer columns and levels.')
    return settings.inference and not objective.has_lasso


def _solve(objective: Objective, sample: Objective | None, start: Floats | None, settings: Settings) -> Solution:
    solver, tol = settings.solver, settings.tol
    max_iter = settings.max_iter or MAX_ITERATIONS[solver]
    if solver == "irls":
        planner = Planner(objective, [_require_hessian(objective, "irls", 'Use solver="auto".')], always_exact=True)
    else:
        planner = Planner(objective, ladder(objective, with_whole=solver == "auto"))
    coefs, curvature = (
        head_start(objective, sample, planner.shapes) if start is None else (objective.within(start), None)
    )
    if solver in ("gd", "sgd"):
        return descend(objective, coefs, settings.rates, tol, max_iter, settings.seed if solver == "sgd" else None)
    if curvature is not None:
        planner.rows_per_term = ROWS_PER_TERM  # a coarser estimate could not improve on the sample's
    return minimise(planner, coefs, tol, max_iter, curvature)


def _blank_report(objective: Objective, settings: Settings, iterations: int) -> FitReport:
    batch = objective.source.specimen
    return FitReport(
        C=settings.C,
        l1_ratio=settings.l1_ratio,
        has_weights=batch.weights is not None,
        has_offsets=batch.offsets is not None,
        iterations=iterations,
        collinear=np.zeros(len(objective.terms), bool),
        separated=np.zeros(len(objective.terms), bool),
    )


def _polished(objective: Objective, solution: Solution, shape: Shape) -> tuple[Floats, float, Hessian]:
    """The coefficients, their loss and the information there; after Newton's step, which is then paid for."""
    coefs, curvature, is_quadratic = solution.coefs, solution.curvature, objective.family.is_quadratic
    if not (curvature and curvature.is_exact and is_quadratic):
        curvature = hessians.measure(objective, coefs, shape, expected=True)
    point = objective.at(coefs)
    if solution.error or not curvature.is_exact:
        return coefs, point.loss, curvature
    step = curvature.solve(-point.gradient)
    if is_quadratic or objective.terms.reach(step) < SHORT:
        return coefs + step, point.loss, curvature
    # The solver stopped on a tail, where any point is within the tolerance. Only its end shows separation.
    coefs, loss, *_ = minimise(Planner(objective, [shape], always_exact=True), coefs, 1e-4, 40)
    return coefs, loss, hessians.measure(objective, coefs, shape, expected=True)


def _conclude(
    objective: Objective, solution: Solution, settings: Settings, wants_inference: bool
) -> tuple[Floats, FitReport]:
    family, coefs, loss = objective.family, solution.coefs, solution.loss
    report = replace(_blank_report(objective, settings, solution.iterations), error=solution.error)
    may_be_separated = inference.may_be_separated(objective, coefs) and solution.error < 1
    if wants_inference or may_be_separated:
        shape = whole(objective) if wants_inference else ladder(objective)[0]
        coefs, loss, curvature = _polished(objective, solution, shape)
        if may_be_separated:
            report = replace(report, separated=inference.runaway_terms(objective, curvature))

    n_free = int(np.count_nonzero(coefs if objective.has_lasso else objective.free))
    report = replace(
        report,
        n_parameters=n_free,
        deviance=objective.deviance(loss),
        log_likelihood=float(family.log_likelihood(loss, objective.outcomes, objective.weight)),
    )
    if wants_inference:
        dispersion, spare = 1.0, objective.weight - n_free
        if family.has_dispersion:
            dispersion = inference.pearson(objective, coefs) / spare if spare > 0 else np.nan
        errors = inference.standard_errors(objective, curvature) * np.sqrt(dispersion)
        report = replace(
            report,
            standard_errors=errors * np.nan if report.separated.any() else errors,
            dispersion=dispersion,
            null_deviance=inference.null_deviance(objective),
        )
    return coefs, report


def _model(
    objective: Objective, basis: Polynomial | Radial | None, coefs: Floats, report: FitReport, settings: Settings
) -> LinearModel:
    terms = objective.terms
    fitted = _fitted_terms(terms, settings)
    coefs = terms.with_averages(objective.balanced(coefs)) + 0.0
    return LinearModel(settings.family.name, basis, terms, fitted, coefs, _reference(settings), 1.0, report)
