"""Make a classifier from its short name."""

from typing import Any

from fastclf.core.parameters import choice
from fastclf.registry import PRESETS


def preset(name: str, argument: str = "A model") -> Any:
    """Return a new estimator with the defaults that go with its short name. `argument` names it in an error."""
    entry = PRESETS[choice(argument, name.strip().lower().replace("_", "-"), PRESETS)]
    return entry.estimator_class()(**entry.defaults)
