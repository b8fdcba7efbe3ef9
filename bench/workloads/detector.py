"""Find faces, beside OpenCV's Haar cascade. Neither side's training is timed."""

from functools import partial

import numpy as np
from PIL import Image
from skimage import data as samples

import fastclf
from bench.public import public_file
from bench.workload import Contender, Workload

N_SCENES, FACES_EACH, SIDE = 40, 4, 320
SMALLEST, LARGEST = 28, 90
"""Widths of a face."""

SCENERY = "coffee", "rocket", "grass", "text", "moon"
BACKGROUNDS = "brick", "gravel", "page", "coins", "clock", "retina", "hubble_deep_field", "immunohistochemistry"
"""To learn from. None is in a scene."""


def sample(name):
    return np.array(Image.fromarray(getattr(samples, name)()).convert("L"))


def trained(classifier, backgrounds=()):
    patches = np.load(public_file("cbcl_faces_train.npz"))
    detector = fastclf.SlidingWindowDetector(classifier, mirror=True)
    return detector.fit(patches["images"], patches["labels"], list(map(sample, backgrounds)))


def scene(rng, faces):
    """A held-out face in each quarter. It fades into the scenery over a margin, so that no square gives it away."""
    scenery = Image.fromarray(sample(rng.choice(SCENERY)))
    side = rng.integers(min(scenery.size) * 2 // 3, min(scenery.size))
    left, top = (rng.integers(0, length - side + 1) for length in scenery.size)
    picture, truth = scenery.resize((SIDE, SIDE), box=(left, top, left + side, top + side)), []
    for quarter, face in enumerate(faces):
        margin = 4
        whole = round(SMALLEST * (LARGEST / SMALLEST) ** rng.random() * (len(face) + 2 * margin) / len(face))
        x, y = (int(half * SIDE // 2 + rng.integers(0, SIDE // 2 - whole)) for half in divmod(quarter, 2))
        layers = np.pad(face, margin, "edge"), np.pad(np.full_like(face, 255), margin, "linear_ramp")
        patch, mask = (Image.fromarray(layer).resize((whole, whole)) for layer in layers)
        picture.paste(patch, (x, y), mask)
        truth.append((x + whole / 2, y + whole / 2, whole * len(face) / len(layers[0])))
    return np.array(picture), truth


class Pictures:
    def __init__(self, detector, pictures, truths, min_size=None):
        self.detector, self.pictures, self.truths, self.min_size = detector, pictures, truths, min_size
        self.nbytes = sum(picture.nbytes for picture in pictures)


def scenes():
    rng, held_out = np.random.default_rng(0), np.load(public_file("cbcl_faces_test.npz"))
    faces = rng.choice(held_out["images"][held_out["labels"] == 1], (N_SCENES, FACES_EACH), replace=False)
    return Pictures(trained(None, BACKGROUNDS), *zip(*(scene(rng, own) for own in faces), strict=True), min_size=24)


def portrait():
    return Pictures(trained(fastclf.LogisticRegression()), [sample("astronaut")], [[(225, 120, 85)]])


def ours(data):
    """For each picture, the x, y, width and score of each box."""
    found = (data.detector.detect(picture, min_size=data.min_size, min_score=-2) for picture in data.pictures)
    return [[(box.x, box.y, box.width, box.score) for box in boxes] for boxes in found]


def with_cascade(name, data):
    import cv2

    return data, cv2.CascadeClassifier(f"{cv2.data.haarcascades}haarcascade_frontalface_{name}.xml")


def haar(given):
    """At its default scale step. A box's score is the number of windows that were merged into it."""
    data, cascade = given
    found = (zip(*cascade.detectMultiScale2(picture, minNeighbors=1), strict=True) for picture in data.pictures)
    return [[(x + w / 2, y + h / 2, w, votes) for (x, y, w, h), votes in boxes] for boxes in found]


def recall(data, answer, false_boxes=1):
    """At so many false boxes per picture. A right box is centred on a face, and within twice its width."""
    scores, false_scores = [], []
    for boxes, truth in zip(answer, data.truths, strict=True):
        left = list(truth)
        for x, y, width, score in sorted(boxes, key=lambda box: -box[-1]):
            met = [f for f in left if np.hypot(x - f[0], y - f[1]) < f[2] / 3 and 0.5 <= width / f[2] <= 2]
            (scores if met else false_scores).append(score)
            left = [face for face in left if face not in met[:1]]
    cut = [*sorted(false_scores, reverse=True)[false_boxes * len(answer) :], -np.inf][0]
    return sum(score > cut for score in scores) / sum(map(len, data.truths))


def finds_some(data, *answers):
    """Chance would find hardly any."""
    assert recall(data, answers[-1], false_boxes=5) > 0.2


def workload(name, description, data, **more):
    peers = [
        Contender(f"OpenCV Haar, {cascade}", haar, "opencv-python-headless", partial(with_cascade, cascade))
        for cascade in ("default", "alt2")
    ]
    return Workload(name, description, data, ours, peers, finds_some, finds_some, None, memory_floor=None, **more)


WORKLOADS = [
    workload(
        "detector",
        f"{N_SCENES} scenes of {SIDE} × {SIDE}, each with {FACES_EACH} held-out CBCL faces; QDA",
        scenes,
    ),
    workload("detector-scan", "A portrait of 512 × 512, upright, at every scale; logistic", portrait, most_seconds=1),
]
