import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from skimage import data as samples

import fastclf
from fastclf import LogisticRegression, SlidingWindowDetector
from fastclf.applications.detector import scan
from fastclf.applications.detector.boxes import Box, suppress
from fastclf.errors import DataError, DataWarning, ModelFileError, ParameterError
from fastclf.estimators.presets import preset
from fastclf.metrics import roc_auc
from fastclf.registry import PRESETS
from tests.samples import ARROW, arrow_patches, seeds

PATCHES, LABELS = arrow_patches()
SCENE = np.pad(ARROW, [(30, 10), (50, 24)])


@pytest.fixture(scope="module")
def detector():
    """The arrow looks much the same upside down, which only a quadratic classifier tells apart from so few patches."""
    return SlidingWindowDetector(fastclf.QuadraticDiscriminantAnalysis(reg_param=0.01)).fit(PATCHES, LABELS)


@pytest.mark.slow
@settings(max_examples=8)
@given(st.integers(45, 115), st.integers(45, 85), st.integers(0, 5), st.sampled_from([0, 30, -60, 90, 180]))
def test_the_top_box_has_the_objects_position_size_and_angle(detector, x, y, power, angle):
    width, height = (2 * round(side * 1.2**power / 2) for side in ARROW.shape[::-1])
    picture = Image.new("F", (160, 130))
    picture.paste(Image.fromarray(ARROW.astype(np.float32)).resize((width, height)), (x - width // 2, y - height // 2))
    rotated = picture.rotate(angle, Image.Resampling.BILINEAR, center=(x, y))
    box = detector.detect(rotated, angles=range(-150, 181, 30))[0]
    assert (box.angle, box.height / box.width) == (angle, pytest.approx(20 / 16))
    assert np.hypot(box.x - x, box.y - y) < width / 8
    assert 0.8 < box.width / width < 1.25


@given(seeds, st.sampled_from([0, 90, 180]))
def test_every_window_has_the_same_score_as_its_cropped_patch(detector, seed, angle):
    picture = np.random.default_rng(seed).integers(0, 256, (25, 23), np.uint8)
    boxes = detector.detect(picture, angles=angle, step=1, max_size=16, min_score=-np.inf, overlap=1)
    assert len(boxes) == (10 * 4 if angle == 90 else 6 * 8)
    bounds = [(*box.corners.min(axis=0).astype(int), *box.corners.max(axis=0).astype(int)) for box in boxes]
    patches = [np.rot90(picture[top:bottom, left:right], -angle // 90) for left, top, right, bottom in bounds]
    np.testing.assert_array_equal([box.score for box in boxes], detector.decision_function(patches))


@pytest.mark.slow
def test_no_box_leaves_the_picture(detector):
    corners = np.array([box.corners for box in detector.detect(SCENE, angles=[-40, 10], min_score=-np.inf, overlap=1)])
    assert -1e-4 < corners.min() < 1
    assert (corners.max(axis=(0, 1)) < np.add(SCENE.shape[::-1], 1e-4)).all()


def test_boxes_do_not_depend_on_tile_size_or_thread_count(detector, monkeypatch):
    picture = SCENE + np.random.default_rng(0).uniform(0, 0.1, SCENE.shape)
    expected = detector.detect(picture, angles=[0, 20], min_score=-1e3)
    monkeypatch.setattr(scan, "MAX_TILE_WIDTH", 14)
    single_threaded = pickle.loads(pickle.dumps(detector)).set_params(n_jobs=1)
    np.testing.assert_allclose(single_threaded.detect(picture, angles=[0, 20], min_score=-1e3), expected, atol=1e-3)


def test_too_many_hits_keep_the_best_and_warn(detector, monkeypatch):
    expected = detector.detect(SCENE, min_score=-np.inf)
    monkeypatch.setattr(scan, "MAX_HITS", 100)
    with pytest.warns(DataWarning, match="are left out"):
        found = detector.detect(SCENE, min_score=-np.inf)
    assert found == expected[: len(found)] != []


def test_non_maximum_suppression_drops_a_box_that_a_better_one_covers():
    best, inside, around = Box(0, 0, 10, 10, 0, 9), Box(2, 2, 3, 3, 0, 8), Box(9, 0, 40, 40, 0, 7)
    beside, behind = Box(8, 0, 10, 10, 0, 6), Box(12, 0, 10, 10, 0, 5)
    assert suppress(np.array([best, inside, around, beside, behind], float), 0.3, None) == [best, beside]
    along, across = Box(10, -10, 40, 4, 45, 2), Box(10, 10, 40, 4, 45, 1)
    assert suppress(np.array([Box(0, 0, 40, 4, 45, 3), along, across], float), 0.3, None)[1:] == [across]


@pytest.mark.parametrize("name", PRESETS)
def test_every_preset_classifier_detects_and_survives_saving(name, tmp_path):
    detector = SlidingWindowDetector(preset(name), mirror=name == "lda").fit(PATCHES, LABELS)
    detector.save(tmp_path / "detector")
    loaded = fastclf.load(tmp_path / "detector")
    assert loaded.detect(SCENE) == detector.detect(SCENE) != []
    assert loaded.score(*arrow_patches(1, 30)) > 0.8
    assert (type(loaded.classifier), loaded.window_) == (type(preset(name)), (20, 16))


def test_a_custom_feature_function_detects_but_cannot_be_saved(tmp_path):
    detector = SlidingWindowDetector(LogisticRegression(), features=lambda patch: patch[::2, ::2]).fit(PATCHES, LABELS)
    assert detector.detect(SCENE, max_size=16)[0][:4] == (58, 40, 16, 20)
    with pytest.raises(ModelFileError, match="features holds a function of your own"):
        detector.save(tmp_path / "detector")


def test_hard_negative_mining_removes_false_positives():
    bricks, other_bricks = np.split(samples.brick(), 2)
    plain, mined = (SlidingWindowDetector().fit(PATCHES, LABELS, given) for given in ([], [bricks]))
    assert len(mined.detect(other_bricks, min_score=-2)) < len(plain.detect(other_bricks, min_score=-2)) / 3
    for single_picture in (bricks, samples.coffee(), Image.fromarray(bricks), "bricks.png"):
        with pytest.raises(ParameterError, match="a list of pictures"):
            SlidingWindowDetector().fit(PATCHES, LABELS, single_picture)
    assert mined.detect(SCENE)[0][:2] == pytest.approx((58, 40), abs=2)


def test_a_string_positive_class_is_given_or_else_chosen_with_a_warning():
    string_labels = np.where(LABELS, "arrow", "other")
    assert SlidingWindowDetector(positive="arrow").fit(PATCHES, string_labels).decision_function([ARROW]) > 0
    with pytest.warns(DataWarning, match='look for "other"'):
        assert SlidingWindowDetector().fit(PATCHES, string_labels).decision_function([ARROW]) < 0


def test_every_picture_format_gives_the_same_box(detector, tmp_path):
    greys = np.rint(SCENE * 255).astype(np.uint8)
    sixteen_bit = greys.astype(np.uint16) * 257
    exif = Image.Exif()
    exif[0x0112] = 6  # the orientation tag: rotate clockwise to view
    Image.fromarray(np.rot90(greys)).save(tmp_path / "turned.png", exif=exif)
    Image.fromarray(sixteen_bit).save(tmp_path / "deep.png")
    arrays = [greys / 255, greys * 1.0, greys.tolist(), sixteen_bit, greys[..., None], np.dstack([greys] * 3)]
    arrays.append(greys.astype(np.uint16) * 16)  # 12 bits stored in 16
    arrays.append(np.dstack([0 * greys] * 3 + [255 - greys]))  # black, with the picture in the alpha channel
    images = [Image.fromarray(greys).convert(mode) for mode in ("RGBA", "P", "CMYK", "LA")]
    for form in [
        *arrays,
        *images,
        tmp_path / "turned.png",
        Image.open(tmp_path / "turned.png"),
        str(tmp_path / "deep.png"),
    ]:
        [box] = detector.detect(form, max_boxes=1)
        np.testing.assert_allclose(box, detector.detect(greys)[0], 1e-2)
        drawing = np.asarray(detector.draw(form, [box]))
        assert drawing[30, 58].tolist() == [0, 255, 64]
        np.testing.assert_allclose(drawing[40, 58], float(greys[40, 58]), atol=1)


def test_a_picture_smaller_than_the_window_needs_a_lower_min_size(detector):
    small = Image.fromarray(ARROW.astype(np.float32)).resize((12, 15))
    with pytest.warns(DataWarning, match="No window fits"):
        assert detector.detect(small) == []
    assert detector.detect(small, min_size=12)[0][:4] == (6, 7.5, 12, 15)


@pytest.mark.parametrize(
    ("picture", "options", "message"),
    [
        (np.zeros(5), {}, "A picture is"),
        (np.zeros((3, 50, 50)), {}, "A picture is"),
        (np.full((50, 50), np.nan), {}, "NaN"),
        (__file__, {}, "not a picture"),
        (SCENE, {"scale_step": 1}, "scale_step"),
        (SCENE, {"angles": []}, "angles"),
        (SCENE, {"min_size": 0.01}, "the limit"),
        (SCENE, {"min_size": 30, "max_size": 20}, "max_size"),
    ],
)
def test_bad_input_to_detect_raises_an_error_that_names_the_problem(detector, picture, options, message):
    with pytest.raises((DataError, ParameterError), match=message):
        detector.detect(picture, **options)


@pytest.mark.parametrize(
    ("options", "patches", "labels", "message"),
    [
        ({}, [ARROW, ARROW[1:]], [0, 1], "patch 1: it is 16 × 19 pixels"),
        ({}, PATCHES.reshape(len(PATCHES), -1), LABELS, "shape"),
        ({"cell_size": 6}, PATCHES[:, :8, :8], LABELS, "no room for a block"),
        ({}, PATCHES[:5], LABELS[:5], "only one class"),
        ({}, PATCHES[:3], [0, 1, 2], "Pass positive"),
        ({"classifier": "qda"}, PATCHES, LABELS, "one of fastclf's classifiers"),
    ],
)
def test_bad_input_to_fit_raises_an_error_that_names_the_problem(options, patches, labels, message):
    with pytest.raises((DataError, ParameterError), match=message):
        SlidingWindowDetector(**options).fit(patches, labels)


@pytest.fixture(scope="module")
def faces(public_data):
    train = np.load(public_data / "cbcl_faces_train.npz")
    return SlidingWindowDetector().fit(train["images"], train["labels"])


def test_the_patch_classifier_has_a_high_auc_on_the_test_faces(faces, public_data):
    test = np.load(public_data / "cbcl_faces_test.npz")
    assert roc_auc(test["labels"], faces.decision_function(test["images"])) >= 0.92


@pytest.mark.parametrize(
    ("side", "angle", "centre"), [(512, 0, (225, 120)), (256, 0, (112, 60)), (512, 30, (161, 154))]
)
def test_the_astronauts_face_is_the_top_box(faces, side, angle, centre):
    picture = Image.fromarray(samples.astronaut()).resize((side, side)).rotate(angle, Image.Resampling.BICUBIC)
    top = faces.detect(picture, angles=[-30, 0, 30])[0]
    assert np.hypot(top.x - centre[0], top.y - centre[1]) < side / 32
    assert top.angle == angle
