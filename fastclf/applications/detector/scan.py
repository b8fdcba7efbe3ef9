"""Slide a detector's window over a picture, at every scale and angle.

The windows are scored one *tile*, a square grid of neighbouring windows, at a time. A window whose score reaches the
threshold is a *hit*.
"""

import math
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, islice, product
from numbers import Real
from typing import Any, NamedTuple, cast

import numpy as np

from fastclf.applications.detector.boxes import Box, suppress
from fastclf.applications.detector.grid import Grid
from fastclf.applications.detector.images import View, size_text
from fastclf.applications.detector.model import Detector, Window
from fastclf.core.arrays import Floats, Integers
from fastclf.core.limits import MAX_PIXELS
from fastclf.core.parameters import count, fraction, positive
from fastclf.errors import DataWarning, ParameterError, quote
from fastclf.kernels.hog_grid import correlate
from fastclf.kernels.threads import blocks, parallel_map, thread_count
from fastclf.models.base import Fitted

TILE_CELLS = 1 << 20
"""The most feature values that are held at once, over several windows. They take 4 MB."""

MAX_TILE_WIDTH = 768
"""The most pixels between the first and the last window along a side of a tile."""

TILES_PER_THREAD = 24
"""How many tiles each thread scans before their hits are passed on."""

MAX_HITS = 500_000
"""The most hits that go into non-maximum suppression. Beyond that, those with the lowest scores are dropped."""

MIN_SCALE_STEP = 1.01

SCALE_STEP = 1.1

SCALE_STEP_WITHOUT_GRID = 1.2
STEP_WITHOUT_GRID = 2
"""The defaults for a user's features and for those of the first release, where each window is far slower."""


class Scan(NamedTuple):
    """The arguments of `SlidingWindowDetector.detect`."""

    angles: Any = 0
    min_size: float | None = None
    max_size: float | None = None
    scale_step: float | None = None
    step: int | None = None
    min_score: float | None = None
    overlap: float = 0.3
    max_boxes: int | None = None

    def checked(self) -> "Scan":
        """Validate the arguments, and return them with `angles` as a list of distinct floats."""
        angles = list(self.angles) if np.iterable(self.angles) and not isinstance(self.angles, str) else [self.angles]
        if not angles or not all(isinstance(angle, Real) and math.isfinite(angle) for angle in angles):
            raise ParameterError(f"angles must be one or more numbers of degrees, not {quote(self.angles)}.")
        if self.scale_step is not None and positive("scale_step", self.scale_step) < MIN_SCALE_STEP:
            raise ParameterError(f"scale_step must be {MIN_SCALE_STEP} or more, not {self.scale_step}.")
        if self.min_score is not None and (not isinstance(self.min_score, Real) or math.isnan(self.min_score)):
            raise ParameterError(f"min_score must be a number of log-odds, not {quote(self.min_score)}.")
        smallest = 0 if self.min_size is None else positive("min_size", self.min_size)
        if self.max_size is not None and positive("max_size", self.max_size, or_infinite=True) < smallest:
            raise ParameterError("max_size must not be below min_size.")
        return self._replace(
            angles=list(dict.fromkeys(map(float, angles))),
            step=None if self.step is None else count("step", self.step),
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
        factor = self.scale_step or (SCALE_STEP if window.has_grid else SCALE_STEP_WITHOUT_GRID)
        n_scales = math.floor(math.log(last / first, factor) + 1e-9) + 1
        return [first * factor**i for i in range(n_scales)]


class Hits(NamedTuple):
    boxes: Floats
    """A row for each hit, with the fields of a `Box`."""
    features: Floats
    """A row of features for each hit, if they were asked for."""
    screen_scores: Floats
    """They decide between hits of equal score, as a tree or KNN gives many."""


class Candidates(NamedTuple):
    """Some windows of a tile that are to be classified."""

    tops: Integers
    lefts: Integers
    describe: Callable[[Integers], Floats]
    """Returns the features of the windows at these indices."""


def _every_window(model: Detector, greys: Floats, tops: Integers, lefts: Integers) -> Iterator[Candidates]:
    all_tops, all_lefts = (grid.ravel() for grid in np.meshgrid(tops, lefts, indexing="ij"))

    def describe(chosen: Integers) -> Floats:
        return model.window.describe(greys, all_tops[chosen] - tops[0], all_lefts[chosen] - lefts[0])

    yield Candidates(all_tops, all_lefts, describe)


def _screened_windows(
    model: Detector,
    greys: Floats,
    tops: Integers,
    lefts: Integers,
    step: int,
    min_score: float,
    max_windows: int | None,
) -> Iterator[Candidates]:
    """Yield the windows that the linear screen passes, or the best `max_windows` of them.

    Windows share blocks if they are whole cells apart. With the default stride, all of them are.
    """
    grid = cast(Grid, model.window.layout)
    assert model.screen is not None
    least = model.screen.least_product(min_score)

    def by_phase(positions: Integers) -> list[Integers]:
        period = grid.cell // math.gcd(step, grid.cell)
        return [positions[first::period] for first in range(min(period, len(positions)))]

    for own_tops, own_lefts in product(by_phase(tops), by_phase(lefts)):
        shared = grid.blocks(greys, own_tops[0] - tops[0], own_lefts[0] - lefts[0])
        rows, columns = ((each - each[0]) // grid.cell for each in (own_tops, own_lefts))
        products = correlate(shared, model.screen_weights, grid.n_bins, (rows[-1] + 1, columns[-1] + 1))
        if products.shape != (len(rows), len(columns)):
            products = products[np.ix_(rows, columns)]
        i, j = np.divmod(np.flatnonzero(products >= least), len(columns))
        if max_windows is not None:
            best = np.argsort(-products[i, j], kind="stable")[:max_windows]
            i, j = i[best], j[best]
        if len(i):
            yield Candidates(own_tops[i], own_lefts[j], partial(_features_at, grid, shared, rows[i], columns[j]))


def _features_at(grid: Grid, shared: Floats, rows: Integers, columns: Integers, chosen: Integers) -> Floats:
    return grid.features(shared, rows[chosen], columns[chosen])


def hits_by_tile(fitted: Fitted, image: Floats, scan: Scan, features_per_tile: int | None = None) -> Iterator[Hits]:
    """Yield the hits of each tile, in an order that does not depend on the threads.

    With `features_per_tile`, the hits have their features, and a screen passes only so many windows of each tile.
    """
    model = cast(Detector, fitted.model)
    height, width = model.window.height, model.window.width
    min_score = model.threshold if scan.min_score is None else scan.min_score
    grid = model.window.layout if model.screen else None
    step = scan.step or (grid.default_step(height, width) if isinstance(grid, Grid) else STEP_WITHOUT_GRID)
    max_at_once = max(1, TILE_CELLS // fitted.schema.width)
    side = max(1, MAX_TILE_WIDTH // step)
    if model.screen is None:
        side = min(side, math.isqrt(max_at_once))

    def score(work: tuple[View, tuple[Integers, Integers]]) -> list[Hits]:
        view, tile = work
        greys = view.region(*tile, height, width)
        if model.screen is None:
            groups = _every_window(model, greys, *tile)
        else:
            groups = _screened_windows(model, greys, *tile, step, min_score, features_per_tile)
        found = []
        for tops, lefts, describe in groups:
            centres, is_inside = view.centres(tops, lefts, height, width)
            inside = np.flatnonzero(is_inside)
            for chosen in (inside[part] for part in blocks(len(inside), max_at_once)):
                features = describe(chosen)
                scores = model.log_odds(fitted.encode(features))
                kept = np.flatnonzero(scores >= min_score)
                shapes = np.tile([width * view.scale, height * view.scale, view.angle], (len(kept), 1))
                boxes = np.column_stack([centres[chosen[kept]], shapes, scores[kept]])
                screen_scores = np.zeros(len(kept))
                if model.screen is not None and model.screen.threshold is not None:
                    screen_scores = np.einsum("ij,j->i", features[kept], model.screen.weights)
                found.append(Hits(boxes, features[kept if features_per_tile else kept[:0]], screen_scores))
        return found

    views = View.each(image, scan.scales(model.window, image.shape), scan.angles)
    tiles = ((view, tile) for view in views for tile in view.tiles(height, width, step, side))
    apply: Any = parallel_map if model.window.function is None else map  # a user's function may not be thread-safe
    while some_tiles := list(islice(tiles, TILES_PER_THREAD * thread_count())):
        yield from chain.from_iterable(apply(score, some_tiles))


def best_hits(fitted: Fitted, image: Floats, scan: Scan) -> tuple[Floats, int]:
    """Return up to MAX_HITS hits, best first, and the number that there were in all."""
    parts: list[Floats] = [np.empty((0, 1 + len(Box._fields)))]

    def best_held() -> Floats:
        held = np.concatenate(parts)
        return held[np.lexsort([-held[:, 0], -held[:, -1]])[:MAX_HITS]]

    n_held = 0
    n_hits = 0
    for boxes, _, screen_scores in hits_by_tile(fitted, image, scan):
        parts.append(np.column_stack([screen_scores, boxes]))
        n_held += len(boxes)
        n_hits += len(boxes)
        if n_held > 2 * MAX_HITS:
            parts = [best_held()]
            n_held = MAX_HITS
    return best_held()[:, 1:], n_hits


def detect(fitted: Fitted, image: Floats, scan: Scan, name: str = "a picture") -> list[Box]:
    """Scan a greyscale picture, and return its boxes, best first. `name` is what a warning calls the picture."""
    if not scan.scales(cast(Detector, fitted.model).window, image.shape):
        message = f"No window fits in {name} of {size_text(image.shape)}. Lower min_size, or enlarge the picture."
        warnings.warn(message, DataWarning, stacklevel=3)
        return []
    hits, n_hits = best_hits(fitted, image, scan)
    found = suppress(hits, scan.overlap, scan.max_boxes)
    if n_hits > MAX_HITS and len(found) != scan.max_boxes:
        message = f"Over {MAX_HITS:,} windows reach min_score, so the boxes below {hits[-1, -1]:.2f} are left out."
        warnings.warn(message, DataWarning, stacklevel=3)
    return found
