"""From training rows and settings to a fitted linear model."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from fastclf.arrays import Booleans, Floats
from fastclf.data.schema import Schema
from fastclf.errors import ParameterError
from fastclf.kernels.threads import serial_blas
from fastclf.models.bases import Polynomial, Radial
from fastclf.models.linear import curvature as curvatures
from fastclf.models.linear import inference
from fastclf.models.linear.curvature import MOST_DENSE, MOST_UNASKED, Curvature, Shape, fits_in_memory, ladder, whole
from fastclf.models.linear.descent import Rates, descend, learn_online, pace_after
from fastclf.models.linear.families import Family
from fastclf.models.linear.model import Linear, number_names
from fastclf.models.linear.newton import SHORT, Planner, minimise
from fastclf.models.linear.objective import Objective, Penalty
from fastclf.models.linear.progress import Solution
from fastclf.models.linear.redundancy import redundant_terms
from fastclf.models.linear.report import Pace, Report
from fastclf.models.linear.sampling import ROWS_PER_TERM, draw, head_start
from fastclf.models.linear.terms import Terms
from fastclf.models.sources import Source
from fastclf.models.survey import Survey

MOST_ITERATIONS = {"auto": 10_000, "irls": 100, "lbfgs": 10_000, "gd": 10_000, "sgd": 1_000}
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


def fit(source: Source, schema: Schema, settings: Settings, earlier: Linear | None = None) -> Linear:
    """Find the optimum, starting from an earlier model's coefficients if it has the same terms and they help."""
    basis = settings.basis and settings.basis(source, schema)
    source = _expanded(source, basis)
    terms = Terms.of(_survey(source, schema, basis), schema, settings.has_intercept)
    with serial_blas:
        objective = _objective(source.in_any_precision(), schema, terms, settings)
        wants_inference = _wants_inference(objective, settings)
        start = None
        if earlier is not None and earlier.has_terms_like(terms, settings.family):
            start = objective.within(terms.adopt(earlier.coefs, earlier.terms))
            start = start if objective.at(start).value <= objective.at(objective.start()).value else None
        uses_sample = settings.solver in ("auto", "lbfgs") and start is None and not settings.family.is_quadratic
        sample = draw(objective) if uses_sample else None

        redundant = np.zeros(len(terms), bool)
        if math.isinf(settings.C):
            redundant[terms.flat] = True
            if len(terms) <= (MOST_DENSE if wants_inference else MOST_UNASKED):
                redundant[redundant_terms(objective, sample)] = True
            objective.free[redundant] = False  # the sample shares this array

        solution = _solve(objective, sample, start, settings)
        coefs, report = _conclude(objective, solution, settings, wants_inference)
    return _model(objective, basis, coefs, replace(report, redundant=redundant), settings)


def update(source: Source, schema: Schema, settings: Settings, earlier: Linear | None) -> Linear:
    """One pass of stochastic steps over more rows. The penalty weighs against all the rows so far."""
    basis = settings.basis and settings.basis(source, schema) if earlier is None else earlier.basis
    source = _expanded(source, basis)
    new = _survey(source, schema, basis)
    if earlier is None:
        terms = Terms.of(new, schema, settings.has_intercept)
    else:
        terms = Terms.of(earlier.terms.survey.merge(new), schema, settings.has_intercept, earlier.terms.gapped)
    objective = replace(_objective(source, schema, terms, settings), n_rows=new.rows)
    if earlier is None:
        coefs, k, pace = objective.start() * (new.rows >= 100 or not settings.family.can_separate), 1, Pace()
    else:
        coefs, k = terms.adopt(earlier.coefs, earlier.terms), earlier.report.iterations + 1
        pace = earlier.report.pace if earlier.report.pace.steps else pace_after(earlier.terms.survey.rows)
    with serial_blas:
        coefs, pace = learn_online(objective, coefs, settings.rates, k, pace, settings.seed)
    return _model(objective, basis, coefs, replace(_blank_report(objective, settings, k), pace=pace), settings)


def _expanded(source: Source, basis: Polynomial | Radial | None) -> Source:
    if basis is None:
        return source
    growth = basis.n_functions / max(1, len(basis.fills))
    return source.transformed(lambda rows: replace(rows, table=basis.expand(rows.table)), growth)


def _survey(source: Source, schema: Schema, basis: Polynomial | Radial | None) -> Survey:
    survey = Survey.of(source, schema)
    survey.refuse_overflow(number_names(schema, basis))
    return survey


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
    return Objective(source, terms, family, family.outcomes(source), free, penalty, terms.survey.rows)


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
            f"{asker} needs a Hessian of {objective.free.size:,} coefficients; the limit is {MOST_DENSE:,}. {advice}"
        )
    return whole(objective)


def _wants_inference(objective: Objective, settings: Settings) -> bool:
    if settings.inference is None:
        return math.isinf(settings.C) and fits_in_memory(objective, whole(objective), MOST_UNASKED)
    if settings.inference:
        _require_hessian(objective, "inference=True", 'Use inference="auto", or fewer columns and levels.')
    return settings.inference and not objective.has_lasso


def _solve(objective: Objective, sample: Objective | None, start: Floats | None, settings: Settings) -> Solution:
    solver, tol = settings.solver, settings.tol
    max_iter = settings.max_iter or MOST_ITERATIONS[solver]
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


def _blank_report(objective: Objective, settings: Settings, iterations: int) -> Report:
    batch = objective.source.specimen
    return Report(
        C=settings.C,
        l1_ratio=settings.l1_ratio,
        has_weights=batch.weights is not None,
        has_offsets=batch.offsets is not None,
        iterations=iterations,
        redundant=np.zeros(len(objective.terms), bool),
        separated=np.zeros(len(objective.terms), bool),
    )


def _polished(objective: Objective, solution: Solution, shape: Shape) -> tuple[Floats, float, Curvature]:
    """The coefficients, their loss and the information there; after Newton's step, which is then paid for."""
    coefs, curvature, is_quadratic = solution.coefs, solution.curvature, objective.family.is_quadratic
    if not (curvature and curvature.is_exact and is_quadratic):
        curvature = curvatures.measure(objective, coefs, shape, expected=True)
    point = objective.at(coefs)
    if solution.error or not curvature.is_exact:
        return coefs, point.loss, curvature
    step = curvature.solve(-point.gradient)
    if is_quadratic or objective.terms.reach(step) < SHORT:
        return coefs + step, point.loss, curvature
    # The solver stopped on a tail, where any point is within the tolerance. Only its end shows separation.
    coefs, loss, *_ = minimise(Planner(objective, [shape], always_exact=True), coefs, 1e-4, 40)
    return coefs, loss, curvatures.measure(objective, coefs, shape, expected=True)


def _conclude(
    objective: Objective, solution: Solution, settings: Settings, wants_inference: bool
) -> tuple[Floats, Report]:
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
    objective: Objective, basis: Polynomial | Radial | None, coefs: Floats, report: Report, settings: Settings
) -> Linear:
    terms = objective.terms
    fitted = _fitted_terms(terms, settings)
    coefs = terms.with_averages(objective.balanced(coefs)) + 0.0
    return Linear(settings.family.name, basis, terms, fitted, coefs, _reference(settings), 1.0, report)
