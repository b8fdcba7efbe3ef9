"""A model file round-trips, and one that is damaged or inconsistent is refused."""

import json
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fastclf
from fastclf import KNeighborsClassifier, LogisticRegression, PolynomialBasis, RBFBasis
from fastclf.errors import ModelFileError
from fastclf.io.model_file import checksum
from fastclf.io.model_state import StateReader, StateWriter
from fastclf.models.base import Model
from tests.samples import mixed_table

X, y = mixed_table(n_rows=60)
ESTIMATORS = [
    KNeighborsClassifier(class_weight="balanced"),
    LogisticRegression(basis=PolynomialBasis(), scale=True, inference=True),
    LogisticRegression(basis=RBFBasis(4)),
    fastclf.LinearDiscriminantAnalysis(),
    fastclf.QuadraticDiscriminantAnalysis(reg_param=0.1),
    fastclf.NaiveBayes({"count": "poisson"}),
    fastclf.CategoricalNB(),
    fastclf.DecisionTreeClassifier(),
    fastclf.RandomForestClassifier(2, max_depth=2),
    LogisticRegression(basis=fastclf.SplineBasis(4)),
]


@pytest.fixture(params=ESTIMATORS, ids=repr)
def path(request, tmp_path):
    clone(request.param).fit(X, y).save(tmp_path / "model.fclf")
    return tmp_path / "model.fclf"


def contents(path):
    """Return a model file's metadata, description and arrays."""
    with safe_open(path, "numpy") as file:
        return file.metadata(), json.loads(file.metadata()["description"]), load_file(path)


def rewritten(path, change):
    """Return the path of a changed copy whose checksum still matches, as a faulty writer might make."""
    metadata, description, arrays = contents(path)
    change(description, arrays)
    arrays = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    text = json.dumps(description)
    save_file(arrays, path.with_name("changed"), metadata | {"description": text, "checksum": checksum(text, arrays)})
    return path.with_name("changed")


@given(position=st.floats(0, 1, exclude_max=True), bit=st.integers(0, 7), truncate=st.booleans())
def test_a_flipped_bit_or_a_truncated_file_is_refused(path, position, bit, truncate):
    content = bytearray(path.read_bytes())
    offset = int(position * len(content))
    content[offset] ^= 1 << bit
    path.with_name("damaged").write_bytes(content[:offset] if truncate else content)
    with pytest.raises(ModelFileError, match="damaged"):
        fastclf.load(path.with_name("damaged"))


@pytest.mark.quick_sample(every=5)
@pytest.mark.parametrize("corrupt", [lambda a: a[1:], lambda a: a[..., None], lambda a: np.zeros_like(a, np.int16)])
def test_an_array_of_another_shape_or_type_is_refused(path, corrupt):
    np.testing.assert_array_equal(*(fastclf.load(p).predict(X) for p in (path, rewritten(path, lambda *_: None))))
    for name, array in contents(path)[2].items():
        if (corrupt(array).shape, corrupt(array).dtype) == (array.shape, array.dtype):
            continue  # an empty list, which has no first item to lose
        with pytest.raises(ModelFileError, match="damaged"):
            fastclf.load(rewritten(path, lambda _, arrays, name=name: arrays.update({name: corrupt(arrays[name])})))


def without_last_level(description, arrays):
    name = description["schema"]["columns"][1]["levels"]["tensor"]
    arrays[name] = np.frombuffer(json.dumps(json.loads(arrays[name].tobytes())[:-1]).encode(), np.uint8)


@pytest.mark.parametrize(
    "change",
    [
        lambda description, _: description["schema"]["columns"].pop(),
        without_last_level,
        lambda description, _: description["schema"]["columns"][0]["rules"].update(decimal="dot"),
        lambda description, _: description["schema"]["columns"][0]["rules"].update(na_values=[1]),
        lambda description, _: description["schema"]["columns"][0]["rules"].update(surprise=1),
        lambda description, _: description["classes"]["values"].pop(),
        lambda description, _: description.update(estimator="load"),
        lambda description, _: description["parameters"].update(surprise=1),
        lambda description, _: description.pop("state"),
    ],
)
def test_a_description_that_does_not_fit_is_refused(path, change):
    with pytest.raises(ModelFileError):
        fastclf.load(rewritten(path, change))


@pytest.mark.parametrize(
    ("name", "value"), [("labels", 3), ("labels", -1), ("codes", 99), ("codes", -1), ("scales", 0), ("numbers", np.inf)]
)
def test_a_knn_value_out_of_range_is_refused(tmp_path, name, value):
    KNeighborsClassifier().fit(X, y).save(tmp_path / "model")
    with pytest.raises(ModelFileError, match="damaged"):
        fastclf.load(rewritten(tmp_path / "model", lambda _, arrays: arrays[name].put(0, value)))


@pytest.mark.parametrize(
    ("name", "index", "value"),
    [
        *(("rights", 0, value) for value in (0, 1, -2, 10**6)),
        ("rights", 1, 0),
        ("rights", -1, 1),
        *(("columns", 0, value) for value in (-1, 4)),
        ("columns", -1, 99),
        ("thresholds", 0, np.nan),
        *(("level_starts", 1, value) for value in (-1, 10**6)),
        *(("levels", 0, value) for value in (-1, 99)),
        *(("counts.weights", 0, value) for value in (-1, np.nan)),
        *(("counts.classes", 0, value) for value in (-1, 3)),
        *(("counts.starts", 1, value) for value in (0, 10**6)),
    ],
)
def test_a_tree_that_points_out_of_range_or_in_a_cycle_is_refused(tmp_path, name, index, value):
    fastclf.DecisionTreeClassifier().fit(X, y).save(tmp_path / "model")
    with pytest.raises(ModelFileError, match="damaged"):
        fastclf.load(rewritten(tmp_path / "model", lambda _, arrays: arrays[f"nodes.{name}"].put(index, value)))


def test_a_file_from_a_later_version_or_another_program_says_so(path):
    metadata, _, arrays = contents(path)
    for other, message in [(metadata | {"format_version": "99"}, "newer fastclf"), (None, "not written by fastclf")]:
        save_file(arrays, path, other)
        with pytest.raises(ModelFileError, match=message):
            fastclf.load(path)


def test_a_model_with_a_users_function_refuses_to_save_and_leaves_the_old_file(path):
    before = path.read_bytes()
    with pytest.raises(ModelFileError, match="weights holds a function of your own"):
        KNeighborsClassifier(weights=np.exp).fit(X, y).save(path)
    assert path.read_bytes() == before


def test_levels_and_vocabularies_are_tensors_so_the_header_stays_small(tmp_path):
    words = [f"词{i}x" for i in range(3000)]
    rows = {"level": [*words[:-1], "half a pair \ud800"], "text": words, "y": [0, 1] * 1500}
    models = {
        "table": fastclf.NaiveBayes(text_features=["text"]).fit(rows, "y"),
        "bag": fastclf.BagOfWords(words).fit([]),
        "tagger": fastclf.SequenceTagger().fit([words], [rows["y"]]),
    }
    for name, model in models.items():
        model.save(tmp_path / name)
        assert len(contents(tmp_path / name)[0]["description"]) < 2000
    assert fastclf.load(tmp_path / "table").fitted_.schema == models["table"].fitted_.schema
    bag = fastclf.load(tmp_path / "bag")
    assert (bag.vocabulary, bag.vocabulary_) == (words, models["bag"].vocabulary_)
    assert fastclf.load(tmp_path / "tagger").predict([words[:9]]) == models["tagger"].predict([words[:9]])


class Member(NamedTuple):
    values: np.ndarray
    name: str


@dataclass
class Ensemble:
    members: list[Member]
    models: list[Model]


def test_the_format_holds_lists_of_records():
    tree = fastclf.DecisionTreeClassifier().fit(X, y).fitted_
    ensemble = Ensemble(
        [Member(np.arange(i), f"m{i}") for i in range(12)], [tree.model, replace(tree.model, smoothing=1)]
    )
    writer = StateWriter()
    state = json.loads(json.dumps(writer.record(ensemble)))
    found = StateReader(writer.tensors).record(Ensemble, state)
    assert [(each.values.tolist(), each.name) for each in found.members] == [
        (list(range(i)), f"m{i}") for i in range(12)
    ]
    for model, expected in zip(found.models, ensemble.models, strict=True):
        np.testing.assert_array_equal(model.probabilities(tree.encode(X)), expected.probabilities(tree.encode(X)))


@pytest.mark.parametrize(
    "basis", [make_column_transformer((StandardScaler(), [0])), make_pipeline(StandardScaler()), StandardScaler()]
)
def test_a_model_with_another_librarys_transformer_refuses_to_save(tmp_path, basis):
    with pytest.raises(ModelFileError, match=f"basis holds a {type(basis).__name__}"):
        LogisticRegression(basis=basis).fit(X[["count"]], y).save(tmp_path / "model")


@pytest.mark.parametrize("estimator", ESTIMATORS[3:7], ids=repr)
def test_a_generative_model_whose_classes_all_weigh_nothing_is_refused(tmp_path, estimator):
    def without_weight(_, arrays):
        [name] = [name for name in arrays if name in ("stats.weights", "scatter.weights")]
        arrays[name] = np.zeros_like(arrays[name])

    clone(estimator).fit(X, y).save(tmp_path / "model")
    with pytest.raises(ModelFileError, match="damaged"):
        fastclf.load(rewritten(tmp_path / "model", without_weight))
