"""The columns that a batch job writes for each row: its predictions with any reasons, or its nearest training rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol, cast

import numpy as np
import polars as pl

from fastclf.batch.reasons import reason_columns
from fastclf.core.arrays import Floats, Integers
from fastclf.data.spelling import Lookup
from fastclf.data.table import Table
from fastclf.io.output import Format
from fastclf.kernels.largest import largest_columns
from fastclf.models.base import Fitted
from fastclf.models.explaining import question_for


class Results(Protocol):
    """What to compute for each row. It is a dataclass of plain values, so that a job's receipts can record it."""

    def names(self, fitted: Fitted) -> list[str]:
        """Return the names of the output columns."""

    def columns(self, fitted: Fitted, table: Table, offsets: Floats | None, format: Format) -> Sequence[Any]:
        """Return the output columns for some encoded rows, each as an array or a Polars series."""


@dataclass(frozen=True)
class Predictions:
    """The predicted class and each class's probability or, from a regression, the predicted mean."""

    top: int | None = None
    """If given, only so many of the most probable classes are written, each with its probability."""
    n_reasons: int = 0
    """How many reasons to write for each row. KNN gives so many neighbours instead."""

    def names(self, fitted: Fitted) -> list[str]:
        if self.top is None:
            names = [f"p_{label}" for label in _labels(fitted, as_spelled=True).cast(pl.String)]
        else:
            names = [f"{field}_{rank}" for rank in range(1, self.top + 1) for field in ("class", "probability")]
        if fitted.model.has_contributions:
            names += [f"reason_{rank}{suffix}" for rank in range(1, self.n_reasons + 1) for suffix in ("", "_value")]
        else:
            names += Neighbours(self.n_reasons).names(fitted)
        return ["prediction", *names]

    def columns(self, fitted: Fitted, table: Table, offsets: Floats | None, format: Format) -> Sequence[Any]:
        outputs = fitted.outputs(table, offsets)
        predicted = fitted.decision.decide(outputs) if len(fitted.classes) else None
        columns: list[Any] = [outputs if predicted is None else labels_at(fitted, predicted, format)]
        if self.top is not None:
            for classes in largest_columns(outputs, self.top):
                columns += [labels_at(fitted, classes, format), outputs[np.arange(len(outputs)), classes]]
        elif predicted is not None:
            columns += [*outputs.T]
        if self.n_reasons and fitted.model.has_contributions:
            question = question_for(fitted, table, offsets, outputs, predicted)
            columns += reason_columns(fitted, question, outputs, self.n_reasons)
        elif self.n_reasons:
            columns += Neighbours(self.n_reasons).columns(fitted, table, offsets, format)
        return columns


@dataclass(frozen=True)
class Neighbours:
    """The K nearest training rows: the number of each, counted from 1, its distance, and its label if it has one."""

    k: int

    def names(self, fitted: Fitted) -> list[str]:
        fields = ("neighbor", "distance", "label") if len(fitted.classes) else ("neighbor", "distance")
        return [f"{field}_{rank}" for rank in range(1, self.k + 1) for field in fields]

    def columns(self, fitted: Fitted, table: Table, offsets: Floats | None, format: Format) -> Sequence[Any]:
        from fastclf.models.knn.model import KnnModel  # only now, so that other models do not wait for its kernels

        model = cast(KnnModel, fitted.model)
        distances, neighbours = model.nearest(table, self.k)
        columns: list[Any] = []
        for rank_distances, rank_rows in zip(distances.T, neighbours.T, strict=True):
            columns += [model.users_rows(rank_rows) + 1, rank_distances]
            if len(fitted.classes):
                columns.append(labels_at(fitted, model.labels[rank_rows], format))
        return columns


def labels_at(fitted: Fitted, class_indices: Integers, format: Format) -> pl.Series:
    """Return the labels of these classes, in the form that suits the output format."""
    classes = _labels(fitted, as_spelled=format.name in ("csv", "tsv"))
    return classes.gather(pl.Series(class_indices.astype(np.uint32)))


def _labels(fitted: Fitted, as_spelled: bool) -> pl.Series:
    """Return the class labels in their own type or, if `as_spelled`, as the training file spelled them."""
    labels = fitted.classes.tolist()
    target = fitted.role("y")
    if as_spelled and target and target.levels:
        lookup = Lookup(target.levels)
        labels = [str(label) if (j := lookup.find(label)) is None else target.levels[j] for label in labels]
    classes = pl.Series(labels, strict=False)
    return classes.cast(pl.Enum(classes)) if classes.dtype == pl.String else classes
