"""Detect faces in real photographs, beside OpenCV's Haar cascade. Training is timed apart from the scan."""

from functools import cache, partial

import numpy as np
from PIL import Image
from skimage import data as samples

import fastclf
from bench.cost import Cost
from bench.public import public_file
from bench.timing import seconds_of
from bench.workload import Contender, Workload
from fastclf.applications.detector.boxes import bounds_of
from fastclf.applications.detector.evaluation import DetectionEvaluation, matches
from fastclf.applications.detector.scenes import Scene, scenes_of, with_boxes

MIN_WIDTH = 30
IOU = 0.3
"""The true boxes cover the head, and the cascade's only the face, so a match needs this much overlap and no more."""


def train():
    crops = public_file("faces/caltech_crops.npz")
    return fastclf.SlidingWindowDetector().fit(np.load(crops)["images"], backgrounds=crops.parent / "backgrounds")


trained = cache(train)


class Pictures:
    def __init__(self, scenes):
        self.scenes = scenes
        self.pictures = [np.array(scene.picture.convert("L")) for scene in scenes]
        self.detector = trained()
        self.nbytes = sum(picture.nbytes for picture in self.pictures)


def photographs():
    boxes = public_file("faces/photos.csv")
    scenes = with_boxes(scenes_of(boxes.parent / "photos", "photos"), boxes)
    return Pictures([scene._replace(picture=Image.open(scene.picture)) for scene in scenes])


def portrait():
    return Pictures([Scene("astronaut", Image.fromarray(samples.astronaut()), np.array([[165, 50, 285, 180]]))])


# An answer has, for each picture, the fields of a `Box` for each of its boxes, best first.


def ours(data, **options):
    return [data.detector.detect(picture, min_size=MIN_WIDTH, **options) for picture in data.pictures]


def with_cascade(data):
    import cv2

    return data, cv2.CascadeClassifier(f"{cv2.data.haarcascades}haarcascade_frontalface_alt2.xml")


def haar(prepared, min_width=MIN_WIDTH):
    """Run the cascade. A box's score is the number of windows that were merged into it."""
    data, cascade = prepared
    options = {"scaleFactor": 1.1, "minNeighbors": 1, "minSize": (min_width, min_width)}
    found = (zip(*cascade.detectMultiScale2(picture, **options), strict=True) for picture in data.pictures)
    boxes = ([(x + w / 2, y + h / 2, w, h, 0, votes) for (x, y, w, h), votes in each] for each in found)
    return [sorted(each, key=lambda box: -box[-1]) for each in boxes]


def scored(data, answer):
    hits = [np.reshape(boxes, (-1, 6)) for boxes in answer]
    is_correct = [matches(bounds_of(own), scene.boxes, IOU) for own, scene in zip(hits, data.scenes, strict=True)]
    facts = {"pictures": len(hits), "objects": sum(len(scene.boxes) for scene in data.scenes), "iou": IOU}
    return DetectionEvaluation.of(np.vstack(hits)[:, -1], np.concatenate(is_correct), threshold=-np.inf, **facts)


def quality(data, answer):
    result = scored(data, answer)
    found = f"AP {result.average_precision:.3f}; recall {result.recall:.3f}, with {result.false_boxes} false boxes"
    if not any(hasattr(box, "score") for boxes in answer for box in boxes):
        return f"{found}. AP {scored(data, haar(with_cascade(data), 0)).average_precision:.3f} with no least size"
    return f"{found}. AP {scored(data, ours(data, min_score=-6)).average_precision:.3f} with `min_score=-6`"


def verify(data, answer):
    """Check that the default threshold finds 85% of the faces, with at most one false box in a picture."""
    result = scored(data, answer)
    assert result.recall >= 0.85
    assert result.false_boxes <= result.pictures


def verify_portrait(data, answer):
    """Check that the best box is the face."""
    assert scored(data, [answer[0][:1]]).recall == 1


def agree(data, our_answer, theirs):
    assert scored(data, theirs).recall > 0.8


workload = partial(
    Workload,
    ours=ours,
    peers=[Contender("OpenCV Haar, alt2", haar, "opencv-python-headless", with_cascade)],
    agree=agree,
    quality=quality,
    memory_floor=None,
)

WORKLOADS = [
    workload(
        name="detector-photos",
        description=f"65 photographs with 309 faces, from {MIN_WIDTH} pixels wide",
        data=photographs,
        floor=1,
        goal=4,
        verify=verify,
    ),
    workload(
        name="detector-scan",
        description="A portrait of 512 × 512",
        data=portrait,
        verify=verify_portrait,
        floor=None,
        most_seconds=1,
    ),
]

COSTS = [
    Cost(
        "detector-fit", "A detector's fit on 6,713 faces and 274 backgrounds", partial(seconds_of, train), "s", 105, 10
    )
]
