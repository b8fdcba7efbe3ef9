"""The summary of a linear model: its tables of coefficients, its statistics and its notes."""

from typing import Any, Protocol

import numpy as np

from fastclf.core.arrays import Booleans, Floats, Integers
from fastclf.data.schema import Schema
from fastclf.display.summary import Section, Summary
from fastclf.errors import listing, quote
from fastclf.models.explanation import N_INFORMATIVE_WORDS, notes_on_vectors, notes_on_words, with_vector_norms
from fastclf.models.linear.families import Family
from fastclf.models.linear.report import FitReport
from fastclf.models.linear.terms import Terms

_TITLES = {
    "bernoulli": "Logistic regression",
    "softmax": "Softmax regression",
    "gaussian": "Linear regression",
    "binomial": "Binomial regression, logit link",
    "poisson": "Poisson regression, log link",
    "gamma": "Gamma regression, log link",
}


class FittedLinear(Protocol):
    """The parts of a `LinearModel` that a summary reads."""

    @property
    def family_name(self) -> str: ...
    @property
    def family(self) -> Family: ...
    @property
    def terms(self) -> Terms: ...
    @property
    def fitted_terms(self) -> Booleans: ...
    @property
    def coefs(self) -> Floats: ...
    @property
    def reference(self) -> int | None: ...
    @property
    def temperature(self) -> float: ...
    @property
    def report(self) -> FitReport: ...
    def term_names(self, schema: Schema) -> list[str]: ...
    def shown_terms(self, schema: Schema) -> Integers: ...


def summarise(model: FittedLinear, schema: Schema, classes: list[Any]) -> Summary:
    names, shown = model.term_names(schema), model.shown_terms(schema)
    coefs = model.terms.in_input_units(model.coefs)
    errors = model.report.standard_errors
    # The elements of a vector can differ in scale by many orders of magnitude, so their norm is of standardised ones.
    spreads = np.ones(len(coefs))
    vectors = {vector.name for vector in schema.vectors}
    for j, std in enumerate(model.terms.column_stats.moments.std if vectors else ()):
        spreads[j] = std if schema.owner_of(names[j]) in vectors else 1
    sections = []
    for score, sign, title in _contrasts(model, classes):
        signed_coefs = sign * coefs[:, score] * spreads + 0.0  # adding 0 turns -0.0 into 0.0
        terms = _with_top_words(shown, signed_coefs, model.terms.n_dense, schema)
        columns = _columns(model, signed_coefs[terms], None if errors is None else errors[terms, score])
        rows = zip([names[j] for j in terms], *(column.tolist() for column in columns.values()), strict=True)
        sections.append(Section(title, ["term", *columns], with_vector_norms(schema, rows, n_norms=1)))
    notes = [
        *_notes(model, names),
        *notes_on_words(schema, 2 * N_INFORMATIVE_WORDS, "coef_"),
        *notes_on_vectors(schema, "coef_", "its standardised coefficients"),
    ]
    return Summary(_TITLES[model.family_name], sections, _facts(model), notes)


def _with_top_words(terms: Integers, coefs: Floats, first_word: int, schema: Schema) -> Integers:
    """Return the terms, keeping only the words with the highest and the lowest coefficients from each text column."""
    for span in schema.word_spans:
        indices = np.flatnonzero((terms >= first_word + span.start) & (terms < first_word + span.stop))
        terms = terms.copy()
        terms[indices] = terms[indices][np.argsort(-coefs[terms[indices]], kind="stable")]
        terms = np.delete(terms, indices[N_INFORMATIVE_WORDS:-N_INFORMATIVE_WORDS])
    return terms


def aic(model: FittedLinear) -> float | None:
    """Return Akaike's information criterion, or None without a likelihood. As in R, a dispersion is a parameter."""
    report = model.report
    if report.log_likelihood is None or report.n_parameters is None:
        return None
    return 2 * (report.n_parameters + model.family.has_dispersion - report.log_likelihood)


def _contrasts(model: FittedLinear, classes: list[Any]) -> list[tuple[int, int, str]]:
    """Return, for each table, the column of the coefficients that it shows, their sign, and the title."""
    if not classes:
        return [(0, 1, "")]
    if len(classes) == 2:
        other, base = classes if model.reference == 1 else classes[::-1]
        return [(0, -1 if model.reference == 1 else 1, f"Log-odds of {quote(other)} against {quote(base)}")]
    if model.reference is None:
        return [(k, 1, f"Score of {quote(label)}") for k, label in enumerate(classes)]
    against = f"against {quote(classes[model.reference])}"
    return [(k, 1, f"Log-odds of {quote(label)} {against}") for k, label in enumerate(classes) if k != model.reference]


def _columns(model: FittedLinear, coefs: Floats, errors: Floats | None) -> dict[str, Floats]:
    """Return the columns of one table of coefficients, by their headers."""
    from scipy.special import ndtr, ndtri, stdtr, stdtrit  # only now, as scoring a saved model needs no SciPy

    columns = {"coefficient": coefs}
    with np.errstate(all="ignore"):
        if errors is not None and not model.report.separated.any():
            statistics = coefs / errors
            if model.family.has_dispersion:
                name = "t"
                residual_df = _residual_df(model)
                tails = stdtr(residual_df, -np.abs(statistics))
                quantile = stdtrit(residual_df, 0.975)
            else:
                name = "z"
                tails = ndtr(-np.abs(statistics))
                quantile = ndtri(0.975)
            columns |= {"std. error": errors, name: statistics, "p": 2 * tails}
            columns |= {"95% low": coefs - quantile * errors, "95% high": coefs + quantile * errors}
        if model.family.ratio and (model.coefs.shape[1] == 1 or model.reference is not None):
            columns[model.family.ratio] = np.exp(coefs)
    return columns


def _residual_df(model: FittedLinear) -> float:
    """Return the residual degrees of freedom.

    A row of weight w counts as w rows, except that a binomial row counts once however many trials it has.
    """
    column_stats = model.terms.column_stats
    n_observations = column_stats.rows if model.family_name == "binomial" else column_stats.weight
    residual_df = n_observations - (model.report.n_parameters or 0)
    return int(residual_df) if residual_df == int(residual_df) else residual_df


def _facts(model: FittedLinear) -> dict[str, Any]:
    report = model.report
    column_stats = model.terms.column_stats
    facts = {
        "rows": column_stats.rows,
        "total weight": column_stats.weight if report.has_weights else None,
        "deviance": report.deviance,
        "null deviance": report.null_deviance,
        "residual df": None if report.standard_errors is None else _residual_df(model),
        "dispersion": report.dispersion if model.family.has_dispersion else None,
        "log-likelihood": report.log_likelihood,
        "AIC": aic(model),
        "iterations": report.iterations or None,
        "temperature": None if model.temperature == 1 else model.temperature,
    }
    return {name: value for name, value in facts.items() if value is not None}


def _notes(model: FittedLinear, names: list[str]) -> list[str]:
    report = model.report
    notes = []
    if len(references := np.flatnonzero(model.terms.occurring & ~model.fitted_terms)):
        notes.append(f"Reference levels: {listing((names[j] for j in references), most=100)}.")
    if not report.iterations:
        notes.append("The coefficients come from a discriminant analysis, and so have no standard errors.")
    elif report.online_state.steps:
        notes.append("partial_fit only approaches the optimum, so there is no deviance or standard error.")
    elif np.inf > report.C:
        mix = f", l1_ratio={report.l1_ratio:g}" if report.l1_ratio else ""
        notes.append(
            f"The penalty (C={report.C:g}{mix}) shrinks the coefficients, so standard errors, p-values, intervals "
            "and AIC are not valid. For valid ones, fit with C=inf."
        )
    elif report.standard_errors is None:
        notes.append("Standard errors were not computed. For those, fit with inference=True.")
    if report.has_weights and report.standard_errors is not None:
        notes.append("Standard errors count a row of weight w as w rows, so weights should not be scaled down.")
    return [*notes, *map(str, report.problems(lambda: names))]
