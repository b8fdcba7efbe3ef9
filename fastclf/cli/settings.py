"""From the text of ``--set``, ``--grid``, ``--loss`` and ``--date-format`` to values."""

import ast
import re
from collections.abc import Sequence
from typing import Any

import fastclf
from fastclf.core.parameters import choice
from fastclf.errors import ParameterError, listing, quote, suggestion
from fastclf.estimators.presets import preset

BASES = {"polynomial": "PolynomialBasis", "rbf": "RBFBasis"}
_BASIS_ADVICE = "Use --set basis=polynomial with basis__degree=3, or basis=rbf with basis__centers or basis__sigma."

_WORDS = {"true": True, "false": False, "none": None, "null": None, "inf": float("inf")}


def build_estimator(model: str, settings: Sequence[str] | None) -> Any:
    return with_settings(preset(model, "--model"), model, settings)


def with_settings(estimator: Any, model: str, settings: Sequence[str] | None) -> Any:
    for key, text in sorted(_pairs("--set", settings), key=lambda pair: "__" in pair[0]):  # a basis before its settings
        if key not in (known := estimator.get_params()):
            needs_basis = "basis" in known and (key.startswith("basis__") or key in ("degree", "centers", "sigma"))
            advice = _BASIS_ADVICE if needs_basis else suggestion(key, known)
            raise ParameterError(f"{model} has no setting {quote(key)}. {advice}")
        estimator.set_params(**{key: _setting(key, text)})
    return estimator


def build_grid(texts: Sequence[str] | None) -> dict[str, Any] | None:
    """From the likes of ``C=0.1,1,10`` and ``n_neighbors=1..50``."""
    from fastclf.selection.tune import MAX_SETTINGS

    grid: dict[str, list[Any]] = {}
    for key, text in _pairs("--grid", texts):
        values = grid.setdefault(key, [])
        if isinstance(listed := _value(text), list | tuple):
            values += listed
            continue
        for part in map(str.strip, text.split(",")):
            ends = re.fullmatch(r"(\d{1,9}) *\.\. *(\d{1,9})", part)
            if ends and int(ends[2]) - int(ends[1]) >= MAX_SETTINGS:
                raise ParameterError(f"{part} is too many values; the limit is {MAX_SETTINGS:,}. Use fewer.")
            values += range(int(ends[1]), int(ends[2]) + 1) if ends else [_setting(key, part)]
    return grid or None


def build_loss(texts: Sequence[str] | None, classes: list[Any]) -> Any:
    """A matrix such as ``[[0,1],[5,0]]``, or else costs such as ``fn=5`` and ``TRUE:PREDICTED=5``."""
    from fastclf.data.spelling import Lookup

    if not texts:
        return None
    if len(texts) == 1 and isinstance(matrix := _value(texts[0]), list | tuple | dict):
        return matrix
    costs, lookup = dict[Any, Any](), Lookup(classes)
    for text in (part for each in texts for part in ([each] if ":" in each else each.split(","))):
        key, _, cost = (part.strip() for part in text.rpartition("="))  # a label may hold = and : too
        cuts = [(key[: colon.start()], key[colon.end() :]) for colon in re.finditer(":", key)]
        pairs = [pair for pair in cuts if None not in map(lookup.find, pair)]
        if not (key.lower() in ("fp", "fn") or len(pairs) == 1) or not isinstance(_value(cost), int | float):
            raise ParameterError(
                f"--loss cannot be {quote(text)}. Write fn=COST, fp=COST, TRUE:PREDICTED=COST or a matrix such as "
                f"[[0,1],[5,0]], with the true classes in rows. The classes are {listing(classes)}."
            )
        costs[pairs[0] if pairs else key] = _value(cost)
    return costs


def build_date_formats(texts: Sequence[str] | None) -> dict[str, str]:
    """From the likes of ``born=%d/%m/%Y``."""
    for text in texts or ():
        if "=" not in text:
            raise ParameterError(f"--date-format takes COLUMN=FORMAT, as in born=%d/%m/%Y, not {quote(text)}.")
    return {name.strip(): format for name, _, format in (text.rpartition("=") for text in texts or ())}


def _pairs(option: str, texts: Sequence[str] | None) -> list[tuple[str, str]]:
    for text in texts or ():
        if "=" not in text:
            raise ParameterError(f"{option} takes NAME=VALUE, not {quote(text)}.")
    return [(key.strip(), value.strip()) for key, _, value in (text.partition("=") for text in texts or ())]


def _setting(key: str, text: str) -> Any:
    value = _value(text)
    if key == "basis" and value is not None:
        return getattr(fastclf, BASES[choice("basis", text.lower(), BASES)])()
    return value


def _value(text: str) -> Any:
    """A number, list or dict as Python writes it; true, false, none or inf; or else the text itself."""
    try:
        return _WORDS[text.lower()] if text.lower() in _WORDS else ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError):
        return text
