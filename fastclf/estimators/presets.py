"""The families by their short names, with defaults that suit real tables better than scikit-learn's."""

from collections.abc import Mapping
from typing import Any

import fastclf
from fastclf.parameters import choice

PRESETS: Mapping[str, tuple[str, Mapping[str, Any]]] = {
    "logistic": ("LogisticRegression", {"scale": True}),
    "knn": ("KNeighborsClassifier", {"scale": True}),
    "lda": ("LinearDiscriminantAnalysis", {"scale": True}),
    "qda": ("QuadraticDiscriminantAnalysis", {"scale": True, "reg_param": 0.01}),
    "naive-bayes": ("NaiveBayes", {}),
    "tree": ("DecisionTreeClassifier", {"ccp_alpha": 1e-4}),
}


def preset(name: str, argument: str = "A model") -> Any:
    """A new estimator of the family."""
    estimator, defaults = PRESETS[choice(argument, name.strip().lower().replace("_", "-"), PRESETS)]
    return getattr(fastclf, estimator)(**defaults)
