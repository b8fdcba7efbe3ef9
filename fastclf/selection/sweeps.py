"""Predict a fold's validation rows under many hyperparameter settings, sharing work where the model allows it."""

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
    """Predicts one fold under several settings that differ only in `swept_parameters`.

    This base class refits the estimator for each setting. Its subclasses share work between the settings.
    """

    swept_parameters: ClassVar[tuple[str, ...]] = ()

    def __init__(self, estimator: Any, candidates: Sequence[Settings], fold: Fold) -> None:
        fixed_settings = {name: value for name, value in candidates[0].items() if name not in self.swept_parameters}
        self.estimator = clone(estimator).set_params(**fixed_settings)
        self.candidates = candidates
        self.fold = fold

    def probabilities(self, settings: Settings) -> Floats:
        """Return the validation rows' probabilities, with a column even for a class that the training rows lack."""
        model, predicted = self.fit_and_predict(settings)
        if len(model.classes_) == len(self.fold.classes):
            return predicted
        probabilities = np.zeros((len(predicted), len(self.fold.classes)))
        probabilities[:, self.fold.classes.searchsorted(model.classes_)] = predicted
        return probabilities

    def fit_and_predict(self, settings: Settings) -> tuple[Any, Floats]:
        """Return a model fitted on the training rows, and its probabilities for the validation rows."""
        model = self.fold.train.fit(self.estimator.set_params(**settings))
        with self.fold.test.reporting_rows():
            return model, model.predict_proba(self.fold.test.rows_for(model))

    def _parameter(self, settings: Settings, name: str) -> Any:
        """Return a parameter's value from `settings`, or else from the estimator."""
        return settings.get(name, getattr(self.estimator, name))


class WarmStartSweep(Sweep):
    """Warm-starts each logistic regression from the previous one. It reaches the same optimum as a fresh fit."""

    swept_parameters = "C", "l1_ratio"

    def fit_and_predict(self, settings: Settings) -> tuple[Any, Floats]:
        return super().fit_and_predict({**settings, "warm_start": True})


class NeighbourSweep(Sweep):
    """Searches once for the largest K, since the K nearest neighbours are the first K of any longer list."""

    swept_parameters = "n_neighbors", "weights"

    def __init__(self, estimator: Any, candidates: Sequence[Settings], fold: Fold) -> None:
        super().__init__(estimator, candidates, fold)
        self._vote_counters: dict[str, VoteCounter] = {}

    @cached_property
    def _search(self) -> tuple[Any, Floats, Integers]:
        """The fitted model, and the distances and indices of each validation row's neighbours for the largest K."""
        model = self.fold.train.fit(clone(self.estimator).set_params(n_neighbors=1, weights="uniform"))
        k_values = [1]
        for settings in self.candidates:
            with suppress(ParameterError):  # An invalid value is reported when its own trial runs.
                k_values.append(count("n_neighbors", self._parameter(settings, "n_neighbors")))
        with limit_threads(model.n_jobs), self.fold.test.reporting_rows():
            max_k = max(k for k in k_values if k <= len(model.fitted_.model.labels))
            return model, *model.fitted_.model.nearest(model.fitted_.encode(self.fold.test.rows_for(model)), max_k)

    def fit_and_predict(self, settings: Settings) -> tuple[Any, Floats]:
        model, distances, rows = self._search
        weighting = self._parameter(settings, "weights")
        k = count("n_neighbors", self._parameter(settings, "n_neighbors"))
        if k > rows.shape[1] or weighting not in ("uniform", "distance"):
            return Sweep(self.estimator, [settings], self.fold).fit_and_predict(settings)
        if weighting not in self._vote_counters:
            self._vote_counters[weighting] = model.fitted_.model.count_votes(distances, rows, weighting)
        return model, self._vote_counters[weighting].fractions(k)


class PruningSweep(Sweep):
    """Grows one unpruned tree, since every pruned tree is a subtree of it."""

    swept_parameters = ("ccp_alpha",)

    @cached_property
    def _full_tree(self) -> tuple[Any, Table, Floats]:
        """The unpruned model, the encoded validation rows, and the tree's weakest links for pruning."""
        model = self.fold.train.fit(clone(self.estimator).set_params(ccp_alpha=0.0))
        with self.fold.test.reporting_rows():
            return model, model.fitted_.encode(self.fold.test.rows_for(model)), model.fitted_.model.weakest_links()

    def fit_and_predict(self, settings: Settings) -> tuple[Any, Floats]:
        model, table, links = self._full_tree
        alpha = positive("ccp_alpha", self._parameter(settings, "ccp_alpha"), or_zero=True)
        return model, model.fitted_.model.pruned(alpha, links).probabilities(table)


def sweep_for(estimator: Any) -> type[Sweep]:
    """Return the class of sweep that shares the most work for this estimator."""
    sweeps = {
        LogisticRegression: WarmStartSweep,
        KNeighborsClassifier: NeighbourSweep,
        DecisionTreeClassifier: PruningSweep,
    }
    return sweeps.get(type(estimator), Sweep)
