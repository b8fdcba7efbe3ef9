"""Make a classifier from its short name."""

from pkgutil import resolve_name
from typing import Any

from fastclf.core.parameters import choice
from fastclf.registry import PRESETS


def preset(name: str, argument: str = "A model") -> Any:
    """Return a new estimator, given a short name such as "knn", with the defaults that go with that name.

    `argument` is what the error message calls the name if it is unknown.
    """
    entry = PRESETS[choice(argument, name.strip().lower().replace("_", "-"), PRESETS)]
    estimator = entry.estimator_class()()
    if entry.basis:
        estimator.set_params(basis=resolve_name(entry.basis)())
    return estimator.set_params(**entry.defaults)
