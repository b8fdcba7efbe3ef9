"""What a detector finds."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastclf.applications.detector.images import Image, pixels, shades, turning
from fastclf.core.arrays import Floats


class Box(NamedTuple):
    """In the picture's pixels, from its top left corner."""

    x: float
    y: float
    """Of the centre."""
    width: float
    height: float
    angle: float
    """Degrees anticlockwise, about the centre."""
    score: float
    """The classifier's log-odds."""

    @property
    def corners(self) -> Floats:
        """Four rows of (x, y), clockwise from the object's own top left."""
        halves = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * [self.width / 2, self.height / 2]
        return halves @ turning(self.angle).T + [self.x, self.y]


def best_first(hits: Floats) -> Floats:
    """Rows with the fields of a `Box`. Equal scores keep their order."""
    return hits[np.argsort(-hits[:, -1], kind="stable")]


def suppress(hits: Floats, overlap: float, most: int | None) -> list[Box]:
    """Going down the hits, keep each that no kept one covers. Both boxes are taken at the better one's angle.

    `overlap` is the share of the smaller box that may lie in the other; so a box within another goes too.
    """
    from scipy.spatial import KDTree

    centres, halves, is_left, kept = hits[:, :2], hits[:, 2:4] / 2, np.ones(len(hits), bool), list[Box]()
    by_size = [np.flatnonzero(hits[:, 2] == width) for width in np.unique(hits[:, 2])]
    trees = [(own, KDTree(centres[own]), np.hypot(*halves[own[0]])) for own in by_size]
    for i in range(len(hits)):
        if not is_left[i] or len(kept) == most:
            continue
        kept.append(box := Box(*hits[i].tolist()))
        radius = np.hypot(*halves[i])
        near = np.concatenate([own[tree.query_ball_point(centres[i], radius + reach)] for own, tree, reach in trees])
        apart, smaller = (
            np.abs((centres[near] - centres[i]) @ turning(box.angle)),
            2 * np.minimum(halves[near], halves[i]),
        )
        shared = np.clip(halves[near] + halves[i] - apart, 0, smaller)
        is_left[near[shared.prod(axis=1) > overlap * smaller.prod(axis=1)]] = False
    return kept


def drawn(image: Any, boxes: Sequence[Box]) -> Image.Image:
    """The picture in colour, with the boxes and their scores. The higher the score, the bolder the box."""
    from PIL import ImageDraw

    array = pixels(image)
    levels = [np.rint(255 * shade.clip(0, 1)).astype(np.uint8) for shade in shades(array, array.ndim == 3)]
    picture = Image.fromarray(np.dstack(levels * (3 // len(levels))))
    pen, unit = ImageDraw.Draw(picture, "RGBA"), max(1, round(max(picture.size) / 600))
    scores = [box.score for box in boxes]
    for box in sorted(boxes, key=lambda box: box.score):
        low, high = min(0, *scores), max(scores)
        rank = ((box.score - low) / (high - low)) ** 2 if high > low else 1.0
        colour, corners = (0, 255, 64, round(50 + 205 * rank)), [tuple(each) for each in box.corners.tolist()]
        pen.line([*corners, *corners[:2]], colour, unit * (1 + round(2 * rank)), "curve")
        if rank > 0.5:
            place = box.x, min(max(corners, key=lambda corner: corner[1])[1] + 2 * unit, picture.height - 14 * unit)
            pen.text(
                place,
                f"{box.score:.1f}",
                colour,
                anchor="ma",
                stroke_width=unit,
                stroke_fill="black",
                font_size=12 * unit,
            )
    return picture
