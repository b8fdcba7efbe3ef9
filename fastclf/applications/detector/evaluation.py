"""Score a detector's boxes against the true ones: average precision, and the precision-recall curve."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from fastclf.applications.detector.boxes import Box, bounds_of, intersection_over_union
from fastclf.applications.detector.model import Detector
from fastclf.applications.detector.scan import Scan, detect
from fastclf.applications.detector.scenes import Scene
from fastclf.core.arrays import Booleans, Floats
from fastclf.core.parameters import fraction, positive
from fastclf.display.summary import Section, Summarised, Summary, for_json
from fastclf.metrics.evaluation import format_score
from fastclf.models.base import Fitted

CURVE_DEPTH = 6.0
"""How far below the model's threshold, or below 0 if that is lower, a scan goes so as to trace the whole curve."""

PRINTED_RECALLS = 0.5, 0.7, 0.8, 0.85, 0.9, 0.95


def matches(bounds: Floats, true_bounds: Floats, iou: float) -> Booleans:
    """Flag the correct boxes among those of a picture, best first.

    As in PASCAL VOC, a box is correct if it overlaps a true one enough, and no better box has taken that one.
    """
    is_correct = np.zeros(len(bounds), bool)
    if len(true_bounds):
        overlaps = intersection_over_union(bounds, true_bounds)
        close = np.flatnonzero(overlaps.max(axis=1) >= iou)
        is_correct[close[np.unique(overlaps[close].argmax(axis=1), return_index=True)[1]]] = True
    return is_correct


@dataclass(frozen=True, eq=False, repr=False)
class DetectionEvaluation(Summarised):
    """How well a detector finds the true boxes of some pictures. The curve has a point for each distinct score."""

    pictures: int
    """The number of pictures."""
    objects: int
    """The number of true boxes."""
    iou: float
    """The least intersection over union that counts as a match."""
    threshold: float
    """The least score at which `precision`, `recall` and `false_boxes` are taken."""
    scores: Floats
    """The distinct scores of the boxes, in descending order."""
    n_correct: Floats
    """The number of correct boxes at or above each score."""
    n_false: Floats
    """The number of false boxes at or above each score."""

    @classmethod
    def of(cls, scores: Floats, is_correct: Booleans, **facts: Any) -> "DetectionEvaluation":
        distinct, indices = np.unique(-scores, return_inverse=True)
        n_correct, n_false = (
            np.bincount(indices[each], minlength=len(distinct)).cumsum() for each in (is_correct, ~is_correct)
        )
        return cls(scores=-distinct, n_correct=n_correct, n_false=n_false, **facts)

    @property
    def precisions(self) -> Floats:
        """The precision at each of the `scores`."""
        return self.n_correct / (self.n_correct + self.n_false)

    @property
    def recalls(self) -> Floats:
        """The recall at each of the `scores`."""
        return self.n_correct / self.objects

    @property
    def average_precision(self) -> float:
        """The area under the curve, with each precision raised to the best at any greater recall."""
        return float(np.diff(self.recalls, prepend=0) @ np.maximum.accumulate(self.precisions[::-1])[::-1])

    def _at_threshold(self, values: Floats, default: float) -> Any:
        n_reached = np.count_nonzero(self.scores >= self.threshold)
        return values[n_reached - 1].item() if n_reached else default

    @property
    def precision(self) -> float:
        """The fraction of the boxes that are correct, at the `threshold`."""
        return self._at_threshold(self.precisions, np.nan)

    @property
    def recall(self) -> float:
        """The fraction of the objects that are found, at the `threshold`."""
        return self._at_threshold(self.recalls, 0.0)

    @property
    def false_boxes(self) -> int:
        """The number of false boxes in all the pictures, at the `threshold`."""
        return self._at_threshold(self.n_false, 0)

    def as_dict(self) -> dict[str, Any]:
        """Return plain values for JSON."""
        names = "pictures", "objects", "iou", "average_precision", "threshold", "precision", "recall", "false_boxes"
        curve = {
            "score": self.scores,
            "precision": self.precisions,
            "recall": self.recalls,
            "false_boxes": self.n_false,
        }
        return for_json(
            {name: getattr(self, name) for name in names}
            | {"curve": {name: each.tolist() for name, each in curve.items()}}
        )

    def summary(self) -> Summary:
        overall: list[list[Any]] = [
            ["average precision", format_score(self.average_precision)],
            ["threshold", f"{self.threshold:.2f}"],
            ["recall", format_score(self.recall)],
            ["precision", format_score(self.precision)],
            ["false boxes", self.false_boxes],
        ]
        points = sorted(
            set(self.recalls.searchsorted([*PRINTED_RECALLS, self.recalls.max(initial=0)]).tolist())
            - {len(self.scores)}
        )
        curve = [
            [
                f"{self.scores[i]:.2f}",
                format_score(self.recalls[i]),
                format_score(self.precisions[i]),
                int(self.n_false[i]),
            ]
            for i in points
        ]
        sections = [
            Section("", ["score", "value"], overall),
            Section(
                "Points of the precision-recall curve", ["min. score", "recall", "precision", "false boxes"], curve
            ),
        ]
        note = f"A box is correct if its intersection over union with an object is {self.iou:g} or more."
        return Summary(f"{self.objects:,} objects in {self.pictures:,} pictures", sections, notes=[note])


def evaluate(
    fitted: Fitted,
    scenes: Sequence[Scene],
    scan: Scan,
    iou: float,
    progress: Callable[[str, float], None] | None = None,
) -> DetectionEvaluation:
    """Scan pictures and score their boxes. The scan's `min_score` is the threshold at which recall is reported."""
    iou = fraction("iou", positive("iou", iou))
    threshold = cast(Detector, fitted.model).threshold if scan.min_score is None else scan.min_score
    scan = scan._replace(min_score=min(threshold, 0) - CURVE_DEPTH)
    scores, is_correct = [], []
    for i, scene in enumerate(scenes):
        if progress:
            progress(scene.name, i / len(scenes))
        boxes = np.reshape(detect(fitted, scene.greys(), scan, scene.name), (-1, len(Box._fields)))
        scores.append(boxes[:, -1])
        is_correct.append(matches(bounds_of(boxes), scene.boxes, iou))
    n_objects = sum(len(scene.boxes) for scene in scenes)
    facts = {"pictures": len(scenes), "objects": n_objects, "iou": iou, "threshold": threshold}
    return DetectionEvaluation.of(np.concatenate(scores), np.concatenate(is_correct), **facts)
