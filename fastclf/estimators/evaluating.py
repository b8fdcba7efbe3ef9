"""A classifier's methods that score it on labelled rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastclf.core.arrays import Rows
from fastclf.core.parameters import boolean, count
from fastclf.data.labels import row_offsets, row_weights
from fastclf.data.scan import is_file_source
from fastclf.estimators.base import Estimator, seed_of
from fastclf.estimators.out_of_core import computed
from fastclf.kernels.threads import limit_threads
from fastclf.metrics.evaluation import Evaluation
from fastclf.metrics.importance import Importance
from fastclf.metrics.names import ScoreName
from fastclf.metrics.scorecard import Scorecard
from fastclf.models import importance as importances
from fastclf.models.importance import DEFAULT_MAX_ROWS, DEFAULT_REPEATS, RowSample
from fastclf.models.sources import Batch


class EvaluationMethods(Estimator):
    def _scorecard(
        self, X: Rows, y: Any, sample_weight: Any, offset: Any, positive: Any, sample: RowSample | None = None
    ) -> Scorecard:
        """Score labelled rows, and offer them to any `sample`."""
        arguments = {"y": y, "sample_weight": sample_weight, "offset": offset}
        self._check_offset(offset)
        if is_file_source(X) and isinstance(y, str):
            from fastclf.batch.column_roles import ColumnRequest
            from fastclf.batch.scoring import scorecard as scorecard_of_files
            from fastclf.io.tables import Files

            return scorecard_of_files(
                self._fitted, Files.of(X), ColumnRequest.of(arguments).named, positive, sample=sample
            )
        table, values = self._encode_with(computed(X), {name: computed(given) for name, given in arguments.items()})
        scorecard = self._fitted.scorecard(positive)
        offsets = row_offsets(values["offset"], len(table))
        weights = row_weights(values["sample_weight"], len(table))
        truth = scorecard.add(values["y"], self._fitted.outputs(table, offsets), weights)
        if sample is not None:
            sample.add(Batch(table, truth, weights, offsets, source_rows=np.arange(len(table))))
        return scorecard

    def evaluate(
        self,
        X: Rows,
        y: Any,
        sample_weight: Any = None,
        *,
        positive: Any = None,
        offset: Any = None,
        importance: bool = False,
    ) -> Evaluation:
        """Compute every metric of `fastclf.metrics.evaluate` on labelled rows, using this model's decision rule.

        Parameters
        ----------
        X : array or table
            The rows to evaluate on.
        y : array, series or column name
            Their true labels.
        sample_weight : array or column name, optional
            A weight for each row.
        positive : label, optional
            The positive class. The default is the class that was named before, or else the second of two classes.
        offset : array or column name, optional
            For a linear model, a known term to add to each row's score.
        importance : bool, default=False
            Whether to add the `permutation_importance`, which the report then plots.

        Examples
        --------
        >>> from fastclf import KNeighborsClassifier
        >>> KNeighborsClassifier(1).fit([[1], [9]], ["a", "b"]).evaluate([[2], [4], [7]], ["a", "b", "b"]).sensitivity
        0.5
        """
        sample = self._importance_sample(DEFAULT_MAX_ROWS, seed=0) if boolean("importance", importance) else None
        with limit_threads(self.n_jobs):
            scores = self._scorecard(X, y, sample_weight, offset, positive, sample)
            result = scores.result()
            return result if sample is None else replace(result, importance=self._importance(X, scores, sample.rows()))

    def permutation_importance(
        self,
        X: Rows,
        y: Any,
        sample_weight: Any = None,
        *,
        score: str | None = None,
        n_repeats: int = DEFAULT_REPEATS,
        max_rows: int = DEFAULT_MAX_ROWS,
        random_state: Any = None,
        positive: Any = None,
        offset: Any = None,
    ) -> Importance:
        """Measure how much worse a metric gets when each input column is shuffled.

        A categorical, text or vector column counts as one column. Use rows that the model was not trained on.

        Parameters
        ----------
        X, y, sample_weight, positive, offset
            As in `evaluate`.
        score : str, optional
            Any name that `Evaluation.score` takes. By default "accuracy", or "loss" if the model has costs.
        n_repeats : int, default=5
            How many times each column is shuffled.
        max_rows : int, default=100_000
            A larger table is sampled down to this many rows. A file is never held in memory.
        random_state : int, optional
            The seed for the sample and the shuffles. By default it is fixed.

        Examples
        --------
        >>> from fastclf import DecisionTreeClassifier
        >>> X, y = {"size": [1, 2, 8, 9] * 50, "noise": [0, 1, 0, 1] * 50}, ["small", "small", "large", "large"] * 50
        >>> DecisionTreeClassifier().fit(X, y).permutation_importance(X, y).importances_mean.round(1)
        array([0.5, 0. ])
        """
        if score is not None:
            ScoreName.parse(score)  # to report a mistake before any work
        seed = seed_of(random_state)
        n_repeats = count("n_repeats", n_repeats)
        sample = self._importance_sample(count("max_rows", max_rows), seed)
        with limit_threads(self.n_jobs):
            scores = self._scorecard(X, y, sample_weight, offset, positive, sample)
            scores.check_labels()
            return self._importance(X, scores, sample.rows(), score=score, n_repeats=n_repeats, seed=seed)

    def _importance_sample(self, max_rows: int, seed: int) -> RowSample:
        importances.refuse_many_columns(self.n_features_in_)
        return RowSample(max_rows, seed)

    def _importance(self, X: Rows, scores: Scorecard, rows: Batch, **options: Any) -> Importance:
        own_columns = self._own_columns(X, rows.source_rows)
        return importances.permutation_importance(self._fitted, scores, rows, own_columns=own_columns, **options)
