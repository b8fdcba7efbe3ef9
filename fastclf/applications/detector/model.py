"""A fitted detector: the features of a window, and the classifier of those features."""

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
    """The size of the sliding window in pixels, and how to compute its features.

    By default those are histograms of oriented gradients (HOG).
    """

    height: int
    width: int
    orientations: int
    """The number of bins in a HOG histogram."""
    cell: int
    """The side of a HOG cell, in pixels."""
    block: int
    """The side of a HOG block, in cells."""
    function: Callable[[Floats], Any] | None
    """The user's function from a patch to its features, or None for HOG."""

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
        """Return a row of features for each window of a greyscale image, given the windows' top left corners."""
        if self.function is None:
            return hog(greys, tops, lefts, self.layout)
        corners = zip(tops.tolist(), lefts.tolist(), strict=True)
        rows = [np.ravel(self.function(greys[y : y + self.height, x : x + self.width].copy())) for y, x in corners]
        if len(set(map(len, rows))) > 1 or rows[0].dtype.kind not in "biuf":
            raise DataError("The features function must return numbers, and equally many for every patch.")
        return np.array(rows, np.float32 if rows[0].dtype == np.float32 else np.float64)

    def describe_patches(self, patches: Floats) -> Floats:
        """Return a row of features for each patch of ``patches[patch, row, column]``."""
        if patches.shape[1:] != (self.height, self.width):
            given = " × ".join(map(str, patches.shape[:0:-1]))
            raise DataError(f"The patches are {given} pixels, but those of training were {self.width} × {self.height}.")

        def describe_block(rows: slice) -> Floats:
            # Stack the patches into one tall image, in which each is a window.
            tops = np.arange(len(patches[rows])) * self.height
            return self.describe(patches[rows].reshape(-1, self.width), tops, lefts=np.zeros_like(tops))

        if self.function is not None:
            return describe_block(slice(None))
        return np.concatenate(map_blocks(describe_block, len(patches), self.height * self.width * self.orientations))


@dataclass(frozen=True, eq=False)
class Detector(Model):
    """A window and a classifier of its features. The model's schema describes those features, not the pixels."""

    applies_to = "images"

    window: Window
    classifier: Model
    positive: int
    """The index of the class to look for."""

    def validate_rows(self, table: Table, schema: Schema, unseen: Counter[str]) -> Table:
        return self.classifier.validate_rows(table, schema, unseen)

    def probabilities(self, table: Table) -> Floats:
        return self.classifier.probabilities(table)

    def log_odds(self, table: Table) -> Floats:
        """Return the log-odds of the positive class against the rest. Probabilities would round to 1, and so tie."""
        logs = np.maximum(self.classifier.log_probabilities(table), -1e300)
        others = np.delete(logs, self.positive, axis=1)
        return logs[:, self.positive] - (others[:, 0] if others.shape[1] == 1 else np.logaddexp.reduce(others, axis=1))

    def summary(self, schema: Schema, classes: Array) -> Summary:
        window = self.window
        inner = self.classifier.summary(schema, classes)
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
