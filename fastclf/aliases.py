"""The old names of classes and fields, which the pickles and model files of earlier releases still use.

To move or rename a class that is stored, add it to `MOVED_CLASSES`. If its old module remains, that module also needs
the line ``__getattr__ = released_names(__name__)``. To rename a stored field, add it to `RENAMED_FIELDS`, and leave the
order of the fields as it is.
"""

import sys
from collections.abc import Callable
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

MOVED_CLASSES = {
    "data.values:Kind": "data.values:ColumnType",
    "estimators.bag:BagOfWords": "applications.text.estimator:BagOfWords",
    "estimators.detector:SlidingWindowDetector": "applications.detector.estimator:SlidingWindowDetector",
    "estimators.tagger:SequenceTagger": "applications.tagger.estimator:SequenceTagger",
    "models.bag:Bag": "applications.text.model:Vocabulary",
    "models.detector.boxes:Box": "applications.detector.boxes:Box",
    "models.detector.model:Detector": "applications.detector.model:Detector",
    "models.detector.model:Window": "applications.detector.model:Window",
    "models.generative.naive_bayes:Naive": "models.generative.naive_bayes:NaiveBayesModel",
    "models.generative.tallies:Tallies": "models.generative.sufficient_stats:SufficientStats",
    "models.knn.model:Neighbours": "models.knn.model:KnnModel",
    "models.linear.model:Linear": "models.linear.model:LinearModel",
    "models.linear.report:Pace": "models.linear.report:OnlineState",
    "models.linear.report:Report": "models.linear.report:FitReport",
    "models.survey:Survey": "models.column_stats:ColumnStats",
    "models.tagger.model:Tagger": "applications.tagger.model:Tagger",
    "summary:Section": "display.summary:Section",
    "summary:Summary": "display.summary:Summary",
}
"""Each old path within the package, with the current one."""

REMOVED_MODULES = [
    "estimators.bag",
    "estimators.detector",
    "estimators.tagger",
    "models.bag",
    "models.detector",
    "models.detector.boxes",
    "models.detector.model",
    "models.generative.tallies",
    "models.survey",
    "models.tagger",
    "models.tagger.model",
    "summary",
]
"""The modules in those old paths that have no file any more, and their packages."""

RENAMED_FIELDS = {
    "Column": {"kind": "type"},
    "FitReport": {"redundant": "collinear", "pace": "online_state"},
    "NaiveBayesModel": {"tallies": "stats"},
    "Nodes": {"gaps_go_left": "missing_go_left", "has_gaps": "has_missing"},
    "OnlineState": {"stiffness": "step_curvature"},
    "Polynomial": {"gapped": "indicator_columns"},
    "Radial": {"gapped": "indicator_columns"},
    "Tagger": {"places": "weight_indices"},
    "Terms": {"survey": "column_stats", "gapped": "indicator_columns"},
}
"""By the current name of the class, each old name of a field with the current one."""

_RENAMED_CLASSES = {old.partition(":")[2]: new.partition(":")[2] for old, new in MOVED_CLASSES.items()}


def current_class_name(stored_name: str) -> str:
    """Return today's name for a class that a model file names."""
    return _RENAMED_CLASSES.get(stored_name, stored_name)


def current_field(record_class: type, stored_name: str) -> str:
    """Return today's name for a field that a model file or a pickle names."""
    return RENAMED_FIELDS.get(record_class.__name__, {}).get(stored_name, stored_name)


def released_names(module: str) -> Callable[[str], Any]:
    """Return a ``__getattr__`` for a module, which finds the classes that it used to hold."""

    def find(name: str) -> Any:
        old_path = f"{module.removeprefix('fastclf.')}:{name}"
        if old_path not in MOVED_CLASSES:
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        return resolve_name(f"fastclf.{MOVED_CLASSES[old_path]}")

    return find


def install_moved_modules() -> None:
    """Make each removed module importable. It imports nothing until a class is looked up in it."""
    for name in REMOVED_MODULES:
        module = ModuleType(f"fastclf.{name}")
        vars(module).update(__getattr__=released_names(module.__name__), __path__=[])
        sys.modules[module.__name__] = module
