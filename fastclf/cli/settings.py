"""Parse the text of ``--set``, ``--grid``, ``--loss`` and ``--date-format`` into Python values."""

import ast
import re
from collections.abc import Collection, Sequence
from typing import Any

import fastclf
from fastclf.cli.console import say
from fastclf.core.parameters import choice
from fastclf.errors import ParameterError, listing, quote, suggestion
from fastclf.estimators.presets import preset
from fastclf.registry import TEXT_ENCODERS, entry_of

BASES = {"polynomial": "PolynomialBasis", "rbf": "RBFBasis", "spline": "SplineBasis"}
_BASIS_ADVICE = (
    "Use --set basis=polynomial with basis__degree=3, basis=spline with basis__n_knots=8, "
    "or basis=rbf with basis__centers or basis__sigma."
)

_UNSCALED_METRICS = "cosine", "precomputed"
"""KNN's preset standardises the columns, but whoever asks for one of these metrics means it on the numbers as given."""

_PAIR_EXAMPLES = {"interactions": "sex:age,sex:class", "reference_levels": "dose:placebo,sex:female"}
"""The settings that are lists of pairs. If one is given again, its pairs are added."""

_KEYWORDS = {"true": True, "false": False, "none": None, "null": None, "inf": float("inf")}


def build_estimator(model: str, settings: Sequence[str] | None) -> Any:
    """Return the estimator that ``--model`` names, with the hyperparameters of ``--set``."""
    estimator = with_settings(preset(model, "--model"), model, settings)
    given = dict(_name_value_pairs("--set", settings))
    if given.get("metric") in _UNSCALED_METRICS and "scale" not in given:
        estimator.set_params(scale="auto")
    return estimator


def with_settings(estimator: Any, model: str, settings: Sequence[str] | None) -> Any:
    """Apply ``NAME=VALUE`` settings to an estimator, and return it. `model` is its name in error messages."""
    given: dict[str, Any] = {}
    # Nested names come last, so that a basis is set before its own parameters, such as basis__degree.
    for key, text in sorted(_name_value_pairs("--set", settings), key=lambda pair: "__" in pair[0]):
        expand_text_encoder(estimator, [key])
        if key not in (known := estimator.get_params()):
            needs_basis = "basis" in known and (
                key.startswith("basis__") or key in ("degree", "n_knots", "centers", "sigma")
            )
            advice = _BASIS_ADVICE if needs_basis else suggestion(key, known)
            raise ParameterError(f"{model} has no setting {quote(key)}. {advice}")
        value = _parse_setting(key, text)
        if key in _PAIR_EXAMPLES and type(value) is type(given.get(key)) and isinstance(value, list | dict):
            value = given[key] + value if isinstance(value, list) else given[key] | value
        given[key] = value
        if key != "basis" or type(value) is not type(known[key]):  # a preset's own basis keeps its settings
            estimator.set_params(**{key: value})
    return estimator


def setting_names(settings: Sequence[str] | None) -> set[str]:
    return {name for name, _ in _name_value_pairs("--set", settings)}


def expand_text_encoder(estimator: Any, names: Collection[str]) -> None:
    """Replace a named or default text encoder with its `BagOfWords`, if any of these names is a parameter of that."""
    encoder = estimator.get_params().get("text_encoder", False)
    if any(name.startswith("text_encoder__") for name in names) and isinstance(encoder, str | None):
        parameters = TEXT_ENCODERS[choice("text_encoder", encoder or "counts", TEXT_ENCODERS)]
        estimator.set_params(text_encoder=fastclf.BagOfWords(**parameters))


def adapt_to_script(estimator: Any, given: Collection[str], column: str, documents: list[str]) -> None:
    """Use character n-grams if a text column has no spaces between its words. The `given` settings stay as they are."""
    from fastclf.data.text_encoding import encoder_for_unspaced

    entry = entry_of(estimator)
    is_chosen = isinstance(estimator.text_encoder, str) or getattr(estimator.text_encoder, "analyzer", "word") != "word"
    if (
        is_chosen
        or {"text_encoder", "text_encoder__analyzer"}.intersection(given)
        or not (entry and entry.text_encoders)
    ):
        return
    if (name := encoder_for_unspaced(documents)) is None:
        return
    defaults = {f"text_encoder__{key}": value for key, value in TEXT_ENCODERS[name].items()} | dict(
        entry.tfidf_defaults
    )
    expand_text_encoder(estimator, defaults)
    estimator.set_params(**{key: value for key, value in defaults.items() if key not in given})
    say(f"Column {quote(column)} has no spaces between its words, so text is read as character n-grams.")


def build_grid(texts: Sequence[str] | None) -> dict[str, Any] | None:
    """Parse values of ``--grid``, such as ``C=0.1,1,10`` and ``n_neighbors=1..50``, into a hyperparameter grid."""
    from fastclf.selection.tune import MAX_SETTINGS

    grid: dict[str, list[Any]] = {}
    for key, text in _name_value_pairs("--grid", texts):
        values = grid.setdefault(key, [])
        if isinstance(listed := _parse_literal(text), list | tuple):
            values += listed
            continue
        for part in map(str.strip, text.split(",")):
            bounds = re.fullmatch(r"(\d{1,9}) *\.\. *(\d{1,9})", part)
            if bounds and int(bounds[2]) - int(bounds[1]) >= MAX_SETTINGS:
                raise ParameterError(f"{part} is too many values; the limit is {MAX_SETTINGS:,}. Use fewer.")
            values += range(int(bounds[1]), int(bounds[2]) + 1) if bounds else [_parse_setting(key, part)]
    return grid or None


def build_loss(texts: Sequence[str] | None, classes: list[Any]) -> Any:
    """Parse ``--loss``: a cost matrix such as ``[[0,1],[5,0]]``, or costs such as ``fn=5`` and ``TRUE:PREDICTED=5``."""
    from fastclf.data.spelling import Lookup

    if not texts:
        return None
    if len(texts) == 1 and isinstance(matrix := _parse_literal(texts[0]), list | tuple | dict):
        return matrix
    costs: dict[Any, Any] = {}
    lookup = Lookup(classes)
    for text in (part for each in texts for part in ([each] if ":" in each else each.split(","))):
        # A label may itself contain = or :, so split at the last =, and try every colon for a pair of known classes.
        key, _, cost = (part.strip() for part in text.rpartition("="))
        splits = [(key[: colon.start()], key[colon.end() :]) for colon in re.finditer(":", key)]
        class_pairs = [pair for pair in splits if None not in map(lookup.find, pair)]
        if not (key.lower() in ("fp", "fn") or len(class_pairs) == 1) or not isinstance(
            _parse_literal(cost), int | float
        ):
            raise ParameterError(
                f"--loss cannot be {quote(text)}. Write fn=COST, fp=COST, TRUE:PREDICTED=COST or a matrix such as "
                f"[[0,1],[5,0]], with the true classes in rows. The classes are {listing(classes)}."
            )
        costs[class_pairs[0] if class_pairs else key] = _parse_literal(cost)
    return costs


def build_date_formats(texts: Sequence[str] | None) -> dict[str, str]:
    """Parse values of ``--date-format``, such as ``born=%d/%m/%Y``, into a format for each column."""
    for text in texts or ():
        if "=" not in text:
            raise ParameterError(f"--date-format takes COLUMN=FORMAT, as in born=%d/%m/%Y, not {quote(text)}.")
    return {name.strip(): format for name, _, format in (text.rpartition("=") for text in texts or ())}


def _name_value_pairs(option: str, texts: Sequence[str] | None) -> list[tuple[str, str]]:
    for text in texts or ():
        if "=" not in text:
            raise ParameterError(f"{option} takes NAME=VALUE, not {quote(text)}.")
    return [(key.strip(), value.strip()) for key, _, value in (text.partition("=") for text in texts or ())]


def _parse_setting(key: str, text: str) -> Any:
    """Parse the value of one hyperparameter. The name of a basis expansion gives an instance of its class."""
    value = _parse_literal(text)
    if key == "basis" and value is not None:
        return getattr(fastclf, BASES[choice("basis", text.lower(), BASES)])()
    if key.endswith("stop_words") and isinstance(value, str) and "," in value:
        return value.split(",")
    if key in _PAIR_EXAMPLES and isinstance(value, str):
        pairs = [[side.strip() for side in re.split("[:=*]", part, maxsplit=1)] for part in text.split(",")]
        if any(len(pair) != 2 for pair in pairs):
            raise ParameterError(f"{key} cannot be {quote(text)}. Write it as in {key}={_PAIR_EXAMPLES[key]}.")
        return pairs if key == "interactions" else dict(pairs)
    return value


def _parse_literal(text: str) -> Any:
    """Parse a Python literal, or one of true, false, none, null and inf. Return any other text unchanged."""
    try:
        return _KEYWORDS[text.lower()] if text.lower() in _KEYWORDS else ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError):
        return text
