"""Naive Bayes, with its own distribution (family) for each column."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from fastclf.aliases import released_names
from fastclf.core.arrays import Array, Floats, Integers, kernel_ready
from fastclf.data.column import Column
from fastclf.data.schema import Schema
from fastclf.data.table import Table
from fastclf.display.summary import Section, Summary
from fastclf.distributions import log_density_at_mean, log_factorial, log_softmax
from fastclf.errors import DataError
from fastclf.kernels.columns import Moments
from fastclf.kernels.generative.densities import Independent, log_densities
from fastclf.kernels.linear.design import Design, float_pair, padded_copy, padded_scores
from fastclf.kernels.simd import LANES, aligned_zeros, round_up
from fastclf.kernels.strips import PROBABILITIES, RAW, Scaling
from fastclf.models.base import expect, expect_array
from fastclf.models.column_stats import refuse_extremes
from fastclf.models.explanation import N_INFORMATIVE_WORDS, Contributions, Question, for_each_entry, notes_on_words
from fastclf.models.generative.base import ClassPriors, Generative
from fastclf.models.generative.columns import (
    BERNOULLI,
    CATEGORICAL,
    COUNTS,
    FAMILIES,
    GAUSSIAN,
    MULTINOMIAL,
    POISSON,
    Columns,
)
from fastclf.models.generative.estimates import Estimates, plain_logs
from fastclf.models.generative.sufficient_stats import SufficientStats
from fastclf.models.sources import Batch, Source

FINITE, ORDER = range(2)
"""The two parts of a logarithm from `estimates.smoothed`, which stands for finite + order · log α."""

_RATES = {"bernoulli": "p", "poisson": "rate", "multinomial": "share"}
"""What the summary calls the parameter of each family of counts."""


class Smoothing(NamedTuple):
    """The smoothing parameters. Column j has ``alpha * extras[j]`` added to its counts."""

    alpha: float
    extras: Floats
    var_smoothing: float
    constant_variance: float = 0.0
    """The least fraction of a column's overall variance that a class has, if the column is constant in it."""


@dataclass(frozen=True, eq=False)
class NaiveBayesModel(Generative):
    """A fitted naive Bayes model. It stores sufficient statistics, and derives its parameters from them."""

    columns: Columns
    stats: SufficientStats
    code_starts: Integers
    """Where each categorical column's codes start in `stats.levels`, and then their total."""
    smoothing: Smoothing

    @classmethod
    def fit(
        cls,
        source: Source,
        schema: Schema,
        n_classes: int,
        columns: Columns,
        smoothing: Smoothing,
        class_priors: ClassPriors,
        earlier: "NaiveBayesModel | None" = None,
    ) -> "NaiveBayesModel":
        """Fit these rows, together with those that an earlier model has seen."""
        columns = columns if earlier is None else earlier.columns
        moments = source.fold(lambda batch: batch.table.moments(), Moments.merge)
        refuse_extremes(moments, [column.name for column in schema.numbers])
        columns = columns.with_levels_for(moments.high, schema)
        starts = columns.code_starts(schema)

        def batch_stats(batch: Batch) -> SufficientStats:
            admitted = replace(batch, table=columns.validate_rows(batch.table, schema, Counter()))
            return SufficientStats.of(admitted, columns, starts, n_classes)

        stats = source.fold(batch_stats, SufficientStats.merge)
        if earlier is not None:
            stats = earlier.stats.widened(earlier.code_starts, starts).merge(stats)
        overflowed = ~np.isfinite(stats.totals.sum(axis=0))
        if overflowed.any():
            j = int(overflowed.argmax())
            name = schema.numbers[j].name if j < len(schema.numbers) else f"x{j}"
            raise DataError("its numbers are too large to add up. Divide them by a constant.", name)
        return cls(*class_priors.given(stats.weights), columns, stats, starts, smoothing)

    @property
    def class_weights(self) -> Floats:
        return self.stats.weights

    def validate_rows(self, table: Table, schema: Schema, unseen: Counter[str]) -> Table:
        return self.columns.validate_rows(table, schema, unseen)

    @cached_property
    def estimates(self) -> Estimates:
        return Estimates(self.columns, self.stats, self.code_starts, *self.smoothing)

    @cached_property
    def _scaling(self) -> Scaling:
        """The scaling that standardises Gaussian columns, and leaves counts and missing values (NaN) as they are."""
        centres, factors, fills = aligned_zeros(3, round_up(max(1, self.stats.means.shape[1]), LANES))
        means, variances = self.estimates.overall
        varying = self.estimates.varying
        factors[:] = 1
        fills[:] = np.nan
        centres[varying], factors[varying] = means[varying], variances[varying] ** -0.5
        return Scaling(centres, factors, fills)

    def _densities(self, part: int) -> tuple[Independent, Floats]:
        """Return the FINITE or ORDER part of the log-density, as the kernel's input and a constant for each class."""
        estimates = self.estimates
        n_classes = len(self.priors)
        slopes, constants = (logs[part] for logs in estimates.counts)
        varying = estimates.varying if part == FINITE else estimates.varying[:0]  # a Gaussian is never 0
        means, variances = (values[:, varying] for values in estimates.gaussians)
        inverse = (2 * variances) ** -0.5
        centres, factors = self._scaling.centres[varying], self._scaling.factors[varying]
        gaussians = np.array([inverse / factors, (centres - means) * inverse, log_density_at_mean(variances**-0.5)])

        def padded(parameters: Floats) -> Floats:
            laid_out = np.zeros((parameters.shape[2], len(parameters), padded_scores(n_classes)))
            laid_out[..., :n_classes] = parameters.transpose(2, 0, 1)
            return laid_out

        n_numbers = self.columns.n_numbers
        counted = np.flatnonzero(np.isin(self.columns.families[:n_numbers], COUNTS))
        counts = np.array([slopes[:, counted], constants[:, counted]])
        coefs = padded_copy(np.hstack([slopes[:, n_numbers:], estimates.levels[part]]).T)
        densities = Independent(varying, padded(gaussians), counted, padded(counts), coefs)
        return densities, constants[:, n_numbers:].sum(axis=1)

    @cached_property
    def _parts(self) -> list[tuple[Independent, Floats]]:
        """The FINITE part of the log-density and, if some value is impossible in some class, the ORDER part."""
        has_zeros = any(logs[ORDER].any() for logs in (*self.estimates.counts, self.estimates.levels))
        parts = [FINITE, ORDER] if has_zeros else [FINITE]
        return [self._densities(part) for part in parts]

    def _design(self, table: Table) -> Design:
        sparse_width = len(self.columns.families) - self.columns.n_numbers
        parts = table.parts(0, sparse_width + self.code_starts[:-1])
        no_indicators = kernel_ready(self.code_starts[:0])
        return Design(*float_pair(table.numbers), self._scaling, no_indicators, *parts, 0, 0)

    def _orders(self, table: Table) -> Floats:
        """Return the ORDER part of each log-density. It is positive where the row is impossible in the class."""
        return log_densities(*self._parts[ORDER], self._design(table), RAW).round(9)

    def scores(self, table: Table, form: int) -> Floats:
        densities, constants = self._parts[FINITE]
        if len(self._parts) == 1:
            return log_densities(densities, constants + self.log_priors, self._design(table), form)
        logs = log_densities(densities, constants + self.log_priors, self._design(table), RAW)
        orders = np.where(self.log_priors > -np.inf, self._orders(table), np.inf)
        logs[orders > (0 if form == RAW else orders.min(axis=1, keepdims=True))] = -np.inf
        if form == RAW:
            return logs
        return np.exp(log_softmax(logs)) if form == PROBABILITIES else log_softmax(logs)

    def log_density(self, table: Table, with_orderings: bool = True) -> Floats:
        """Return log p(row | class). `with_orderings` includes the multinomial coefficient."""
        logs = log_densities(*self._parts[FINITE], self._design(table), RAW)
        if len(self._parts) > 1:
            logs[self._orders(table) > 0] = -np.inf
        for family in [POISSON, MULTINOMIAL] if with_orderings else [POISSON]:
            for group in self.columns.in_groups(family):
                if group[0] < self.columns.n_numbers:
                    counts = np.nan_to_num(table.numbers[:, group])
                    factorials = log_factorial(counts)
                else:
                    counts = table.sparse[:, group - self.columns.n_numbers]
                    factorials = type(counts)((log_factorial(counts.data), counts.indices, counts.indptr), counts.shape)
                orderings = log_factorial(counts.sum(axis=1, dtype=float)) if family == MULTINOMIAL else 0
                logs += (orderings - factorials.sum(axis=1))[:, None]
        return logs

    def code_positions(self, schema: Schema) -> list[int]:
        return super().code_positions(schema) + [
            schema.number_positions[j] for j in self.columns.by_family[CATEGORICAL]
        ]

    def contributions(self, question: Question) -> Contributions:
        """Return each column's log-likelihood ratio. The sparse columns that are 0 are reported as one total."""
        amounts, entries, absent = self._log_ratios(question, FINITE)
        if len(self._parts) > 1:
            # With no smoothing, a value may rule a class out. Where both are ruled out alike, the finite parts decide.
            amount_orders, entry_orders, absent_orders = self._log_ratios(question, ORDER)
            entry_rows = for_each_entry(question.rows, np.arange(len(amounts)))
            totals = amount_orders.sum(axis=1) + np.bincount(entry_rows, entry_orders, len(amounts)) + absent_orders
            signs = np.sign(totals.round(9))

            def with_infinities(finite: Floats, orders: Floats, signs: Floats) -> Floats:
                return np.where(orders * signs > 0, np.copysign(np.inf, -signs), finite)

            amounts = with_infinities(amounts, amount_orders, signs[:, None])
            entries = with_infinities(entries, entry_orders, signs[entry_rows])
            absent = with_infinities(absent, absent_orders, signs)
        baseline = self._prior_odds(question)
        if absent.any():
            baseline["words that are absent" if question.schema.texts else "columns that are 0"] = absent
        return Contributions(amounts, baseline, entries)

    def _log_ratios(self, question: Question, part: int) -> tuple[Floats, Floats, Floats]:
        """Return the FINITE or ORDER part of the log-likelihood ratios.

        They are those of each number and category, of each stored sparse value, and of each row's sparse zeros.
        """
        table, estimates = question.rows, self.estimates
        n = self.columns.n_numbers
        slopes, constants, levels = (logs[part] for logs in (*estimates.counts, estimates.levels))
        x = table.numbers.astype(float)
        varying = estimates.varying if part == FINITE else estimates.varying[:0]
        means, variances = (values[:, varying] for values in estimates.gaussians)
        peaks = log_density_at_mean(variances**-0.5)
        codes = self.code_starts[:-1] + table.codes
        counts, present, _ = table.csr
        entry_rows = for_each_entry(table, np.arange(len(table)))
        sparse_constants = constants[:, n:].sum(axis=1)

        def log_likelihoods(k: Integers) -> tuple[Floats, ...]:
            numbers = np.zeros_like(x) if len(varying) == n else slopes[k, :n] * x + constants[k, :n]
            numbers[:, varying] = peaks[k] - np.square(x[:, varying] - means[k]) / variances[k] / 2
            cells = k[entry_rows], n + present
            absent = sparse_constants[k] - np.bincount(entry_rows, constants[cells], len(table))
            by_code = levels.take(codes + k[:, None] * levels.shape[1])
            return numbers, by_code, slopes[cells] * counts + constants[cells], absent

        numbers, by_code, entries, absent = map(
            np.subtract, log_likelihoods(question.favoured), log_likelihoods(question.against)
        )
        numbers[np.isnan(x)] = 0
        by_category, by_indexed_number = np.hsplit(by_code, [len(question.schema.categories)])
        numbers[:, self.columns.by_family[CATEGORICAL]] += by_indexed_number
        return np.hstack([numbers, by_category]), entries, absent

    def categories(self, schema: Schema) -> dict[str, tuple[list[Any], Integers]]:
        """Return each categorical column's levels and their codes. A missing value is the level None."""
        indexed = zip(self.columns.by_family[CATEGORICAL], self.columns.n_indices, strict=True)
        named = [(column.name, column.levels) for column in schema.categories]
        named += [(schema.numbers[j].name, tuple(range(n))) for j, n in indexed]
        found = {}
        for (name, levels), ends in zip(named, pairwise(self.code_starts), strict=True):
            codes = self.estimates.known_codes(*ends)
            found[name] = [*levels, None][: len(codes)], codes
        return dict(sorted(found.items(), key=lambda pair: schema.positions[schema.owner_of(pair[0])]))

    def family_names(self, schema: Schema) -> dict[str, str]:
        """Return the name of each column's family, in the order of the user's columns."""
        families = [FAMILIES[family] for family in self.columns.families.tolist()]
        n = self.columns.n_numbers
        if schema.matrix_width:
            return dict(zip(schema.sparse_names, families, strict=True))
        found = dict(zip((schema.columns[j].name for j in schema.number_positions), families, strict=False))
        for text, span in zip(schema.texts, schema.word_spans, strict=True):
            found[text.name] = families[n + span.start]
        return {name: found.get(name, FAMILIES[CATEGORICAL]) for name in schema.positions}

    def _indicative_words(self, text: Column, span: slice) -> list[tuple[str, Floats]]:
        """Return, class by class, the words that most favour it over the runner-up, with their rates by class."""
        logs = self.count_logs[:, self.columns.n_numbers :][:, span]
        ranked = np.sort(np.maximum(logs, -1e9), axis=0)
        totals = self.stats.totals[:, self.columns.n_numbers :]
        order = np.lexsort([-totals[:, span].sum(axis=0), ranked[-2] - ranked[-1]])
        best_classes = logs.argmax(axis=0)[order]
        per_class = None if len(order) <= N_INFORMATIVE_WORDS * len(logs) else N_INFORMATIVE_WORDS
        chosen = (j for k in range(len(logs)) for j in order[best_classes == k][:per_class])
        return [(text.term_label(j), np.exp(logs[:, j])) for j in chosen]

    @property
    def count_logs(self) -> Floats:
        """For each column of counts, the logarithm of its probability or rate."""
        slopes, constants = self.estimates.counts
        return plain_logs(slopes + constants * (self.columns.families == BERNOULLI))

    def summary(self, schema: Schema, classes: Array) -> Summary:
        means, variances = self.estimates.gaussians
        rates = np.exp(self.count_logs)
        categories = self.categories(schema)
        level_probabilities = np.exp(plain_logs(self.estimates.levels))
        numbers = {column.name: j for j, column in enumerate(schema.numbers)}
        vectors = {vector.name for vector in schema.vectors}
        rows = []
        texts = {text.name: (text, span) for text, span in zip(schema.texts, schema.word_spans, strict=True)}
        for position, (name, family) in enumerate(self.family_names(schema).items()):
            j = numbers.get(name, position)
            if name in vectors:
                own = np.flatnonzero(np.array(schema.number_positions) == schema.positions[name])
                by_name = (
                    {"means": means, "std. devs.": np.sqrt(variances)} if family == "gaussian" else {"rates": rates}
                )
                parameters = [
                    (f"norm of the {each}", np.linalg.norm(by_name[each][:, own], axis=1)) for each in by_name
                ]
            elif name in categories:
                levels = zip(*categories[name], strict=True)
                parameters = [
                    ("p(missing)" if level is None else f"p({level})", level_probabilities[:, code])
                    for level, code in levels
                ]
            elif name in texts:
                parameters = [
                    (f"{_RATES[family]}({word})", word_rates)
                    for word, word_rates in self._indicative_words(*texts[name])
                ]
            elif family == FAMILIES[GAUSSIAN]:
                parameters = [("mean", means[:, j]), ("std. dev.", np.sqrt(variances[:, j]))]
            else:
                parameters = [("p(1)" if family == "bernoulli" else _RATES[family], rates[:, j])]
            rows += [[name, family, parameter, *values.tolist()] for parameter, values in parameters]
        header = ["column", "family", "parameter", *map(str, classes.tolist())]
        sections = [
            self._class_section(classes.tolist()),
            Section("", header, rows, ["column", "distribution", *header[2:]]),
        ]
        notes = notes_on_words(schema, N_INFORMATIVE_WORDS * len(classes), "feature_log_prob_")
        return Summary("Naive Bayes", sections, {"rule": self.rule, "alpha": self.smoothing.alpha}, notes)

    def check(self, schema: Schema, n_classes: int) -> None:
        self._check_priors(n_classes)
        self.columns.check(schema)
        starts = self.columns.code_starts(schema)
        alpha, extras, var_smoothing, constant_variance = self.smoothing
        expect_array(self.code_starts, starts.shape, "list of levels", np.int64)
        expect(np.array_equal(self.code_starts, starts), "list of levels")
        self.stats.check(n_classes, len(schema.numbers), len(self.columns.families), int(starts[-1]))
        expect_array(extras, self.columns.families.shape, "smoothing")
        expect((extras > 0).all() and 0 <= alpha < np.inf and 0 <= var_smoothing < np.inf, "smoothing")
        expect(0 <= constant_variance <= 1, "smoothing")


__getattr__ = released_names(__name__)  # for pickles from earlier releases
