"""The summary of a linear model: its tables of coefficients, its statistics and its notes."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastclf.core.arrays import Array, Floats, Integers
from fastclf.data.schema import Schema
from fastclf.display.summary import Section, Summary
from fastclf.errors import listing, quote
from fastclf.models.explanation import N_INFORMATIVE_WORDS, notes_on_vectors, notes_on_words, with_vector_norms
from fastclf.models.linear import statistics
from fastclf.models.linear.formula import fill_values, scoring_formula, shown_class
from fastclf.models.linear.statistics import FEW_CLUSTERS, FittedLinear

_TITLES = {
    "bernoulli": "Logistic regression",
    "softmax": "Softmax regression",
    "gaussian": "Linear regression",
    "binomial": "Binomial regression, logit link",
    "poisson": "Poisson regression, log link",
    "gamma": "Gamma regression, log link",
}


MAX_FILLS_SHOWN = 8


class Contrast(NamedTuple):
    """One table of coefficients."""

    score: int
    sign: int
    title: str
    label: Any
    """The class whose score or log-odds it shows."""


def summarise(model: FittedLinear, schema: Schema, classes: list[Any], positive: int | None) -> Summary:
    """Return the summary. Of two classes, it gives the log-odds of the `positive` one, if that is named."""
    names, shown = model.term_names(schema), model.shown_terms(schema)
    coefs = model.terms.in_input_units(model.coefs)
    errors = model.report.standard_errors
    # The elements of a vector can differ in scale by many orders of magnitude, so their norm is of standardised ones.
    spreads = np.ones(len(coefs))
    vectors = {vector.name for vector in schema.vectors}
    for j, std in enumerate(model.terms.column_stats.moments.std if vectors else ()):
        spreads[j] = std if schema.owner_of(names[j]) in vectors else 1
    sections = []
    for score, sign, title, label in contrasts(model, classes, positive):
        signed_coefs = sign * coefs[:, score] * spreads + 0.0  # adding 0 turns -0.0 into 0.0
        terms = _with_top_words(shown, signed_coefs, model.terms.n_dense, schema)
        columns = _columns(model, signed_coefs[terms], None if errors is None else errors[terms, score])
        rows = zip([names[j] for j in terms], *(column.tolist() for column in columns.values()), strict=True)
        header = ["term", *columns]
        shortened = with_vector_norms(schema, rows, n_norms=1)
        sections.append(Section(title, header, shortened, _labels(header, model.family.ratio), of_class=label))
    notes = [
        *_notes(model, schema, names),
        *notes_on_words(schema, 2 * N_INFORMATIVE_WORDS, "coef_"),
        *notes_on_vectors(schema, "coef_", "its standardised coefficients"),
    ]
    scoring = partial(scoring_formula, model, schema, classes, positive)
    return Summary(_TITLES[model.family_name], sections, _facts(model), notes, scoring=scoring)


def _with_top_words(terms: Integers, coefs: Floats, first_word: int, schema: Schema) -> Integers:
    """Return the terms, keeping only the words with the highest and the lowest coefficients from each text column."""
    for span in schema.word_spans:
        indices = np.flatnonzero((terms >= first_word + span.start) & (terms < first_word + span.stop))
        terms = terms.copy()
        terms[indices] = terms[indices][np.argsort(-coefs[terms[indices]], kind="stable")]
        terms = np.delete(terms, indices[N_INFORMATIVE_WORDS:-N_INFORMATIVE_WORDS])
    return terms


def contrasts(model: FittedLinear, classes: list[Any], positive: int | None) -> list[Contrast]:
    if not classes:
        return [Contrast(0, 1, "", None)]
    if len(classes) == 2:
        k = shown_class(model, positive)
        title = f"Log-odds of {quote(classes[k])} against {quote(classes[1 - k])}"
        return [Contrast(0, 1 if k else -1, title, classes[k])]
    if model.reference is None:
        return [Contrast(k, 1, f"Score of {quote(label)}", label) for k, label in enumerate(classes)]
    against = f"against {quote(classes[model.reference])}"
    return [
        Contrast(k, 1, f"Log-odds of {quote(label)} {against}", label)
        for k, label in enumerate(classes)
        if k != model.reference
    ]


def _columns(model: FittedLinear, coefs: Floats, errors: Floats | None) -> dict[str, Array]:
    """Return the columns of one table of coefficients, by their headers."""
    columns: dict[str, Array] = {"coefficient": coefs}
    ratio = model.family.ratio if model.coefs.shape[1] == 1 or model.reference is not None else None
    with np.errstate(all="ignore"):
        if errors is None or (model.report.separated.any() and np.isnan(model.report.standard_errors).all()):  # type: ignore[arg-type]
            return columns | ({ratio: np.exp(coefs)} if ratio else {})
        margins = statistics.critical_value(model, 0.95) * errors
        columns["std. error"] = errors
        columns["t" if statistics.uses_t(model) else "z"] = coefs / errors
        columns["p"] = statistics.p_values(model, coefs / errors)
        columns |= {"95% low": coefs - margins, "95% high": coefs + margins}
        if ratio:
            columns[ratio] = np.exp(coefs)
            columns |= {f"{ratio} low": np.exp(coefs - margins), f"{ratio} high": np.exp(coefs + margins)}
    if statistics.why_tests_are_invalid(model):
        columns["p is valid"] = np.zeros(len(coefs), bool)
    return columns


def _labels(header: list[str], ratio: str | None) -> list[str]:
    """Shorten the headers of the ratio's interval, which follow the ratio itself."""
    return [name.replace(f"{ratio} ", "95% ") for name in header]


def _facts(model: FittedLinear) -> dict[str, Any]:
    report = model.report
    column_stats = model.terms.column_stats
    has_errors = report.standard_errors is not None
    can_test = has_errors and report.cov_type == "nonrobust" and not statistics.why_tests_are_invalid(model)
    test = statistics.overall_test(model) if can_test else None
    facts = {
        "rows": column_stats.rows,
        "total weight": column_stats.weight if report.has_weights else None,
        "clusters": report.n_clusters,
        "deviance": report.deviance,
        "null deviance": report.null_deviance,
        "residual df": statistics.residual_df(model) if has_errors else None,
        "dispersion": report.dispersion if model.family.has_dispersion else None,
        "log-likelihood": report.log_likelihood,
        "AIC": statistics.aic(model),
        "R-squared" if model.family.is_quadratic else "pseudo R-squared": statistics.r_squared(model),
        "F-test p": statistics.f_test_p_value(model, test.df) if test and model.family.is_quadratic else None,
        "likelihood-ratio p": test.p_value if test and not model.family.is_quadratic else None,
        "iterations": report.iterations or None,
        "temperature": None if model.temperature == 1 else model.temperature,
    }
    return {name: value for name, value in facts.items() if value is not None}


def _notes(model: FittedLinear, schema: Schema, names: list[str]) -> list[str]:
    report = model.report
    terms = model.terms
    notes = []
    references = terms.first_level + np.flatnonzero((terms.occurring & ~model.fitted_terms)[terms.first_level :])
    if len(references):
        notes.append(f"Reference levels: {listing((names[j] for j in references), most=100)}.")
    if not report.iterations:
        notes.append("The coefficients come from a discriminant analysis, and so have no standard errors.")
    elif report.online_state.steps:
        notes.append("partial_fit only approaches the optimum, so there is no deviance or standard error.")
    elif report.standard_errors is None and np.isinf(report.C):
        notes.append("Standard errors were not computed. For those, fit with inference=True.")
    elif problem := statistics.why_tests_are_invalid(model):
        notes.append(problem)
    elif report.has_weights and report.weights_are_counts(model.family_name):
        notes.append(
            'Standard errors count a row of weight w as w rows. For other weights, pass weight_type="precision".'
        )
    has_errors = report.standard_errors is not None
    has_fixed_scale = not (model.family.has_dispersion or model.family_name == "binomial")
    if (
        has_errors
        and report.has_weights
        and has_fixed_scale
        and (report.weight_type, report.cov_type) == ("precision", "nonrobust")
    ):
        notes.append('These standard errors depend on the scale of the weights. Those of cov_type="HC1" do not.')
    if not terms.has_intercept and report.null_deviance is not None:
        notes.append("With no intercept, the null deviance, R-squared and overall test compare with a score of 0.")
    if has_errors and report.cov_type == "HC1":
        notes.append("Standard errors are robust to heteroscedasticity (HC1).")
    if report.n_clusters is not None:
        notes.append("Standard errors are cluster-robust.")
        if report.n_clusters < FEW_CLUSTERS:
            notes[-1] += f" With fewer than {FEW_CLUSTERS} clusters, they and the p-values tend to be too small."
        is_estimable = model.fitted_terms & ~report.collinear & ~report.separated
        if np.isnan(np.asarray(report.standard_errors)[is_estimable]).all(axis=1).any():
            notes[-1] += " A coefficient that rests on one cluster has no standard error."
    indicator_columns = (terms if model.basis is None else model.basis).indicator_columns.tolist()
    if indicator_columns:
        fills = fill_values(model, schema)
        filled = [schema.numbers[j].name for j in indicator_columns]
        shown = ", ".join(f"{fills[name]:.6g} for {quote(name)}" for name in filled[:MAX_FILLS_SHOWN])
        notes.append(f"A missing number counts as its mean: {shown}{', ...' if filled[MAX_FILLS_SHOWN:] else '.'}")
    return [*notes, *map(str, report.problems(lambda: names))]
