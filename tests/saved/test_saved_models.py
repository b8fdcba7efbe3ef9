"""A model file or a pickle from any release opens, and gives the answers that it gave then."""

import json
import pickle

import numpy as np
import pytest

import fastclf
from fastclf.errors import DataWarning
from fastclf.io.model_file import FORMAT_VERSION, read_model
from fastclf.io.model_state import model_type_of
from fastclf.registry import MODEL_TYPES
from tests.samples import ARROW
from tests.saved.write import HERE, answers, rows_of


def short_name(path):
    return f"{path.parent.name}/{path.stem}"


def assert_gives_the_recorded_answers(model, path):
    expected = json.loads(path.with_suffix(".json").read_text("utf-8"))
    found = answers(model, rows_of(expected.pop("rows")))
    for method, values in expected.items():
        rel = 1e-5 if "detector" in path.stem else 1e-9  # its features are float32
        assert found[method] == (pytest.approx(values, rel) if isinstance(values[0], float) else values)
    assert str(model.summary())


@pytest.mark.parametrize("path", sorted(HERE.glob("*/*.fclf")), ids=short_name)
def test_a_saved_model_gives_its_answers(path, tmp_path):
    model = fastclf.load(path)
    model.save(tmp_path / "again")
    assert_gives_the_recorded_answers(model, path)
    assert_gives_the_recorded_answers(fastclf.load(tmp_path / "again"), path)


@pytest.mark.parametrize("path", sorted(HERE.glob("pickles/*/*.pickle")), ids=short_name)
def test_a_pickled_model_gives_its_answers(path):
    model = pickle.loads(path.read_bytes())
    assert_gives_the_recorded_answers(model, path)
    assert_gives_the_recorded_answers(pickle.loads(pickle.dumps(model)), path)


@pytest.mark.parametrize("path", sorted(HERE.glob("pickles/*/*.pickle")), ids=short_name)
def test_pickling_again_drops_the_caches_that_depend_on_the_cpu(path):
    """The stored pickles hold caches for AVX2, which would give wrong scores at another vector width."""
    model = pickle.loads(path.read_bytes())
    pickled_before_use = pickle.dumps(model)
    assert_gives_the_recorded_answers(model, path)
    assert b"fastclf.kernels.strips" not in pickled_before_use
    assert b"fastclf.kernels.strips" not in pickle.dumps(model)


def test_every_estimator_and_model_type_has_a_file_in_todays_format():
    saved = list(map(read_model, HERE.glob(f"{FORMAT_VERSION}/*.fclf")))
    assert {each.estimator for each in saved} == {name for name in dir(fastclf) if name[0].isupper()}
    assert {model_type_of(each.model) for each in saved} == MODEL_TYPES.keys()


def test_a_detector_of_the_first_release_still_scans():
    [box] = fastclf.load(HERE / "1/detector.fclf").detect(np.pad(ARROW, [(30, 10), (50, 24)]), max_boxes=1)
    assert box[:4] == (58, 40, 16, 20)


def test_a_model_that_format_1_saved_without_its_vocabulary_says_so():
    with pytest.warns(DataWarning, match="without the vocabulary"):
        model = fastclf.load(HERE / "bag-as-basis.fclf")
    assert model.predict_proba([[1, 1, 0, 0, 0, 0]])[0] == pytest.approx([0.70676259, 0.29323741])
