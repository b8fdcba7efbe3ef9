"""A fitted linear model."""

import warnings
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np

from fastclf.aliases import released_names
from fastclf.core.arrays import Array, Booleans, Floats, Integers
from fastclf.data.schema import Schema
from fastclf.data.table import Table
from fastclf.display.summary import Summary
from fastclf.errors import DataError, DataWarning
from fastclf.kernels.linear.design import offsets_for_kernel
from fastclf.kernels.linear.predict import predict
from fastclf.kernels.strips import LOG_PROBABILITIES, PROBABILITIES, RAW
from fastclf.kernels.threads import MAX_BLOCK_SIZE, blocks
from fastclf.models.base import Model, expect, expect_array
from fastclf.models.bases import Polynomial, Radial
from fastclf.models.explanation import Question, Reasons, sum_by_column
from fastclf.models.linear import families
from fastclf.models.linear.report import FitReport
from fastclf.models.linear.summary import summarise
from fastclf.models.linear.terms import Terms
from fastclf.models.splines import Spline


def number_names(schema: Schema, basis: Polynomial | Radial | Spline | None) -> list[str]:
    """Return the names of the numeric columns, after any basis has expanded them."""
    names = [column.name for column in schema.numbers]
    return names if basis is None else basis.names(names)


def check_offsets(offsets: Floats, family: families.Family) -> None:
    if len(offsets) != family.n_scores:
        wanted = "one value per row" if family.n_scores == 1 else f"a column for each of the {family.n_scores} classes"
        raise DataError(f"offset has {len(offsets)} column(s), but needs {wanted}.")


IMPOSSIBLE_SCORE = -1e300
"""The intercept of a class that has no weight. It stands for minus infinity, and gives a probability of exactly 0."""


@dataclass(frozen=True, eq=False)
class LinearModel(Model):
    """The fitted state of a logistic, softmax or generalised linear model.

    A *term* is a column of the design matrix, and a *score* is a linear predictor, of which softmax has one per class.
    """

    takes_offsets = True

    family_name: str
    basis: Polynomial | Radial | Spline | None
    terms: Terms
    fitted_terms: Booleans
    """Which terms users see. That excludes reference levels, and category codes that did not occur in training."""
    coefs: Floats
    """``coefs[term, score]``, in the centred and scaled units of `terms`."""
    reference: int | None
    """The class that the others are measured against."""
    temperature: float
    report: FitReport

    @cached_property
    def family(self) -> families.Family:
        return families.named(self.family_name, self.coefs.shape[1])

    def scores(self, table: Table, offsets: Floats | None = None, form: int = RAW) -> Floats:
        """Return ``out[row, score]``: raw scores, probabilities or their logarithms, as `form` says.

        The temperature does not affect raw scores.
        """

        def score(table: Table, offsets: Floats | None) -> Floats:
            return predict(self.terms.design(table), self.coefs, offsets_for_kernel(offsets), form, self.temperature)

        if offsets is None and self.report.has_offsets:
            message = "The model was fitted with offsets, but none are given here, so they count as 0."
            warnings.warn(message, DataWarning, stacklevel=3)
        if offsets is not None:
            check_offsets(offsets, self.family)
        if self.basis is None:
            return score(table, offsets)
        parts = blocks(len(table), MAX_BLOCK_SIZE // 32 // self.terms.n_dense) or [slice(0)]
        return np.concatenate(
            [score(self.basis.expand(table[rows]), None if offsets is None else offsets[:, rows]) for rows in parts]
        )

    def probabilities(self, table: Table, offsets: Floats | None = None) -> Floats:
        return self.scores(table, offsets, PROBABILITIES)

    def log_probabilities(self, table: Table) -> Floats:
        return self.scores(table, form=LOG_PROBABILITIES)

    def expectations(self, table: Table, offsets: Floats | None = None) -> Floats:
        return self.family.mean(self.scores(table, offsets)[:, 0])

    def reasons(self, question: Question) -> Reasons:
        """Explain a prediction.

        A term contributes its coefficient times its difference from the average training row.
        """
        terms = self.terms
        row, schema, _, favoured, against = question
        coefs = self.coefs if self.coefs.shape[1] > 1 else np.pad(self.coefs, [(0, 0), (1, 0)])
        slopes = (coefs[:, favoured] - coefs[:, against]) / self.temperature
        [z] = terms.matrix(row if self.basis is None else self.basis.expand(row), len(terms))
        shown = np.ones(len(terms), bool)
        shown[terms.constant] = False
        shown[terms.n_dense : terms.first_level] = z[terms.n_dense : terms.first_level]  # only non-zero sparse terms
        names = [column.name for column in schema.numbers]
        owners = list(compress(terms.owners(schema, names if self.basis is None else self.basis.owners(names)), shown))
        if schema.numbers or schema.categories:
            label = "average row, with no words" if schema.texts else "average row"
        else:
            label = "intercept"
        baseline = {label: float(slopes @ terms.average_row)}
        return Reasons(baseline, sum_by_column(owners, (slopes * (z - terms.average_row))[shown]))

    def term_names(self, schema: Schema) -> list[str]:
        return self.terms.names(schema, number_names(schema, self.basis))

    def shown_terms(self, schema: Schema) -> Integers:
        """Return the indices of the fitted terms: any intercept, and then the others in the order of the user's
        columns.
        """
        positions = schema.number_positions
        order = self.terms.reading_order(
            schema, positions if self.basis is None else positions[:1] * self.terms.constant
        )
        return order[self.fitted_terms[order]]

    def with_coefs(self, chosen: Integers, coefs: Floats, intercepts: Floats) -> "LinearModel":
        """Return the model with other coefficients of the chosen terms, given in the input's units.

        The statistics of the fit, such as its standard errors, no longer hold and are dropped.
        """
        by_term = self.terms.in_input_units(self.coefs)
        by_term[chosen] = coefs
        by_term[self.terms.constant] = intercepts
        scaled = self.terms.with_averages(self.terms.from_input_units(by_term))
        is_relative = self.reference is not None and (scaled.shape[1] == 1 or not scaled[:, self.reference].any())
        return replace(
            self,
            coefs=scaled,
            reference=self.reference if is_relative else None,
            report=self.report.without_statistics(),
        )

    def column_sizes(self, schema: Schema) -> Floats:
        """Return ``[input column, score]``: a number's own coefficient, or else the norm of a column's coefficients.

        The indicator of a number's missing values does not count.
        """
        terms = self.terms
        coefs = terms.in_input_units(self.coefs)
        if schema.matrix_width:
            return coefs[terms.n_dense :]
        names = [column.name for column in schema.numbers]
        owners = names if self.basis is None else self.basis.owners(names)
        groups = defaultdict[str, list[int]](list)
        for j, owner in enumerate(owners):
            groups[schema.owner_of(owner)].append(j)
        for text, span in zip(schema.texts, schema.word_spans, strict=True):
            groups[text.name] += range(terms.n_dense + span.start, terms.n_dense + span.stop)
        for category, codes in zip(schema.categories, terms.categories, strict=True):
            groups[category.name] += [j for j in range(codes.start, codes.stop) if self.fitted_terms[j]]
        by_column = (coefs[groups[column.name]] for column in schema.columns)
        return np.array([own[0] if len(own) == 1 else np.linalg.norm(own, axis=0) for own in by_column])

    def starting_coefs(self, terms: Terms) -> Floats:
        """Return the coefficients from which a fit with these terms goes on. An impossible class starts at 0."""
        return terms.convert_from(np.where(np.abs(self.coefs) < -IMPOSSIBLE_SCORE / 2, self.coefs, 0.0), self.terms)

    def has_terms_like(self, terms: Terms, family: families.Family) -> bool:
        """Tell whether this model has the same family and layout of terms, as a warm start needs."""
        return (
            (self.family_name, self.coefs.shape) == (family.name, (len(terms), family.n_scores))
            and (self.terms.constant, self.terms.has_intercept) == (terms.constant, terms.has_intercept)
            and np.array_equal(self.terms.level_starts, terms.level_starts)
        )

    def summary(self, schema: Schema, classes: Array) -> Summary:
        return summarise(self, schema, classes.tolist())

    def check(self, schema: Schema, n_classes: int) -> None:
        if self.basis is not None:
            self.basis.check(schema, n_classes)
        self.terms.check(schema, len(number_names(schema, self.basis)))
        family = families.for_classes(n_classes) if n_classes else families.GLM_FAMILIES[self.family_name]
        expect(n_classes != 1 and family.name == self.family_name, "family")
        expect_array(self.coefs, (len(self.terms), family.n_scores), "list of coefficients")
        expect(np.isfinite(self.coefs).all(), "list of coefficients")
        expect_array(self.fitted_terms, (len(self.terms),), "list of terms", bool)
        expect(self.reference is None or self.reference in range(n_classes), "reference class")
        expect(0 < self.temperature < np.inf, "temperature")
        self.report.check(self.coefs.shape)


__getattr__ = released_names(__name__)  # for pickles from earlier releases
