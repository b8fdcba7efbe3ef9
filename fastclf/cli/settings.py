"""From ``--model`` and ``--set`` to an estimator."""

import ast
from collections.abc import Mapping, Sequence
from typing import Any

import fastclf
from fastclf.errors import ParameterError, quote, suggestion

MODELS: Mapping[str, tuple[str, Mapping[str, Any]]] = {
    "knn": ("KNeighborsClassifier", {"scale": True}),
}
"""Each model's estimator, and the defaults that suit real tables better than scikit-learn's."""

_WORDS = {"true": True, "false": False, "none": None, "null": None, "inf": float("inf")}


def build_estimator(model: str, settings: Sequence[str]) -> Any:
    name, defaults = MODELS[model]
    estimator = getattr(fastclf, name)(**defaults)
    known = estimator.get_params(deep=False)
    for setting in settings:
        key, equals, text = (part.strip() for part in setting.partition("="))
        if not equals:
            raise ParameterError(f"--set takes NAME=VALUE, not {quote(setting)}.")
        if key not in known:
            raise ParameterError(f"{model} has no setting {quote(key)}. {suggestion(key, known)}")
        estimator.set_params(**{key: _value(text)})
    return estimator


def _value(text: str) -> Any:
    """A number, list or dict as Python writes it; true, false, none or inf; or else the text itself."""
    try:
        return _WORDS[text.lower()] if text.lower() in _WORDS else ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError):
        return text
