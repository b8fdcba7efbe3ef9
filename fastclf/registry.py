"""The one list of estimators. The package's exports, model files, `--model`, `compare`, `tune` and `warmup` read it.

A class is named by its path, as in ``module:Class``, so that it is imported only when it is needed.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import Any


@dataclass(frozen=True)
class Entry:
    """All that fastclf must know of one estimator."""

    estimator: str | type
    model: str | type
    """The `Model` that holds its fitted state."""
    model_type: str
    """What a model file calls that `Model`. It can never change."""
    short_name: str | None = None
    """Its name for `--model` and `compare`. A classifier that has one is in every comparison."""
    defaults: Mapping[str, Any] = field(default_factory=dict)
    """The parameters that go with the short name, where others suit real tables better than scikit-learn's."""
    basis: str | None = None
    """The path of a basis expansion that goes with the short name. It tells such a preset from the plain estimator."""
    grid: Mapping[str, Sequence[Any]] | None = None
    """The values that `tune` tries by default."""
    text_encoders: Sequence[str] = ()
    """The names in `TEXT_ENCODERS` that `compare` and `tune` try on a table with text."""
    tfidf_defaults: Mapping[str, Any] = field(default_factory=dict)
    """The parameters that suit TF-IDF, whose values are much smaller than counts."""
    text_grid: Mapping[str, Sequence[Any]] | None = None
    """The values that `tune` tries with each text encoder, if `grid` would take too long."""
    warmup: str | None = None
    """The path of a function that takes a float type, and runs each of the model's kernels on it."""

    @property
    def name(self) -> str:
        return class_path(self.estimator).partition(":")[2]

    def estimator_class(self) -> Any:
        return resolve_name(self.estimator) if isinstance(self.estimator, str) else self.estimator

    def model_class(self) -> Any:
        return resolve_name(self.model) if isinstance(self.model, str) else self.model


def class_path(given: str | type) -> str:
    return given if isinstance(given, str) else f"{given.__module__}:{given.__name__}"


ESTIMATORS: dict[str, Entry] = {}
"""By the estimator's class name."""

PRESETS: dict[str, Entry] = {}
"""By short name. The first is the default."""

MODEL_TYPES: dict[str, Entry] = {}
"""By the name in model files."""

_TFIDF = {"tfidf": True, "sublinear_tf": True}

TEXT_ENCODERS: dict[str, dict[str, Any]] = {
    "counts": {},
    "tfidf": _TFIDF,
    "bigrams": {**_TFIDF, "ngram_range": (1, 2), "min_df": 2},
    "characters": {**_TFIDF, "analyzer": "char_wb", "ngram_range": (1, 4), "min_df": 2},
    "character-pairs": {**_TFIDF, "analyzer": "char_wb", "ngram_range": (1, 2), "min_df": 2},
}
"""The names that `text_encoder` takes, each with its parameters of `BagOfWords`."""


def register(entry: Entry) -> None:
    if entry.basis is None:
        ESTIMATORS[entry.name] = entry
    MODEL_TYPES.setdefault(entry.model_type, entry)
    if entry.short_name:
        PRESETS[entry.short_name] = entry


def entry_of(estimator: object) -> Entry | None:
    """Return an estimator's entry. Another library's class of the same name has none."""
    entry = ESTIMATORS.get(type(estimator).__name__)
    if entry is None or class_path(entry.estimator) != class_path(type(estimator)):
        return None
    basis = class_path(type(getattr(estimator, "basis", None)))
    return next((each for each in PRESETS.values() if (each.name, each.basis) == (entry.name, basis)), entry)


def _round_numbers(first_power: int, last_power: int, digits: Sequence[int]) -> list[float]:
    """Return numbers such as 0.01, 0.03 and 0.1, from one power of ten to another."""
    numbers = [float(f"{digit}e{power}") for power in range(first_power, last_power) for digit in digits]
    return [*numbers, 10.0**last_power]


def _model(path: str, model_type: str, warmup: str | None = None) -> dict[str, Any]:
    return {
        "model": f"fastclf.{path}",
        "model_type": model_type,
        "warmup": warmup and f"fastclf.estimators.warmup:{warmup}",
    }


_LINEAR = _model("models.linear.model:LinearModel", "linear", "linear_models")
_KNN = _model("models.knn.model:KnnModel", "knn", "nearest_neighbours")
_DISCRIMINANT = _model("models.generative.discriminant:Discriminant", "discriminant", "generative_models")
_NAIVE_BAYES = _model("models.generative.naive_bayes:NaiveBayesModel", "naive bayes", "generative_models")
_ALPHAS = {"alpha": [1.0, 0.01, 0.1, 0.3, 3.0, 10.0]}
_VARIANCE_SMOOTHINGS = {"var_smoothing": [1e-9, 1e-6, 1e-4, 0.01, 0.1, 1.0]}

_BUILT_IN = [
    Entry(
        "fastclf.estimators.logistic:LogisticRegression",
        **_LINEAR,
        short_name="logistic",
        defaults={"scale": True},
        grid={"C": _round_numbers(-3, 3, [1, 3])},
        text_encoders=("counts", "tfidf", "bigrams", "characters"),
        tfidf_defaults={"C": 10.0},
        text_grid={"C": [0.3, 1.0, 3.0, 10.0, 30.0]},
    ),
    Entry(
        "fastclf.estimators.knn:KNeighborsClassifier",
        **_KNN,
        short_name="knn",
        defaults={"scale": True, "smoothing": 1.0},
        grid={"weights": ["uniform", "distance"], "n_neighbors": range(1, 51)},
        text_encoders=("counts", "tfidf"),
    ),
    Entry(
        "fastclf.estimators.discriminant:LinearDiscriminantAnalysis",
        **_DISCRIMINANT,
        short_name="lda",
        defaults={"scale": True},
        grid={"shrinkage": [0.0, 0.001, 0.01, 0.03, 0.1, 0.2, 0.4, 0.6, 0.8]},
    ),
    Entry(
        "fastclf.estimators.discriminant:QuadraticDiscriminantAnalysis",
        **_DISCRIMINANT,
        short_name="qda",
        defaults={"scale": True, "reg_param": 0.01},
        grid={"reg_param": [0.0001, 0.001, 0.003, 0.01, 0.03, 0.1, 0.2, 0.4, 0.6, 0.8]},
    ),
    Entry(
        "fastclf.estimators.naive_bayes:NaiveBayes",
        **_NAIVE_BAYES,
        short_name="naive-bayes",
        defaults={"var_smoothing": 1e-4},
        grid=_ALPHAS | _VARIANCE_SMOOTHINGS,
        text_encoders=("counts", "tfidf", "characters"),
        tfidf_defaults={"alpha": 0.1},
        text_grid={"alpha": [1.0, 0.01, 0.03, 0.1, 0.3]},
    ),
    Entry(
        "fastclf.estimators.tree:DecisionTreeClassifier",
        **_model("models.tree.model:Tree", "tree", "decision_trees"),
        short_name="tree",
        defaults={"criterion": "entropy", "ccp_alpha": 3e-4, "smoothing": 0.5, "min_samples_level": "auto"},
        grid={"criterion": ["gini", "entropy"], "ccp_alpha": [*_round_numbers(-5, -1, [1, 2, 3, 5])[::-1], 0.0]},
    ),
    Entry(
        "fastclf.estimators.forest:RandomForestClassifier",
        **_model("models.forest.model:Forest", "forest", "decision_trees"),
        short_name="forest",
        defaults={"n_estimators": 300, "min_samples_split": 8},
        grid={"max_features": ["sqrt", 0.5], "min_samples_split": [2, 8, 30]},
    ),
    Entry(
        "fastclf.estimators.logistic:LogisticRegression",
        **_LINEAR,
        short_name="gam",
        basis="fastclf.estimators.bases:SplineBasis",
        defaults={"basis__scale": True},
        text_encoders=("counts",),
        grid={"basis__n_knots": [5, 12, 20], "C": _round_numbers(-2, 1, [1, 3])},
    ),
    Entry("fastclf.estimators.neighbours:NearestNeighbors", **_KNN),
    Entry("fastclf.estimators.naive_bayes_presets:GaussianNB", **_NAIVE_BAYES, grid=_VARIANCE_SMOOTHINGS),
    Entry("fastclf.estimators.naive_bayes_presets:BernoulliNB", **_NAIVE_BAYES, grid=_ALPHAS),
    Entry("fastclf.estimators.naive_bayes_presets:CategoricalNB", **_NAIVE_BAYES, grid=_ALPHAS),
    Entry("fastclf.estimators.naive_bayes_presets:MultinomialNB", **_NAIVE_BAYES, grid=_ALPHAS),
    Entry("fastclf.estimators.glm:GeneralizedLinearModel", **_LINEAR),
    Entry("fastclf.estimators.glm:LinearRegression", **_LINEAR),
    Entry("fastclf.estimators.bases:PolynomialBasis", **_model("models.bases:Polynomial", "polynomial basis")),
    Entry("fastclf.estimators.bases:SplineBasis", **_model("models.splines:Spline", "spline basis")),
    Entry("fastclf.estimators.bases:RBFBasis", **_model("models.bases:Radial", "radial basis")),
    Entry(
        "fastclf.applications.text.estimator:BagOfWords", **_model("applications.text.model:Vocabulary", "bag of words")
    ),
    Entry(
        "fastclf.applications.tagger.estimator:SequenceTagger", **_model("applications.tagger.model:Tagger", "tagger")
    ),
    Entry(
        "fastclf.applications.detector.estimator:SlidingWindowDetector",
        **_model("applications.detector.model:Detector", "detector"),
    ),
]

for _entry in _BUILT_IN:
    register(_entry)
