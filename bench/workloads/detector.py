"""Detect faces, compared with OpenCV's Haar cascade. Training is not timed for either."""

from functools import partial

import numpy as np
from PIL import Image
from skimage import data as samples

import fastclf
from bench.public import public_file
from bench.workload import Contender, Workload

N_SCENES = 40
FACES_PER_SCENE = 4
SCENE_SIZE = 320
MIN_FACE_WIDTH, MAX_FACE_WIDTH = 28, 90
"""The range of a face's width, in pixels."""

SCENERY = "coffee", "rocket", "grass", "text", "moon"
BACKGROUNDS = "brick", "gravel", "page", "coins", "clock", "retina", "hubble_deep_field", "immunohistochemistry"
"""The images that supply negative examples in training. None of them appears in a scene."""


def sample_image(name):
    return np.array(Image.fromarray(getattr(samples, name)()).convert("L"))


def trained(classifier, backgrounds=()):
    patches = np.load(public_file("cbcl_faces_train.npz"))
    detector = fastclf.SlidingWindowDetector(classifier, mirror=True)
    return detector.fit(patches["images"], patches["labels"], list(map(sample_image, backgrounds)))


def scene(rng, faces):
    """Return an image with a test-set face in each quarter, and the centre and width of each face.

    A face fades into the scenery over a margin, so that the detector cannot find it by its square outline.
    """
    scenery = Image.fromarray(sample_image(rng.choice(SCENERY)))
    side = rng.integers(min(scenery.size) * 2 // 3, min(scenery.size))
    left, top = (rng.integers(0, length - side + 1) for length in scenery.size)
    picture = scenery.resize((SCENE_SIZE, SCENE_SIZE), box=(left, top, left + side, top + side))
    truth = []
    for quarter, face in enumerate(faces):
        margin = 4
        face_width = MIN_FACE_WIDTH * (MAX_FACE_WIDTH / MIN_FACE_WIDTH) ** rng.random()
        padded_width = round(face_width * (len(face) + 2 * margin) / len(face))
        x, y = (
            int(half * SCENE_SIZE // 2 + rng.integers(0, SCENE_SIZE // 2 - padded_width)) for half in divmod(quarter, 2)
        )
        layers = np.pad(face, margin, "edge"), np.pad(np.full_like(face, 255), margin, "linear_ramp")
        patch, mask = (Image.fromarray(layer).resize((padded_width, padded_width)) for layer in layers)
        picture.paste(patch, (x, y), mask)
        truth.append((x + padded_width / 2, y + padded_width / 2, padded_width * len(face) / len(layers[0])))
    return np.array(picture), truth


class Pictures:
    def __init__(self, detector, pictures, truths, min_size=None):
        self.detector, self.pictures, self.truths, self.min_size = detector, pictures, truths, min_size
        self.nbytes = sum(picture.nbytes for picture in pictures)


def scenes():
    rng = np.random.default_rng(0)
    test_set = np.load(public_file("cbcl_faces_test.npz"))
    faces = rng.choice(test_set["images"][test_set["labels"] == 1], (N_SCENES, FACES_PER_SCENE), replace=False)
    return Pictures(
        trained(None, BACKGROUNDS), *zip(*(scene(rng, scene_faces) for scene_faces in faces), strict=True), min_size=24
    )


def portrait():
    return Pictures(trained(fastclf.LogisticRegression()), [sample_image("astronaut")], [[(225, 120, 85)]])


def ours(data):
    """Return the x, y, width and score of each box in each picture."""
    found = (data.detector.detect(picture, min_size=data.min_size, min_score=-2) for picture in data.pictures)
    return [[(box.x, box.y, box.width, box.score) for box in boxes] for boxes in found]


def with_cascade(name, data):
    import cv2

    return data, cv2.CascadeClassifier(f"{cv2.data.haarcascades}haarcascade_frontalface_{name}.xml")


def haar(prepared):
    """Run the cascade at its default scale step. A box's score is the number of windows that were merged into it."""
    data, cascade = prepared
    found = (zip(*cascade.detectMultiScale2(picture, minNeighbors=1), strict=True) for picture in data.pictures)
    return [[(x + w / 2, y + h / 2, w, votes) for (x, y, w, h), votes in boxes] for boxes in found]


def recall(data, answer, false_boxes=1):
    """Return the recall at `false_boxes` false positives per picture.

    A box is correct if it is centred on a face, and its width is within a factor of two of the face's.
    """
    scores, false_scores = [], []
    for boxes, truth in zip(answer, data.truths, strict=True):
        unmatched = list(truth)
        for x, y, width, score in sorted(boxes, key=lambda box: -box[-1]):
            matches = [f for f in unmatched if np.hypot(x - f[0], y - f[1]) < f[2] / 3 and 0.5 <= width / f[2] <= 2]
            (scores if matches else false_scores).append(score)
            unmatched = [face for face in unmatched if face not in matches[:1]]
    threshold = [*sorted(false_scores, reverse=True)[false_boxes * len(answer) :], -np.inf][0]
    return sum(score > threshold for score in scores) / sum(map(len, data.truths))


def assert_finds_faces(data, *answers):
    """Check that the last answer finds far more faces than random boxes would."""
    assert recall(data, answers[-1], false_boxes=5) > 0.2


def workload(name, description, data, **options):
    peers = [
        Contender(f"OpenCV Haar, {cascade}", haar, "opencv-python-headless", partial(with_cascade, cascade))
        for cascade in ("default", "alt2")
    ]
    return Workload(
        name,
        description,
        data,
        ours,
        peers,
        verify=assert_finds_faces,
        agree=assert_finds_faces,
        floor=None,
        memory_floor=None,
        **options,
    )


WORKLOADS = [
    workload(
        "detector",
        f"{N_SCENES} scenes of {SCENE_SIZE} × {SCENE_SIZE}, each with {FACES_PER_SCENE} held-out CBCL faces; QDA",
        scenes,
    ),
    workload("detector-scan", "A portrait of 512 × 512, upright, at every scale; logistic", portrait, most_seconds=1),
]
