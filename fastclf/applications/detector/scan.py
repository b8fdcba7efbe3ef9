"""Slide a detector's window over a picture, at every scale and angle.

The windows are scored one *tile*, a square grid of neighbouring windows, at a time. A window whose score reaches the
threshold is a *hit*.
"""

import math
import warnings
from collections.abc import Iterator
from numbers import Real
from typing import Any, NamedTuple, cast

import numpy as np

from fastclf.applications.detector.boxes import Box, best_first, suppress
from fastclf.applications.detector.images import View, size_text
from fastclf.applications.detector.model import Detector, Window
from fastclf.core.arrays import Floats, Integers
from fastclf.core.limits import MAX_PIXELS
from fastclf.core.parameters import count, fraction, positive
from fastclf.errors import DataWarning, ParameterError, quote
from fastclf.kernels.threads import stream_map
from fastclf.models.base import Fitted

TILE_CELLS = 1 << 20
"""The most feature values in one tile, over all its windows. They take 4 MB."""

MAX_TILE_WIDTH = 512
"""The most pixels between the first and the last window along a side of a tile."""

MAX_HITS = 500_000
"""The most hits that go into non-maximum suppression. Beyond that, those with the lowest scores are dropped."""

MIN_SCALE_STEP = 1.01


class Scan(NamedTuple):
    """The arguments of `SlidingWindowDetector.detect`."""

    angles: Any = 0
    min_size: float | None = None
    max_size: float | None = None
    scale_step: float = 1.2
    step: int = 2
    min_score: float = 0.0
    overlap: float = 0.3
    max_boxes: int | None = None

    def checked(self) -> "Scan":
        """Validate the arguments, and return them with `angles` as a list of distinct floats."""
        angles = list(self.angles) if np.iterable(self.angles) and not isinstance(self.angles, str) else [self.angles]
        if not angles or not all(isinstance(angle, Real) and math.isfinite(angle) for angle in angles):
            raise ParameterError(f"angles must be one or more numbers of degrees, not {quote(self.angles)}.")
        if positive("scale_step", self.scale_step) < MIN_SCALE_STEP:
            raise ParameterError(f"scale_step must be {MIN_SCALE_STEP} or more, not {self.scale_step}.")
        if not isinstance(self.min_score, Real) or math.isnan(self.min_score):
            raise ParameterError(f"min_score must be a number of log-odds, not {quote(self.min_score)}.")
        smallest = 0 if self.min_size is None else positive("min_size", self.min_size)
        if self.max_size is not None and positive("max_size", self.max_size, or_infinite=True) < smallest:
            raise ParameterError("max_size must not be below min_size.")
        return self._replace(
            angles=list(dict.fromkeys(map(float, angles))),
            step=count("step", self.step),
            overlap=fraction("overlap", self.overlap),
            max_boxes=None if self.max_boxes is None else count("max_boxes", self.max_boxes),
        )

    def scales(self, window: Window, shape: tuple[int, ...]) -> list[float]:
        """Return the factors by which to shrink a picture of this shape: each object width over the window's width."""
        first = (self.min_size or min(window.width, self.max_size or math.inf)) / window.width
        if math.prod(shape) > MAX_PIXELS * first**2:
            raise ParameterError(f"The scan would start from over {MAX_PIXELS:,} pixels, the limit. Raise min_size.")
        largest_that_fits = min(shape[0] / window.height, shape[1] / window.width)
        if any(self.angles):  # a rotated window may fit where an upright one does not
            largest_that_fits = max(largest_that_fits, min(shape) / min(window.height, window.width))
        last = min(largest_that_fits, (self.max_size or math.inf) / window.width)
        n_scales = math.floor(math.log(last / first, self.scale_step) + 1e-9) + 1
        return [first * self.scale_step**i for i in range(n_scales)]


class Hits(NamedTuple):
    boxes: Floats
    """A row for each hit, with the fields of a `Box`."""
    features: Floats
    """A row of features for each hit."""


def hits_by_tile(fitted: Fitted, image: Floats, scan: Scan) -> Iterator[Hits]:
    """Return an iterator over the hits of each tile, in an order that does not depend on the threads."""
    model = cast(Detector, fitted.model)
    height, width = model.window.height, model.window.width
    side = max(1, min(math.isqrt(TILE_CELLS // fitted.schema.width), MAX_TILE_WIDTH // scan.step))

    def score(work: tuple[View, tuple[Integers, Integers]]) -> Hits | None:
        view, tile = work
        if (windows := view.windows(*tile, height, width)) is None:
            return None
        features = model.window.describe(windows.greys, windows.tops, windows.lefts)
        scores = model.log_odds(fitted.encode(features))
        kept = np.flatnonzero(scores >= scan.min_score)
        shapes = np.tile([width * view.scale, height * view.scale, view.angle], (len(kept), 1))
        return Hits(np.column_stack([windows.centres[kept], shapes, scores[kept]]), features[kept])

    views = View.each(image, scan.scales(model.window, image.shape), scan.angles)
    tiles = ((view, tile) for view in views for tile in view.tiles(height, width, scan.step, side))
    apply: Any = stream_map if model.window.function is None else map  # a user's function may not be thread-safe
    return filter(None, apply(score, tiles))


def detect(fitted: Fitted, image: Floats, scan: Scan, name: str = "a picture") -> list[Box]:
    """Scan a greyscale picture, and return its boxes, best first. `name` is what a warning calls the picture."""
    parts: list[Floats] = []
    n_held = 0
    n_hits = 0
    for boxes, _ in hits_by_tile(fitted, image, scan):
        parts.append(boxes)
        n_held += len(boxes)
        n_hits += len(boxes)
        if n_held > 2 * MAX_HITS:
            parts = [best_first(np.concatenate(parts))[:MAX_HITS]]
            n_held = MAX_HITS
    if not parts:
        message = f"No window fits in {name} of {size_text(image.shape)}. Lower min_size, or enlarge the picture."
        warnings.warn(message, DataWarning, stacklevel=3)
        return []
    hits = best_first(np.concatenate(parts))[:MAX_HITS]
    found = suppress(hits, scan.overlap, scan.max_boxes)
    if n_hits > MAX_HITS and len(found) != scan.max_boxes:
        message = f"Over {MAX_HITS:,} windows reach min_score, so the boxes below {hits[-1, -1]:.2f} are left out."
        warnings.warn(message, DataWarning, stacklevel=3)
    return found


def hardest_windows(fitted: Fitted, images: Iterator[Floats], max_windows: int) -> Floats:
    """Mine hard negatives: return the features of the highest-scoring hits in pictures that lack the object."""
    scores = np.empty(0)
    rows = np.empty((0, fitted.schema.width), np.float32)
    for image in images:
        for boxes, features in hits_by_tile(fitted, image, Scan().checked()):
            is_hard = boxes[:, -1] > (scores[-1] if len(scores) == max_windows else -np.inf)
            if is_hard.any():
                scores = np.r_[scores, boxes[is_hard, -1]]
                rows = np.vstack([rows, features[is_hard]])
                best = np.argsort(-scores, kind="stable")[:max_windows]
                scores, rows = scores[best], rows[best]
    return rows
