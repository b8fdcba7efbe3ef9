"""A fitted linear model."""

import warnings
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fastclf.aliases import released_names
from fastclf.core.arrays import Array, Booleans, Floats, Integers
from fastclf.data.schema import Schema
from fastclf.data.table import Table
from fastclf.display.summary import Summary
from fastclf.errors import DataError, DataWarning
from fastclf.kernels.linear.contributions import column_contributions
from fastclf.kernels.linear.design import offsets_for_kernel
from fastclf.kernels.linear.predict import predict
from fastclf.kernels.strips import LOG_PROBABILITIES, PROBABILITIES, RAW
from fastclf.kernels.threads import MAX_BLOCK_SIZE, blocks
from fastclf.models.base import Model, expect, expect_array
from fastclf.models.bases import Basis, Polynomial, Radial
from fastclf.models.explanation import Contributions, Question, for_each_entry
from fastclf.models.linear import families
from fastclf.models.linear.families import IMPOSSIBLE_SCORE
from fastclf.models.linear.interactions import Interactions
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


def expanded(table: Table, basis: Basis | None, interactions: Interactions | None) -> Table:
    """Return the table with the terms of any interactions added, and its numbers expanded by any basis."""
    if interactions is not None:
        table = interactions.added_to(table)
    return table if basis is None else basis.expand(table)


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
            design = self.terms.design(self.expanded(table))
            return predict(design, self.coefs, offsets_for_kernel(offsets), form, self.temperature)

        if offsets is None and self.report.has_offsets:
            message = "The model was fitted with offsets, but none are given here, so they count as 0."
            warnings.warn(message, DataWarning, stacklevel=3)
        if offsets is not None:
            check_offsets(offsets, self.family)
        if self.basis is None:
            return score(table, offsets)
        parts = blocks(len(table), MAX_BLOCK_SIZE // 32 // self.terms.n_dense) or [slice(0)]
        return np.concatenate([score(table[rows], None if offsets is None else offsets[:, rows]) for rows in parts])

    def expanded(self, table: Table) -> Table:
        """Return the table that `terms` describes, given one that the schema has encoded."""
        return expanded(table, self.basis, self.terms.interactions)

    def probabilities(self, table: Table, offsets: Floats | None = None) -> Floats:
        return self.scores(table, offsets, PROBABILITIES)

    def log_probabilities(self, table: Table) -> Floats:
        return self.scores(table, form=LOG_PROBABILITIES)

    def expectations(self, table: Table, offsets: Floats | None = None) -> Floats:
        return self.family.mean(self.scores(table, offsets)[:, 0])

    @property
    def explained_width(self) -> int:
        return self.terms.n_dense

    @cached_property
    def _relative_coefs(self) -> tuple[Floats, Floats]:
        """The coefficients by class, with each level's relative to its column's average; and the average row's scores.

        A single score counts as that of a second class, beside a first whose score is 0.
        """
        coefs = self.coefs if self.coefs.shape[1] > 1 else np.pad(self.coefs, [(0, 0), (1, 0)])
        coefs = coefs / self.temperature
        average_row = self.terms.average_row
        average_scores = np.einsum("j,jk->k", average_row, coefs)
        for codes in self.terms.categories:
            coefs[codes] -= np.einsum("j,jk->k", average_row[codes], coefs[codes])
            coefs[codes][~self.terms.occurring[codes]] = 0  # they are the average, but for rounding
        return coefs, average_scores

    def contributions(self, question: Question) -> Contributions:
        """Credit each term's column with the coefficient times the term's difference from the average training row."""
        terms, schema, rows = self.terms, question.schema, question.rows
        coefs, average_scores = self._relative_coefs
        favoured, against = scores = question.favoured, question.against
        if schema.numbers or schema.categories:
            label = "average row, with no words" if schema.texts else "average row"
        else:
            label = "intercept"
        baseline = {label: average_scores[favoured] - average_scores[against]}
        if question.offsets is not None:
            offsets = np.pad(question.offsets, [(len(average_scores) - len(question.offsets), 0), (0, 0)])
            each_row = np.arange(len(rows))
            baseline["offset"] = (offsets[favoured, each_row] - offsets[against, each_row]) / self.temperature

        design = terms.design(expanded(rows, self.basis, interactions=None))
        n_columns = terms.constant + len(schema.categories)
        amounts = column_contributions(design, coefs, terms.average_row, terms.owners, scores, n_columns)
        names = None
        if self.basis is not None:
            by_function, by_category = np.hsplit(amounts, [terms.constant])
            if question.lists_basis_terms:
                inputs = [column.name for column in schema.numbers]
                names = [*self.basis.owners(inputs), *(column.name for column in schema.categories)]
            else:
                slopes = coefs[: terms.constant].T * terms.factors
                by_number, rest = self.basis.by_input(
                    by_function, rows.numbers, lambda: slopes[favoured] - slopes[against]
                )
                baseline[label] += rest
                amounts = np.hstack([by_number, by_category])
        if terms.interactions:
            if names is not None:
                names += [column.name for column in (*schema.numbers, *schema.categories)]
                amounts = np.pad(amounts, [(0, 0), (0, len(schema.table_positions))])
            by_input = amounts[:, -len(schema.table_positions) :]
            own_coefs = coefs[terms.interaction_terms]
            terms.interactions.add_contributions(rows, own_coefs, terms.level_frequencies, scores, by_input)

        values, columns, _ = rows.csr
        entry_coefs = (coefs[terms.n_dense + columns, for_each_entry(rows, each)] for each in scores)
        return Contributions(amounts, baseline, values * np.subtract(*entry_coefs), names)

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
        for pair in terms.interactions.pairs if terms.interactions else ():
            own = terms.interaction_terms.start + np.arange(pair.terms.start, pair.terms.stop)
            for column in pair.columns:
                groups[schema.columns[schema.table_positions[column]].name] += own[self.fitted_terms[own]].tolist()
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
        return self.summary_for_class(schema, classes, positive=None)

    def summary_for_class(self, schema: Schema, classes: Array, positive: int | None) -> Summary:
        return summarise(self, schema, classes.tolist(), positive)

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
