"""Train a detector: cut its patches from scenes, mine hard negatives, and choose its threshold."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
from sklearn.base import clone

from fastclf.applications.detector.boxes import Box, bounds_of, intersection_over_union, suppress
from fastclf.applications.detector.images import cropped
from fastclf.applications.detector.model import Detector, Screen, Window
from fastclf.applications.detector.scan import Scan, best_hits, hits_by_tile
from fastclf.applications.detector.scenes import Scene
from fastclf.core.arrays import Array, Floats, Integers
from fastclf.errors import DataError
from fastclf.estimators.logistic import LogisticRegression
from fastclf.models.base import Fitted

DEFAULT_C = 0.1
"""The regularisation of the default classifier, and of the screen before any other."""

WINDOW_SIDES = 24, 40
"""The range of the geometric mean of a window's sides, when it is chosen from boxes."""

MAX_OBJECT_OVERLAP = 0.25
"""A window counts as background if its IoU with every true box is below this."""

MIN_PATCHES_FROM_BOXES = 2_000
"""Fewer boxes than this are each cut several times, a little shifted and scaled, as a scan will meet them."""

NEGATIVES_PER_ROUND = 2_000, 10_000
"""The least and the most negatives that each round may add. Between these, it is the number of positives."""

MINING_SCANS = (1.0, 1.4), (1.18, 1.4)
"""The first scale and the scale step of each round of hard negative mining. The second looks between the first's."""

MIN_HARD_SCORE = -3.0
HARD_WINDOWS_PER_TILE = 30
"""Neighbouring windows are nearly the same, so one tile may give only so many hard negatives."""

HELD_OUT_EVERY = 4
"""Every fourth scene gives no negatives, so that it can show the rate of false boxes on new pictures."""

PIXELS_PER_FALSE_BOX = 1_000_000

MAX_MISSED_FRACTION = 0.25
"""A threshold above 0 may lose no more of the training objects than this, whatever the false boxes."""

SCREEN_MARGIN = 3.0
"""A screen passes windows down to this far below its score of nearly every training positive, in log-odds."""


def default_classifier() -> LogisticRegression:
    return LogisticRegression(C=DEFAULT_C)


def window_shape(scenes: Sequence[Scene]) -> tuple[int, int]:
    """Return the height and width of a window with the boxes' median shape, and about the size of the smaller ones."""
    widths, heights = np.vstack([scene.boxes[:, 2:] - scene.boxes[:, :2] for scene in scenes]).T
    side = np.clip(np.quantile(np.sqrt(widths * heights), 0.1), *WINDOW_SIDES)
    stretch = math.sqrt(np.median(heights / widths))
    return max(8, round(side * stretch)), max(8, round(side / stretch))


def object_patches(scenes: Sequence[Scene], height: int, width: int) -> Floats:
    """Cut out each box, with its own centre and area and the window's shape."""
    random = np.random.default_rng(0)
    n_copies = min(8, -(-MIN_PATCHES_FROM_BOXES // sum(len(scene.boxes) for scene in scenes)))
    patches = []
    for scene in (scene for scene in scenes if len(scene.boxes)):
        image = scene.greys()
        for box, copy in ((box, copy) for box in scene.boxes for copy in range(n_copies)):
            jitter = random.uniform(-1, 1, 3) if copy else np.zeros(3)
            scale = math.sqrt((box[2:] - box[:2]).prod() / (height * width)) * 1.09 ** jitter[0]
            centre = (box[:2] + box[2:]) / 2 + 1.5 * scale * jitter[1:]
            half = scale * np.array([width, height]) / 2
            patches.append(cropped(image, [*(centre - half), *(centre + half)], height, width))
    return np.array(patches)


def _is_background(scene: Scene, bounds: Floats) -> Array:
    return intersection_over_union(bounds, scene.boxes).max(axis=1, initial=0) < MAX_OBJECT_OVERLAP


def random_patches(scenes: Sequence[Scene], height: int, width: int, count: int) -> Floats:
    """Return about `count` windows of background, at random places and at up to four times the window's size."""
    random = np.random.default_rng(0)
    n_each = -(-count // len(scenes))
    patches = []
    for scene in scenes:
        image = scene.greys()
        if (largest := min(image.shape[0] / height, image.shape[1] / width, 4)) < 1:
            continue
        sizes = largest ** random.random((n_each, 1)) * [width, height]
        corners = random.random((n_each, 2)) * (image.shape[::-1] - sizes)
        bounds = np.hstack([corners, corners + sizes])
        patches += [cropped(image, each, height, width) for each in bounds[_is_background(scene, bounds)]]
    if not patches:
        raise DataError(
            f"No window of {width} × {height} pixels fits in the pictures beside their objects. Add backgrounds."
        )
    return np.array(patches)


def hardest_windows(fitted: Fitted, scenes: Sequence[Scene], scan: Scan, max_windows: int) -> Floats:
    """Mine hard negatives: return the features of the highest-scoring windows of background."""
    scores = [np.empty(0)]
    rows = [np.empty((0, fitted.schema.width), np.float32)]

    def keep_the_hardest() -> None:
        all_scores = np.concatenate(scores)
        best = np.argsort(-all_scores, kind="stable")[:max_windows]
        scores[:], rows[:] = [all_scores[best]], [np.concatenate(rows)[best]]

    n_held = 0
    for scene in scenes:
        for boxes, features, _ in hits_by_tile(fitted, scene.greys(), scan, HARD_WINDOWS_PER_TILE):
            is_background = _is_background(scene, bounds_of(boxes))
            scores.append(boxes[is_background, -1])
            rows.append(features[is_background])
            n_held += len(scores[-1])
            if n_held > 2 * max_windows:
                keep_the_hardest()
                n_held = max_windows
    keep_the_hardest()
    return rows[0]


def threshold_of_rare_false_boxes(fitted: Fitted, scenes: Sequence[Scene]) -> float:
    """Return the least score, from 0 up, at which the scenes have at most one false box in PIXELS_PER_FALSE_BOX."""
    scan = Scan(min_score=0.0).checked()
    scores = []
    n_pixels = 0
    for scene in scenes:
        image = scene.greys()
        n_pixels += image.size
        hits, _ = best_hits(fitted, image, scan)
        boxes = np.reshape(suppress(hits, scan.overlap, max_boxes=1000), (-1, len(Box._fields)))
        scores += boxes[_is_background(scene, bounds_of(boxes)), -1].tolist()
    too_many = sorted(scores, reverse=True)[round(n_pixels / PIXELS_PER_FALSE_BOX) :]
    return float(np.nextafter(too_many[0], np.inf)) if too_many else 0.0


@dataclass(frozen=True)
class Trainer:
    """Fits a classifier, and any screen before it, to the features of patches and of mined windows."""

    window: Window
    classifier: Any
    classes: Array
    positive: int
    progress: Callable[[str, float | None], None]

    @property
    def _is_linear(self) -> bool:
        return (
            isinstance(self.classifier, LogisticRegression)
            and len(self.classes) == 2
            and not (self.classifier.basis or self.classifier.interactions or self.classifier.categorical_features)
        )

    def _with_classifier(self, classifier: Any, X: Floats, y: Integers, positive: int, screen: Screen | None) -> Fitted:
        fitted = classifier.fit(X, y).fitted_
        if self.window.has_grid and screen is None:  # the classifier is linear, and is its own screen
            sign = (1 if positive else -1) / classifier.temperature
            screen = Screen(sign * classifier.coef_[0], sign * float(classifier.intercept_[0]), threshold=None)
        return replace(fitted, model=Detector(self.window, fitted.model, positive, screen))

    def _first_stage(self, X: Floats, y: Integers) -> Fitted:
        """Fit the model that scans every window: the classifier itself, unless it can have a screen before it."""
        if self._is_linear or not self.window.has_grid:
            return self._with_classifier(clone(self.classifier), X, self.classes[y], self.positive, screen=None)
        return self._with_classifier(default_classifier(), X, y == self.positive, positive=1, screen=None)

    def train(self, X: Floats, y: Integers, scenes: Sequence[Scene]) -> Fitted:
        """Return the fitted detector, given patches' features and class indices, and scenes to take negatives from."""
        window = self.window
        positives = X[y == self.positive]
        n_per_round = int(np.clip(len(positives), *NEGATIVES_PER_ROUND))
        is_negative_class = np.arange(len(self.classes)) != self.positive
        background_class = int(np.argmax(np.where(is_negative_class, np.bincount(y, minlength=len(self.classes)), -1)))
        held_out = scenes[HELD_OUT_EVERY - 1 :: HELD_OUT_EVERY]
        mined = [scene for i, scene in enumerate(scenes, 1) if i % HELD_OUT_EVERY]

        def with_negatives(features: Floats) -> tuple[Floats, Integers]:
            return np.vstack([X, features]), np.r_[y, np.full(len(features), background_class)]

        if len(positives) == len(X):
            X, y = with_negatives(
                window.describe_patches(random_patches(mined, window.height, window.width, n_per_round))
            )
        fitted = self._first_stage(X, y)
        for i, (first_scale, scale_step) in enumerate(MINING_SCANS if mined else (), 1):
            self.progress(f"mining hard negatives, round {i}", i / (len(MINING_SCANS) + 2))
            scan = Scan(min_size=first_scale * window.width, scale_step=scale_step, min_score=MIN_HARD_SCORE).checked()
            X, y = with_negatives(hardest_windows(fitted, mined, scan, n_per_round))
            fitted = self._first_stage(X, y)
        first_stage = cast(Detector, fitted.model)
        if first_stage.screen is not None and not self._is_linear:
            least = min(0.0, float(np.quantile(first_stage.log_odds(fitted.encode(positives)), 0.005)))
            screen = first_stage.screen._replace(threshold=least - SCREEN_MARGIN)
            fitted = self._with_classifier(clone(self.classifier), X, self.classes[y], self.positive, screen)
        self.progress("choosing the threshold", 1 - 1 / (len(MINING_SCANS) + 2))
        threshold = self._threshold(fitted, X, y, held_out or mined)
        return replace(fitted, model=replace(cast(Detector, fitted.model), threshold=threshold))

    def _threshold(self, fitted: Fitted, X: Floats, y: Integers, scenes: Sequence[Scene]) -> float:
        """Return the default least score of a box. Without scenes, it is just above that of every negative patch."""
        scores = cast(Detector, fitted.model).log_odds(fitted.encode(X))
        if scenes:
            threshold = threshold_of_rare_false_boxes(fitted, scenes)
        else:
            threshold = float(np.nextafter(scores[y != self.positive].max(), np.inf))
        highest = float(np.quantile(scores[y == self.positive], MAX_MISSED_FRACTION, method="lower"))
        return max(0.0, min(threshold, highest))
