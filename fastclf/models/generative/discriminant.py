"""A fitted discriminant analysis: quadratic with a covariance for each class, or linear with one for all.

A *term* is a column of the design matrix: a numeric column, the constant, or a one-hot level of a categorical column.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import compress
from typing import Any

import numpy as np

from fastclf.core.arrays import Array, Booleans, Floats, Integers
from fastclf.data.schema import Schema
from fastclf.data.table import Table
from fastclf.display.summary import Section, Summary
from fastclf.distributions import log_density_at_mean
from fastclf.errors import FitWarning, RedundancyWarning, SingularCovarianceWarning, listing
from fastclf.kernels.generative.densities import Densities, FullGaussians, SharedGaussians, Whitening, log_densities
from fastclf.kernels.strips import RAW
from fastclf.models.base import expect, expect_array
from fastclf.models.explanation import Contributions, Question, notes_on_vectors, with_vector_norms
from fastclf.models.generative.base import Generative
from fastclf.models.generative.scatter import Scatter
from fastclf.models.linear.families import IMPOSSIBLE_SCORE, for_classes
from fastclf.models.linear.formula import scoring_formula
from fastclf.models.linear.model import LinearModel
from fastclf.models.linear.report import FitReport
from fastclf.models.linear.terms import Terms


@dataclass(frozen=True, eq=False)
class Discriminant(Generative):
    """A multivariate Gaussian for each class."""

    terms: Terms
    scatter: Scatter
    used: Booleans
    """A mask of the terms that the Gaussians model."""
    whitenings: Floats
    """For each covariance, the inverse of its Cholesky factor, in the input's units."""
    singular: Booleans
    """For each covariance, a mask of the terms that made it singular, so that a minimum variance was imposed."""
    is_regularised: bool
    coefs: Floats | None = None
    """The coefficients of the linear model with the same posterior, or None if each class has its own covariance."""

    @classmethod
    def of(cls, *fields: Any) -> "Discriminant":
        """Build the model from its fields, and work out `coefs` if the covariance is shared."""
        model = cls(*fields)
        if len(model.whitenings) > 1:
            return model
        whitened = model._whitened_means()
        coefs = model._as_coefs(model.whitenings[0].T @ whitened.T)
        coefs[model.terms.constant] += (
            np.maximum(model.log_priors, IMPOSSIBLE_SCORE) - np.square(whitened).sum(axis=1) / 2
        )
        return replace(model, coefs=np.diff(coefs) if len(whitened) == 2 else coefs)

    @property
    def class_weights(self) -> Floats:
        return self.scatter.weights

    @property
    def centre(self) -> Floats:
        """The mean of the mixture."""
        return self.scatter.centre(self.priors)

    def _whitened_means(self) -> Floats:
        return (self.scatter.means - self.centre)[:, self.used] @ self.whitenings[0].T

    def _as_coefs(self, directions: Floats) -> Floats:
        """Return the coefficients of `terms` that compute (x - centre) @ directions."""
        terms = self.terms
        coefs = np.zeros((len(terms), directions.shape[1]))
        coefs[self.used] = directions / terms.all_factors[self.used, None]
        coefs[terms.constant] = (terms.all_centres - self.centre)[self.used] @ directions
        return terms.with_averages(coefs)

    @cached_property
    def linear(self) -> LinearModel:
        """The logistic model with the same posterior. It exists only if the covariance is shared."""
        assert self.coefs is not None
        none = np.zeros(len(self.terms), bool)
        shown = self.terms.contrasts.copy()
        shown[self.terms.constant] = True
        report = FitReport(np.inf, 0.0, False, False, iterations=0, collinear=none, separated=none)
        return LinearModel(for_classes(len(self.priors)).name, None, self.terms, shown, self.coefs, None, 1.0, report)

    @cached_property
    def projection(self) -> tuple[Floats, Floats]:
        """Fisher's directions as coefficients of `terms`, and the variance between the classes along each."""
        whitened = self._whitened_means()
        count = min(len(self.priors) - 1, int(self.terms.contrasts.sum()))
        _, singular_values, axes = np.linalg.svd(np.sqrt(self.priors)[:, None] * whitened, full_matrices=False)
        projected_means = whitened @ axes.T
        # Orient each axis by its farthest class mean, so that the signs are the same on any machine.
        signs = np.where(projected_means.max(axis=0) >= -projected_means.min(axis=0) * (1 + 1e-9), 1, -1)
        padding = 0, max(0, count - len(singular_values))
        directions = np.pad(self.whitenings[0].T @ axes.T * signs, [(0, 0), padding])
        return self._as_coefs(directions[:, :count]), np.pad(singular_values, padding)[:count] ** 2

    @cached_property
    def _densities(self) -> tuple[Densities, Floats]:
        """The Gaussians in the form that the kernel takes, and each one's log-density at its mean."""
        terms = self.terms
        used = np.flatnonzero(self.used)
        factors = terms.all_factors[used]
        level_fractions = terms.frequencies * terms.occurring
        matrices = self.whitenings / factors
        means = (self.scatter.means - terms.all_centres)[:, used] * factors
        peaks = np.zeros(len(means)) + log_density_at_mean(np.einsum("kjj->kj", self.whitenings)).sum(axis=1)
        if len(matrices) > 1:
            return FullGaussians(Whitening.of(used, matrices, means, level_fractions)), peaks
        whitening = Whitening.of(used, matrices, np.zeros_like(means[:1]), level_fractions)
        return SharedGaussians(whitening, np.einsum("gtr,kt->kgr", whitening.factors[0], means).copy()), peaks

    def log_density(self, table: Table) -> Floats:
        return log_densities(*self._densities, self.terms.design(table), RAW)

    def scores(self, table: Table, form: int) -> Floats:
        if self.coefs is not None:
            return self.linear.scores(table, form=form)
        densities, peaks = self._densities
        return log_densities(densities, peaks + self.log_priors, self.terms.design(table), form)

    @property
    def explained_width(self) -> int:
        return len(self.terms) if self.coefs is None else 0

    @cached_property
    def _log_spreads(self) -> Floats:
        """For each class and used term, the log of its standard deviation over that given the earlier terms."""
        scales = np.einsum("kjj->kj", self.whitenings)
        return np.log(np.linalg.norm(np.linalg.inv(self.whitenings / scales[:, None, :]), axis=2))

    def contributions(self, question: Question) -> Contributions:
        """Split the log-odds into a contribution from each column.

        With d = x - mean, a term contributes -d (Σ⁻¹ d) / 2 to a log-density, minus the log of its standard deviation.
        That does not depend on the order of the columns. The rest of the log-determinant is reported as "correlations".
        """
        if self.coefs is not None:
            return self.linear.contributions(question)
        terms = self.terms
        z = terms.matrix(question.rows, len(terms))
        for codes in terms.categories:
            is_unknown = z[:, codes] @ terms.average_row[codes] == 0
            z[is_unknown, codes] = terms.average_row[codes]
        points = (z / terms.all_factors)[:, self.used]

        def log_densities_by_term(classes: Integers) -> Floats:
            logs = np.empty(points.shape)
            for k in np.unique(classes):
                residuals = points[classes == k] - (self.scatter.means[k] - terms.all_centres)[self.used]
                whitening = self.whitenings[k]
                squares = residuals * (residuals @ whitening.T @ whitening)
                logs[classes == k] = np.log(whitening.diagonal()) - self._log_spreads[k] - squares / 2
            return logs

        by_term = log_densities_by_term(question.favoured) - log_densities_by_term(question.against)
        amounts = np.zeros((len(z), len(question.schema.table_positions)))
        owners = terms.owners[self.used]
        starts = np.flatnonzero(np.diff(owners, prepend=-1))
        amounts[:, owners[starts]] = np.add.reduceat(by_term, starts, axis=1)
        correlations = self._log_spreads.sum(axis=1)
        rest = {"correlations": correlations[question.favoured] - correlations[question.against]}
        return Contributions(amounts, self._prior_odds(question) | rest)

    def shown_terms(self, schema: Schema) -> Integers:
        """Return the numeric terms and the levels, except each category's first, in the order of the user's columns."""
        order = self.terms.reading_order(schema, schema.number_positions)
        return order[self.terms.contrasts[order]]

    def term_names(self, schema: Schema) -> list[str]:
        return self.terms.names(schema, [column.name for column in schema.numbers])

    def covariances(self, shown: Integers) -> Floats:
        """Return the covariances of the `shown` terms, after regularisation.

        Entries for terms that the model left out are the sample covariances.
        """
        matrices = self.scatter.within[None] if self.coefs is not None else self.scatter.by_class
        used = self.used
        roots = np.linalg.inv(self.whitenings / np.einsum("kjj->kj", self.whitenings)[:, None, :])
        roots /= np.einsum("kjj->kj", self.whitenings)[:, :, None]
        matrices[:, used[:, None] & used] = (roots @ roots.transpose(0, 2, 1)).reshape(len(roots), -1)
        return matrices[:, shown[:, None], shown]

    def problems(self, schema: Schema, classes: Array) -> list[FitWarning]:
        """Return the warnings about collinear columns and singular covariances."""
        found: list[FitWarning] = []
        if not self.is_regularised and (collinear := self.terms.contrasts & ~self.used).any():
            names = listing(compress(self.term_names(schema), collinear))
            found.append(RedundancyWarning(f"Left out {names}: constant, or a combination of earlier columns."))
        if self.singular.any():
            names = listing(compress(self.term_names(schema), self.singular.sum(axis=0)))
            is_singular = self.singular.sum(axis=1) > 0
            where = "every class" if len(is_singular) == 1 else f"class(es) {listing(classes[is_singular].tolist())}"
            message = (
                f"The covariance is singular: within {where}, {names} are constant or collinear with earlier columns, "
                "or there are too few rows. A minimum variance was used; reg_param or shrinkage may do better."
            )
            found.append(SingularCovarianceWarning(message))
        return found

    def summary(self, schema: Schema, classes: Array) -> Summary:
        return self.summary_for_class(schema, classes, positive=None)

    def summary_for_class(self, schema: Schema, classes: Array, positive: int | None) -> Summary:
        shown = self.shown_terms(schema)
        names = self.term_names(schema)
        labels = classes.tolist()

        def section(title: str, header: list[Any], by_term: Floats) -> Section:
            rows = [[names[j], *values] for j, values in zip(shown, by_term.T.tolist(), strict=True)]
            return Section(title, ["term", *map(str, header)], with_vector_norms(schema, rows, len(header)))

        deviations = np.sqrt(np.maximum(np.einsum("kjj->kj", self.covariances(shown)), 0))
        sections = [
            self._class_section(labels),
            section("Means", labels, self.scatter.means[:, shown]),
            section("Standard deviations", labels if self.coefs is None else ["every class"], deviations),
        ]
        scoring = None
        if self.coefs is not None:
            scoring = partial(scoring_formula, self.linear, schema, labels, positive)
            if len(labels) == 2:
                sections += self.linear.summary_for_class(schema, classes, positive).sections
        title = f"{'Quadratic' if self.coefs is None else 'Linear'} discriminant analysis"
        facts = {"rows": self.terms.column_stats.rows, "rule": self.rule}
        notes = [*map(str, self.problems(schema, classes)), *notes_on_vectors(schema, "means_")]
        return Summary(title, sections, facts, notes, scoring=scoring)

    def check(self, schema: Schema, n_classes: int) -> None:
        self._check_priors(n_classes)
        self.terms.check(schema, len(schema.numbers))
        expect(
            self.terms.has_intercept and not len(self.terms.indicator_columns) and not schema.sparse_width,
            "list of terms",
        )
        self.scatter.check(n_classes, len(self.terms))
        expect_array(self.used, (len(self.terms),), "list of terms", bool)
        count = n_classes if self.coefs is None else 1
        size = int(self.used.sum())
        expect_array(self.whitenings, (count, size, size), "covariance")
        expect(np.isfinite(self.whitenings).all() and (np.einsum("kjj->kj", self.whitenings) > 0).all(), "covariance")
        expect(len(self.scatter.squares) >= count and np.isfinite(self.scatter.means).all(), "scatter")
        expect_array(self.singular, (count, len(self.terms)), "list of terms", bool)
        if self.coefs is not None:
            self.linear.check(schema, n_classes)
