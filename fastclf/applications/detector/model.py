"""A fitted detector: how a window is described, and the classifier of that description."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fastclf.core.arrays import Array, Floats, Integers
from fastclf.core.limits import MAX_COLUMNS
from fastclf.core.pickling import PicklesFieldsOnly
from fastclf.data.schema import Schema
from fastclf.data.table import Table
from fastclf.display.summary import Summary
from fastclf.errors import DataError, ParameterError, quote
from fastclf.kernels.hog import Layout, hog
from fastclf.kernels.threads import map_blocks
from fastclf.models.base import Model, expect


@dataclass(frozen=True, eq=False)
class Window(PicklesFieldsOnly):
    height: int
    width: int
    orientations: int
    cell: int
    block: int
    function: Callable[[Floats], Any] | None
    """Of one patch, in place of HOG."""

    @cached_property
    def layout(self) -> Layout:
        layout = Layout.of(self.height, self.width, self.orientations, self.cell, self.block)
        if min(len(layout.tops), len(layout.lefts)) < self.block or min(self.height, self.width) < self.cell + 2:
            raise ParameterError(
                f"A patch of {self.width} × {self.height} pixels has no room for a block of "
                f"{self.block} × {self.block} cells of {self.cell} pixels. Use larger patches, or a smaller cell_size."
            )
        if layout.n_features > MAX_COLUMNS:
            raise ParameterError(
                f"A patch would have {layout.n_features:,} features; the limit is {MAX_COLUMNS:,}. "
                "Use smaller patches, or a larger cell_size."
            )
        return layout

    def describe(self, greys: Floats, tops: Integers, lefts: Integers) -> Floats:
        """A row of features for each window with such a corner."""
        if self.function is None:
            return hog(greys, tops, lefts, self.layout)
        corners = zip(tops.tolist(), lefts.tolist(), strict=True)
        rows = [np.ravel(self.function(greys[y : y + self.height, x : x + self.width].copy())) for y, x in corners]
        if len(set(map(len, rows))) > 1 or rows[0].dtype.kind not in "biuf":
            raise DataError("features must give numbers, and as many for one patch as for another.")
        return np.array(rows, np.float32 if rows[0].dtype == np.float32 else np.float64)

    def describe_patches(self, patches: Floats) -> Floats:
        if patches.shape[1:] != (self.height, self.width):
            given = " × ".join(map(str, patches.shape[:0:-1]))
            raise DataError(f"The patches are {given} pixels, but those of training were {self.width} × {self.height}.")

        def stacked(rows: slice) -> Floats:
            tops = np.arange(len(patches[rows])) * self.height
            return self.describe(patches[rows].reshape(-1, self.width), tops, 0 * tops)

        if self.function is not None:
            return stacked(slice(None))
        return np.concatenate(map_blocks(stacked, len(patches), self.height * self.width * self.orientations))


@dataclass(frozen=True, eq=False)
class Detector(Model):
    """Its schema is that of the features."""

    applies_to = "images"

    window: Window
    classifier: Model
    positive: int
    """The class that is looked for."""

    def admit(self, table: Table, schema: Schema, unseen: Counter[str]) -> Table:
        return self.classifier.admit(table, schema, unseen)

    def probabilities(self, table: Table) -> Floats:
        return self.classifier.probabilities(table)

    def log_odds(self, table: Table) -> Floats:
        """Of the positive class against the rest. The probabilities themselves would tie at 1."""
        logs = np.maximum(self.classifier.log_probabilities(table), -1e300)
        others = np.delete(logs, self.positive, axis=1)
        return logs[:, self.positive] - (others[:, 0] if others.shape[1] == 1 else np.logaddexp.reduce(others, axis=1))

    def summary(self, schema: Schema, classes: Array) -> Summary:
        window, inner = self.window, self.classifier.summary(schema, classes)
        facts = {"window": f"{window.width} × {window.height}", "features": schema.width, "classifier": inner.title}
        if window.function is None:
            facts |= {"orientations": window.orientations, "cell size": window.cell, "block size": window.block}
        return Summary(f"Detector of {quote(classes.tolist()[self.positive])}", facts=facts)

    def check(self, schema: Schema, n_classes: int) -> None:
        window = self.window
        sizes = window.height, window.width, window.orientations, window.cell, window.block
        expect(window.function is None and all(type(size) is int and 0 < size < 1 << 16 for size in sizes), "window")
        expect(window.layout.n_features == schema.width == len(schema.numbers), "window")
        expect(type(self.positive) is int and self.positive in range(n_classes) and n_classes > 1, "positive class")
        expect(self.classifier.applies_to == "tables", "classifier")
        self.classifier.check(schema, n_classes)
