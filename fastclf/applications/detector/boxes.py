"""Bounding boxes: the detector's results, their non-maximum suppression, and how they are drawn.

A *hit* is a window whose score reaches the threshold. An array of hits has a row for each, with the fields of a `Box`.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastclf.applications.detector.images import Image, pixels, rotation_matrix, scaled_channels
from fastclf.core.arrays import Floats


class Box(NamedTuple):
    """The bounding box of a detected object, in pixels from the picture's top left corner."""

    x: float
    """The distance of the box's centre from the left edge of the picture."""
    y: float
    """The distance of the box's centre from the top of the picture."""
    width: float
    """The width of the box, before it is rotated."""
    height: float
    """The height of the box, before it is rotated."""
    angle: float
    """The rotation about the centre, in degrees anticlockwise."""
    score: float
    """The classifier's log-odds that the box holds the object."""

    @property
    def corners(self) -> Floats:
        """The corners as four rows of (x, y), clockwise from the object's own top left."""
        halves = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * [self.width / 2, self.height / 2]
        return halves @ rotation_matrix(self.angle).T + [self.x, self.y]


def bounds_of(hits: Floats) -> Floats:
    """Return each hit's xmin, ymin, xmax and ymax, as if it were upright."""
    return np.hstack([hits[:, :2] - hits[:, 2:4] / 2, hits[:, :2] + hits[:, 2:4] / 2])


def intersection_over_union(first: Floats, second: Floats) -> Floats:
    """Return the IoU of every pair of boxes, given their bounds."""
    sides = np.minimum(first[:, None, 2:], second[:, 2:]) - np.maximum(first[:, None, :2], second[:, :2])
    intersections = sides.clip(0).prod(axis=2)
    first_areas, second_areas = ((bounds[:, 2:] - bounds[:, :2]).prod(axis=1) for bounds in (first, second))
    return intersections / (first_areas[:, None] + second_areas - intersections)


def suppress(hits: Floats, overlap: float, max_boxes: int | None) -> list[Box]:
    """Apply greedy non-maximum suppression to hits that are sorted best first, and return up to `max_boxes` boxes.

    A hit is dropped if its intersection with a kept box is more than the fraction `overlap` of the smaller of the two.
    So a box inside another is dropped too. Both boxes are compared as if they had the kept one's angle.
    """
    from scipy.spatial import KDTree

    centres = hits[:, :2]
    half_sizes = hits[:, 2:4] / 2
    is_candidate = np.ones(len(hits), bool)
    kept: list[Box] = []
    # Each size of box has its own tree of centres, as the distance at which two boxes can touch depends on their sizes.
    rows_by_size = [np.flatnonzero(hits[:, 2] == width) for width in np.unique(hits[:, 2])]
    trees = [(rows, KDTree(centres[rows]), np.hypot(*half_sizes[rows[0]])) for rows in rows_by_size]
    for i in range(len(hits)):
        if not is_candidate[i] or len(kept) == max_boxes:
            continue
        box = Box(*hits[i].tolist())
        kept.append(box)
        radius = np.hypot(*half_sizes[i])
        near = np.concatenate(
            [rows[tree.query_ball_point(centres[i], radius + other_radius)] for rows, tree, other_radius in trees]
        )
        offsets = np.abs((centres[near] - centres[i]) @ rotation_matrix(box.angle))
        smaller_sizes = 2 * np.minimum(half_sizes[near], half_sizes[i])
        intersections = np.clip(half_sizes[near] + half_sizes[i] - offsets, 0, smaller_sizes)
        is_candidate[near[intersections.prod(axis=1) > overlap * smaller_sizes.prod(axis=1)]] = False
    return kept


def drawn(image: Any, boxes: Sequence[Box]) -> Image.Image:
    """Return an RGB copy of the picture with the boxes drawn on it, and the scores of the best ones.

    The higher the score, the bolder the box.
    """
    from PIL import ImageDraw

    array = pixels(image)
    channels = [
        np.rint(255 * channel.clip(0, 1)).astype(np.uint8) for channel in scaled_channels(array, array.ndim == 3)
    ]
    picture = Image.fromarray(np.dstack(channels * (3 // len(channels))))
    pen = ImageDraw.Draw(picture, "RGBA")
    unit = max(1, round(max(picture.size) / 600))  # the width of the thinnest line, in pixels
    scores = [box.score for box in boxes]
    for box in sorted(boxes, key=lambda box: box.score):
        low, high = min(0, *scores), max(scores)
        boldness = ((box.score - low) / (high - low)) ** 2 if high > low else 1.0
        colour = 0, 255, 64, round(50 + 205 * boldness)
        corners = [tuple(corner) for corner in box.corners.tolist()]
        pen.line([*corners, *corners[:2]], fill=colour, width=unit * (1 + round(2 * boldness)), joint="curve")
        if boldness > 0.5:
            label_position = (
                box.x,
                min(max(corners, key=lambda corner: corner[1])[1] + 2 * unit, picture.height - 14 * unit),
            )
            pen.text(
                label_position,
                f"{box.score:.1f}",
                colour,
                anchor="ma",
                stroke_width=unit,
                stroke_fill="black",
                font_size=12 * unit,
            )
    return picture
