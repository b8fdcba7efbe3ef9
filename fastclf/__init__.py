"""Classical classifiers that are fast, exact, and take real tables.

Names are imported on first use, so that the command line starts without scikit-learn.
"""

from importlib import import_module
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from fastclf.aliases import install_moved_modules
from fastclf.registry import ESTIMATORS, class_path

if TYPE_CHECKING:  # for editors and type checkers alone
    from fastclf import discriminant_analysis as discriminant_analysis
    from fastclf import distributions as distributions
    from fastclf import ensemble as ensemble
    from fastclf import errors as errors
    from fastclf import linear_model as linear_model
    from fastclf import metrics as metrics
    from fastclf import naive_bayes as naive_bayes
    from fastclf import neighbors as neighbors
    from fastclf import report as report
    from fastclf import tree as tree
    from fastclf.applications.detector.estimator import SlidingWindowDetector as SlidingWindowDetector
    from fastclf.applications.tagger.estimator import SequenceTagger as SequenceTagger
    from fastclf.applications.tagger.reading import read_conll as read_conll
    from fastclf.applications.tagger.reading import read_conllu as read_conllu
    from fastclf.applications.text.estimator import BagOfWords as BagOfWords
    from fastclf.batch.inspecting import inspect as inspect
    from fastclf.data.scan import scan as scan
    from fastclf.estimators.bases import PolynomialBasis as PolynomialBasis
    from fastclf.estimators.bases import RBFBasis as RBFBasis
    from fastclf.estimators.bases import SplineBasis as SplineBasis
    from fastclf.estimators.discriminant import LinearDiscriminantAnalysis as LinearDiscriminantAnalysis
    from fastclf.estimators.discriminant import QuadraticDiscriminantAnalysis as QuadraticDiscriminantAnalysis
    from fastclf.estimators.forest import RandomForestClassifier as RandomForestClassifier
    from fastclf.estimators.glm import GeneralizedLinearModel as GeneralizedLinearModel
    from fastclf.estimators.glm import LinearRegression as LinearRegression
    from fastclf.estimators.knn import KNeighborsClassifier as KNeighborsClassifier
    from fastclf.estimators.logistic import LogisticRegression as LogisticRegression
    from fastclf.estimators.naive_bayes import NaiveBayes as NaiveBayes
    from fastclf.estimators.naive_bayes_presets import BernoulliNB as BernoulliNB
    from fastclf.estimators.naive_bayes_presets import CategoricalNB as CategoricalNB
    from fastclf.estimators.naive_bayes_presets import GaussianNB as GaussianNB
    from fastclf.estimators.naive_bayes_presets import MultinomialNB as MultinomialNB
    from fastclf.estimators.neighbours import NearestNeighbors as NearestNeighbors
    from fastclf.estimators.saving import load as load
    from fastclf.estimators.tree import DecisionTreeClassifier as DecisionTreeClassifier
    from fastclf.estimators.warmup import warmup as warmup
    from fastclf.models.knn.pairwise import pairwise_distances as pairwise_distances
    from fastclf.selection.compare import compare as compare
    from fastclf.selection.tune import tune as tune

__version__ = "0.1.0"

install_moved_modules()

_PATHS = {name: class_path(entry.estimator) for name, entry in ESTIMATORS.items()} | {
    "compare": "fastclf.selection.compare:compare",
    "inspect": "fastclf.batch.inspecting:inspect",
    "load": "fastclf.estimators.saving:load",
    "pairwise_distances": "fastclf.models.knn.pairwise:pairwise_distances",
    "read_conll": "fastclf.applications.tagger.reading:read_conll",
    "read_conllu": "fastclf.applications.tagger.reading:read_conllu",
    "scan": "fastclf.data.scan:scan",
    "tune": "fastclf.selection.tune:tune",
    "warmup": "fastclf.estimators.warmup:warmup",
}
_SCIKIT_LEARN_MODULES = "discriminant_analysis", "ensemble", "linear_model", "naive_bayes", "neighbors", "tree"
_MODULES = "distributions", "errors", "metrics", "report", *_SCIKIT_LEARN_MODULES

_NEEDING_EXTRAS = "SlidingWindowDetector", "report"

# `import *` must need no extra, and must not replace a variable of the user's, such as `tree`, with a module.
__all__ = [name for name in (*_PATHS, *_MODULES) if name not in (*_NEEDING_EXTRAS, *_SCIKIT_LEARN_MODULES)]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"{__name__}.{name}")
    if name in _PATHS:
        return resolve_name(_PATHS[name])
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*_PATHS, *_MODULES, "__version__"]
