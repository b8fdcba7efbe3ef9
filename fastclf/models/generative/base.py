"""What the generative models have in common: Bayes' rule."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastclf.core.arrays import Floats
from fastclf.data.table import Table
from fastclf.display.summary import Section
from fastclf.kernels.strips import LOG_PROBABILITIES, PROBABILITIES
from fastclf.models.base import Model, expect, expect_array
from fastclf.models.explanation import Question

RULES = "posterior", "likelihood"


class ClassPriors(NamedTuple):
    """The user's class priors and decision rule."""

    priors: Floats | None
    """None means each class's fraction of the training weight."""
    rule: str
    """"posterior", or "likelihood" to ignore the priors."""

    def given(self, weights: Floats) -> tuple[Floats, str]:
        """Return the priors and the rule, given the total weight of each class."""
        priors = weights / weights.sum() if self.priors is None else self.priors
        return priors, self.rule


@dataclass(frozen=True, eq=False)
class Generative(Model):
    """A fitted model that classifies by Bayes' rule, from a density for each class."""

    priors: Floats
    rule: str

    @property
    @abstractmethod
    def class_weights(self) -> Floats: ...

    @property
    def log_priors(self) -> Floats:
        """What the rule adds to the log-densities. It is -inf for a class that `partial_fit` has not seen yet."""
        is_seen = self.class_weights > 0
        factors = self.priors * is_seen if self.rule == "posterior" else is_seen * 1.0
        with np.errstate(divide="ignore"):
            return np.log(factors if factors.any() else is_seen * 1.0)

    @abstractmethod
    def log_density(self, table: Table) -> Floats:
        """Return log p(row | class), with a column for each class."""

    @abstractmethod
    def scores(self, table: Table, form: int) -> Floats:
        """Return the log-densities plus `log_priors`, up to a constant for each row.

        `form` is RAW, PROBABILITIES or LOG_PROBABILITIES, as `write_scores` defines them.
        """

    def probabilities(self, table: Table) -> Floats:
        return self.scores(table, PROBABILITIES)

    def log_probabilities(self, table: Table) -> Floats:
        return self.scores(table, LOG_PROBABILITIES)

    def _prior_odds(self, question: Question) -> dict[str, Floats]:
        with np.errstate(invalid="ignore"):  # two classes that have no weight
            return {"priors": self.log_priors[question.favoured] - self.log_priors[question.against]}

    def _class_section(self, classes: list[Any]) -> Section:
        counts = [int(weight) if weight.is_integer() else weight for weight in self.class_weights.tolist()]
        return Section("", ["class", "weight", "prior"], list(zip(classes, counts, self.priors.tolist(), strict=True)))

    def _check_priors(self, n_classes: int) -> None:
        expect_array(self.priors, (n_classes,), "list of priors")
        expect(n_classes > 1 and (self.priors >= 0).all() and abs(self.priors.sum() - 1) < 1e-9, "list of priors")
        expect(self.rule in RULES, "rule")
