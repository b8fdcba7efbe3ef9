"""Held-out probabilities under many settings of one estimator, sharing what work its family allows."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from sklearn.base import clone

from fastclf.core.arrays import Floats, Integers
from fastclf.core.parameters import count, positive
from fastclf.data.table import Table
from fastclf.errors import ParameterError
from fastclf.estimators.knn import KNeighborsClassifier
from fastclf.estimators.logistic import LogisticRegression
from fastclf.estimators.tree import DecisionTreeClassifier
from fastclf.kernels.threads import limit_threads
from fastclf.models.knn.votes import VoteCounter
from fastclf.selection.folds import Fold

Settings = Mapping[str, Any]


class Sweep:
    """One fold, and settings that differ only in the `shared` parameters. This one refits for each."""

    shared: ClassVar[tuple[str, ...]] = ()

    def __init__(self, estimator: Any, candidates: Sequence[Settings], fold: Fold) -> None:
        own = {name: value for name, value in candidates[0].items() if name not in self.shared}
        self.estimator, self.candidates, self.fold = clone(estimator).set_params(**own), candidates, fold

    def probabilities(self, settings: Settings) -> Floats:
        """With a column for each of the fold's classes, even one that its training rows lack."""
        model, found = self.fit_and_score(settings)
        if len(model.classes_) == len(self.fold.classes):
            return found
        probabilities = np.zeros((len(found), len(self.fold.classes)))
        probabilities[:, self.fold.classes.searchsorted(model.classes_)] = found
        return probabilities

    def fit_and_score(self, settings: Settings) -> tuple[Any, Floats]:
        model = self.fold.train.fit(self.estimator.set_params(**settings))
        with self.fold.test.reporting_rows():
            return model, model.predict_proba(self.fold.test.rows_for(model))

    def _value(self, settings: Settings, name: str) -> Any:
        return settings.get(name, getattr(self.estimator, name))


class WarmStarts(Sweep):
    """Each fit starts from the one before, and ends at the same optimum as a fresh one."""

    shared = "C", "l1_ratio"

    def fit_and_score(self, settings: Settings) -> tuple[Any, Floats]:
        return super().fit_and_score({**settings, "warm_start": True})


class OneSearch(Sweep):
    """The K nearest are the first K of a longer list."""

    shared = "n_neighbors", "weights"

    def __init__(self, estimator: Any, candidates: Sequence[Settings], fold: Fold) -> None:
        super().__init__(estimator, candidates, fold)
        self._ballots: dict[str, VoteCounter] = {}

    @cached_property
    def _found(self) -> tuple[Any, Floats, Integers]:
        model, ks = self.fold.train.fit(clone(self.estimator).set_params(n_neighbors=1, weights="uniform")), [1]
        for settings in self.candidates:
            with suppress(ParameterError):  # it fails in its own turn
                ks.append(count("n_neighbors", self._value(settings, "n_neighbors")))
        with limit_threads(model.n_jobs), self.fold.test.reporting_rows():
            longest = max(k for k in ks if k <= len(model.fitted_.model.labels))
            return model, *model.fitted_.model.nearest(model.fitted_.encode(self.fold.test.rows_for(model)), longest)

    def fit_and_score(self, settings: Settings) -> tuple[Any, Floats]:
        (model, distances, rows), rule = self._found, self._value(settings, "weights")
        k = count("n_neighbors", self._value(settings, "n_neighbors"))
        if k > rows.shape[1] or rule not in ("uniform", "distance"):
            return Sweep(self.estimator, [settings], self.fold).fit_and_score(settings)
        if rule not in self._ballots:
            self._ballots[rule] = model.fitted_.model.ballot(distances, rows, rule)
        return model, self._ballots[rule].shares(k)


class OneTree(Sweep):
    """Every pruned tree is a part of the full one."""

    shared = ("ccp_alpha",)

    @cached_property
    def _grown(self) -> tuple[Any, Table, Floats]:
        model = self.fold.train.fit(clone(self.estimator).set_params(ccp_alpha=0.0))
        with self.fold.test.reporting_rows():
            return model, model.fitted_.encode(self.fold.test.rows_for(model)), model.fitted_.model.weakest_links()

    def fit_and_score(self, settings: Settings) -> tuple[Any, Floats]:
        model, table, links = self._grown
        alpha = positive("ccp_alpha", self._value(settings, "ccp_alpha"), or_zero=True)
        return model, model.fitted_.model.pruned(alpha, links).probabilities(table)


def sweep_for(estimator: Any) -> type[Sweep]:
    sweeps = {LogisticRegression: WarmStarts, KNeighborsClassifier: OneSearch, DecisionTreeClassifier: OneTree}
    return sweeps.get(type(estimator), Sweep)
