"""From ``--model`` and ``--set`` to an estimator."""

import ast
from collections.abc import Mapping, Sequence
from typing import Any

import fastclf
from fastclf.errors import ParameterError, quote, suggestion
from fastclf.parameters import choice

MODELS: Mapping[str, tuple[str, Mapping[str, Any]]] = {
    "logistic": ("LogisticRegression", {"scale": True}),
    "knn": ("KNeighborsClassifier", {"scale": True}),
    "lda": ("LinearDiscriminantAnalysis", {"scale": True}),
    "qda": ("QuadraticDiscriminantAnalysis", {"scale": True, "reg_param": 0.01}),
    "naive-bayes": ("NaiveBayes", {}),
    "tree": ("DecisionTreeClassifier", {"ccp_alpha": 1e-4}),
}
"""Each model's estimator, and the defaults that suit real tables better than scikit-learn's."""

BASES = {"polynomial": "PolynomialBasis", "rbf": "RBFBasis"}
_BASIS_ADVICE = "Use --set basis=polynomial with basis__degree=3, or basis=rbf with basis__centers or basis__sigma."

_WORDS = {"true": True, "false": False, "none": None, "null": None, "inf": float("inf")}


def build_estimator(model: str, settings: Sequence[str]) -> Any:
    name, defaults = MODELS[model]
    estimator = getattr(fastclf, name)(**defaults)
    pairs = [[part.strip() for part in setting.partition("=")] for setting in settings]
    for key, equals, text in sorted(pairs, key=lambda pair: "__" in pair[0]):  # a basis before its settings
        if not equals:
            raise ParameterError(f"--set takes NAME=VALUE, not {quote(key)}.")
        if key not in (known := estimator.get_params()):
            needs_basis = "basis" in known and (key.startswith("basis__") or key in ("degree", "centers", "sigma"))
            advice = _BASIS_ADVICE if needs_basis else suggestion(key, known)
            raise ParameterError(f"{model} has no setting {quote(key)}. {advice}")
        value = _value(text)
        if key == "basis" and value is not None:
            value = getattr(fastclf, BASES[choice("basis", text.lower(), BASES)])()
        estimator.set_params(**{key: value})
    return estimator


def _value(text: str) -> Any:
    """A number, list or dict as Python writes it; true, false, none or inf; or else the text itself."""
    try:
        return _WORDS[text.lower()] if text.lower() in _WORDS else ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError):
        return text
