"""Training a detector from backgrounds or boxes, its fast scan, and its evaluation."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage

import fastclf
from fastclf import SlidingWindowDetector
from fastclf.applications.detector.evaluation import DetectionEvaluation, matches
from fastclf.applications.detector.images import grey
from fastclf.errors import DataError, ParameterError
from tests.samples import ARROW, arrow_patches, seeds


def clutter(rng, shape=(90, 120)):
    return ndimage.gaussian_filter(rng.random(shape), 1.5) * 3 - 1.2


def scenes(seed, n_pictures=8):
    """Return cluttered pictures by name, and the table of their arrows. The last picture has none."""
    rng = np.random.default_rng(seed)
    pictures, rows = {}, []
    for i in range(n_pictures):
        picture = Image.fromarray(np.uint8(255 * clutter(rng).clip(0, 1)))
        for left in (5, 65) if i < n_pictures - 1 else ():
            width, top = 4 * int(rng.integers(6, 11)), int(rng.integers(30))
            picture.paste(Image.fromarray(np.uint8(255 * ARROW)).resize((width, width * 5 // 4)), (left, top))
            rows.append((f"{i}.png", left, top, left + width, top + width * 5 // 4))
        pictures[f"{i}.png"] = picture
    return pictures, pd.DataFrame(rows, columns=["file", "xmin", "ymin", "xmax", "ymax"])


PICTURES, BOXES = scenes(0)


@pytest.fixture(scope="module")
def detector():
    return SlidingWindowDetector().fit(PICTURES, boxes=BOXES)


def test_boxes_give_a_window_of_their_shape_and_a_threshold_that_works(detector):
    height, width = detector.window_
    assert height / width == pytest.approx(1.25, abs=0.05)
    result = detector.evaluate(*scenes(1))
    assert (result.average_precision, result.recall, result.false_boxes) == (1, 1, 0)


@pytest.mark.parametrize("labels", [None, [1] * 60, ["arrow"] * 60])
def test_backgrounds_make_negative_patches_optional(labels):
    backgrounds = [clutter(np.random.default_rng(seed)).clip(0, 1) for seed in range(4)]
    detector = SlidingWindowDetector().fit(arrow_patches(n_each=60)[0][:60], labels, backgrounds)
    assert detector.predict([ARROW]).tolist() == (labels or [True])[:1]
    assert detector.evaluate(PICTURES, BOXES).average_precision > 0.9


@pytest.mark.parametrize("size", [(128, 64), (9, 200), (6, 6), (200, 200)])
def test_the_defaults_suit_any_window(size):
    detector = SlidingWindowDetector(size=size).fit(*arrow_patches(n_each=40))
    assert detector.window_ == size
    assert detector.fitted_.schema.width < 2500
    assert detector.score(*arrow_patches(1, 20)) > 0.6


@given(seeds, st.sampled_from([None, 1, 2, 5]), st.sampled_from([0, 25]))
def test_the_linear_scan_loses_no_window(detector, seed, step, angle):
    picture = clutter(np.random.default_rng(seed), (50, 45))
    options = {"step": step, "angles": angle, "overlap": 1, "max_size": 30}
    every = detector.detect(picture, min_score=-np.inf, **options)
    least = every[min(9, len(every) - 1)].score
    assert detector.detect(picture, min_score=least, **options) == [box for box in every if box.score >= least]


def test_a_costlier_classifier_sees_only_the_survivors(tmp_path):
    SlidingWindowDetector(fastclf.KNeighborsClassifier(3)).fit(PICTURES, boxes=BOXES).save(tmp_path / "model")
    detector = fastclf.load(tmp_path / "model")
    assert detector.evaluate(*scenes(1)).recall > 0.9
    assert 0 < len(detector.detect(PICTURES["0.png"], min_score=-1e9, overlap=1)) < 500  # of some 5,000 windows


def test_the_depth_offset_and_outliers_of_pixels_change_no_box(detector, tmp_path):
    greys = np.asarray(PICTURES["0.png"])
    with_hot_pixel = greys.astype(np.uint16) * 16
    with_hot_pixel[-1, -1] = 65535
    Image.fromarray(with_hot_pixel).save(tmp_path / "deep.png")
    signed = greys.astype(np.int16)
    expected = detector.detect(greys)
    for picture in (signed, signed - 30, signed + 1000, signed * 16, tmp_path / "deep.png", signed / 40 - 3):
        np.testing.assert_allclose(np.array(detector.detect(picture))[:, :4], np.array(expected)[:, :4])
    np.testing.assert_allclose(np.diff(grey(signed - 30)), np.diff(grey(greys)), atol=1e-6)


def test_average_precision_by_hand():
    truth = np.array([[0, 0, 10, 10], [20, 0, 30, 10], [50, 50, 60, 60]])
    found = np.array([[0, 0, 10, 10], [1, 0, 11, 10], [70, 0, 80, 10], [24, 0, 34, 10]])
    assert matches(found, truth, 0.5).tolist() == [True, False, False, False]
    is_correct = matches(found, truth, 0.3)
    result = DetectionEvaluation.of(np.array([4.0, 3, 1, 1]), is_correct, pictures=1, objects=3, iou=0.3, threshold=2.0)
    assert result.average_precision == pytest.approx(1 / 3 + 1 / 3 * 2 / 4)
    assert (result.precision, result.recall, result.false_boxes) == (0.5, 1 / 3, 1)


@pytest.mark.parametrize(
    ("boxes", "message"),
    [
        (BOXES.replace("1.png", "one.png"), 'row 2.*"one.png" is not among'),
        (BOXES.drop(columns="ymax"), 'no column "ymax"'),
        (BOXES.assign(xmax=BOXES.xmax - BOXES.xmin), "at least one pixel more"),
        (BOXES.assign(xmin=BOXES.xmin + 500, xmax=BOXES.xmax + 500), "outside the picture"),
        (BOXES[:0], "no box"),
        (BOXES.assign(xmin=BOXES.xmin.where(BOXES.index != 3)), 'row 3, column "xmin".*missing'),
        (pd.concat([BOXES.assign(file=f"{folder}/" + BOXES.file) for folder in ("train", "test")]), "both match"),
    ],
)
def test_a_faulty_table_of_boxes_is_refused(detector, boxes, message):
    with pytest.raises(DataError, match=message):
        detector.evaluate(PICTURES, boxes)
    with pytest.raises(ParameterError, match="not both"):
        SlidingWindowDetector().fit(PICTURES, [1] * 8, boxes=boxes)


def test_the_commands_fit_from_boxes_evaluate_and_set_a_damaged_picture_aside(cli, detector):
    Path("photos").mkdir()
    for name, picture in PICTURES.items():
        picture.save(f"photos/{name}")
    BOXES.assign(file="photos\\" + BOXES.file).rename(columns=str.upper).to_csv("boxes.csv", sep=";", index=False)
    cli("detector", "fit", "photos", "--boxes=boxes.csv", "-o", "model")
    evaluate = "detector", "evaluate", "model", "photos", "--boxes=boxes.csv"
    assert (
        json.loads(cli(*evaluate, "--json", "--iou=0.4").out) == detector.evaluate(PICTURES, BOXES, iou=0.4).as_dict()
    )
    assert "average precision" in cli(*evaluate, "--plot=curve.png").out
    assert Image.open("curve.png").width > 300

    PICTURES["0.png"].save("whole.jpg")
    Path("photos/1.jpg").write_bytes(Path("whole.jpg").read_bytes()[:900])
    predict = "detector", "predict", "model", "photos", "-o", "found.csv"
    assert "--rejects" in cli(*predict, code=3).err
    assert "Left out 1 picture" in cli(*predict, "--rejects=bad.csv").err
    assert (pl.read_csv("found.csv").height, pl.read_csv("bad.csv")["file"].to_list()) == (14, ["photos/1.jpg"])
    Path("photos/2.jpg").symlink_to("nowhere.jpg")
    assert "Left out 2 picture" in cli(*predict, "--rejects=bad.csv").err
    Path("photos").rename("others")
    for name in ("1.jpg", "2.jpg"):
        Path("others", name).unlink()
    assert "in another folder" in cli("detector", "evaluate", "model", "others", "--boxes=boxes.csv").err


def test_the_command_reads_patches_from_numpy_files(cli):
    patches, labels = arrow_patches(n_each=30)
    np.savez("all.npz", images=patches, labels=labels.astype(int))
    np.save("arrows.npy", patches[labels])
    np.save("others.npy", patches[~labels])
    for sources in (["all.npz"], ["arrows.npy", "others.npy"]):
        assert "30 positive and 60 negative" in cli("detector", "fit", *sources, "-o", "model").err
    assert "--backgrounds" in cli("detector", "fit", "arrows.npy", "-o", "model", code=2).err


def test_the_defaults_find_the_faces_in_real_photographs(public_data):
    faces = public_data / "faces"
    detector = SlidingWindowDetector().fit(
        np.load(faces / "caltech_crops.npz")["images"], backgrounds=faces / "backgrounds"
    )
    result = detector.evaluate(faces / "photos", faces / "photos.csv", iou=0.3, min_size=30)
    assert result.average_precision >= 0.93  # that of OpenCV's alt2 cascade
    assert result.recall >= 0.85
    assert result.false_boxes <= result.pictures == 65
