"""A fitted detector: the features of a window, and the classifier of those features."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastclf.applications.detector.grid import Grid
from fastclf.core.arrays import Array, Floats, Integers
from fastclf.core.limits import MAX_COLUMNS
from fastclf.core.pickling import PicklesFieldsOnly
from fastclf.data.schema import Schema
from fastclf.data.table import Table
from fastclf.display.summary import Summary
from fastclf.errors import DataError, ParameterError, quote
from fastclf.kernels.hog import Layout, hog
from fastclf.kernels.hog_grid import padded_weights
from fastclf.kernels.threads import map_blocks
from fastclf.models.base import Model, expect, expect_array


@dataclass(frozen=True, eq=False)
class Window(PicklesFieldsOnly):
    """The size of the sliding window in pixels, and how to compute its features.

    By default those are histograms of oriented gradients (HOG).
    """

    height: int
    width: int
    orientations: int
    """The number of bins in half a turn of a HOG histogram."""
    cell: int
    """The side of a HOG cell, in pixels."""
    block: int
    """The side of a HOG block, in cells."""
    function: Callable[[Floats], Any] | None
    """The user's function from a patch to its features, or None for HOG."""
    has_grid: bool = False
    """Whether the HOG is that of `kernels.hog_grid`, and not the first release's."""

    @cached_property
    def layout(self) -> Grid | Layout:
        layout = (Grid if self.has_grid else Layout).of(
            self.height, self.width, self.orientations, self.cell, self.block
        )
        if isinstance(layout, Grid):
            has_room = min(layout.n_rows, layout.n_columns) > 0
        else:
            has_room = (
                min(len(layout.tops), len(layout.lefts)) >= self.block and min(self.height, self.width) >= self.cell + 2
            )
        if not has_room:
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
            layout = self.layout
            return layout.describe(greys, tops, lefts) if isinstance(layout, Grid) else hog(greys, tops, lefts, layout)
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


class Screen(NamedTuple):
    """A linear model that scores every window of a picture at once. Only those that it passes reach the classifier."""

    weights: Floats
    intercept: float
    threshold: float | None
    """The least score that passes. None means that the classifier is this same model, so no box can be lost."""

    def least_product(self, min_score: float) -> float:
        """Return the least dot product with the weights that a window needs, allowing for its rounding in float32."""
        least_score = min_score if self.threshold is None or min_score == -np.inf else self.threshold
        rounding = (
            len(self.weights) * float(np.finfo(np.float32).eps) * np.abs(self.weights).sum()
        )  # features are at most 1
        return least_score - self.intercept - rounding


@dataclass(frozen=True, eq=False)
class Detector(Model):
    """A window and a classifier of its features. The model's schema describes those features, not the pixels."""

    applies_to = "images"

    window: Window
    classifier: Model
    positive: int
    """The index of the class to look for."""
    screen: Screen | None = None
    threshold: float = 0.0
    """The least score of a box, unless a scan names another."""

    @cached_property
    def screen_weights(self) -> Floats:
        """The screen's weights, laid out for the kernel."""
        assert self.screen is not None
        assert isinstance(self.window.layout, Grid)
        return padded_weights(self.screen.weights.reshape(self.window.layout.n_rows, -1))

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
        facts["threshold"] = self.threshold
        return Summary(f"Detector of {quote(classes.tolist()[self.positive])}", facts=facts)

    def check(self, schema: Schema, n_classes: int) -> None:
        window = self.window
        sizes = window.height, window.width, window.orientations, window.cell, window.block
        expect(window.function is None and all(type(size) is int and 0 < size < 1 << 16 for size in sizes), "window")
        expect(window.layout.n_features == schema.width == len(schema.numbers), "window")
        expect(type(self.positive) is int and self.positive in range(n_classes) and n_classes > 1, "positive class")
        expect(self.classifier.applies_to == "tables", "classifier")
        self.classifier.check(schema, n_classes)
        expect(isinstance(self.threshold, float) and not np.isnan(self.threshold), "threshold")
        if self.screen is not None:
            expect_array(self.screen.weights, (schema.width,), "screen")
            numbers = [*self.screen.weights, self.screen.intercept, self.screen.threshold or 0]
            expect(window.has_grid and (np.abs(numbers) < 1e30).all(), "screen")
