"""The model file: one safetensors file of arrays, with a JSON description. Nothing is pickled.

`docs/model-file.md` gives the format. Any change to it, or to the fields of a `Model`, needs a
default for files that lack it or else a new FORMAT_VERSION with a migration.
"""

import hashlib
import json
import zlib
from collections.abc import Mapping, Set
from dataclasses import asdict, fields, is_dataclass
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, get_args, get_type_hints

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

import fastclf
from fastclf.arrays import Array
from fastclf.data.column import Column
from fastclf.data.schema import Schema
from fastclf.data.values import Kind
from fastclf.errors import ModelFileError, quote
from fastclf.io.atomic import replacing
from fastclf.metrics.decision import Decision
from fastclf.models.base import Fitted, Model, expect
from fastclf.models.families import FAMILIES, family_class, family_of

FORMAT_VERSION = 1


class Recipe(NamedTuple):
    """A parameter that was an estimator, as it is read: building one would import scikit-learn."""

    estimator: str
    parameters: Mapping[str, Any]


def _contents(fitted: Fitted) -> tuple[str, dict[str, Array]]:
    """The description and the arrays."""
    family = family_of(fitted.model)
    parameters = {name: _to_json(value, name) for name, value in fitted.parameters.items()}
    arrays: dict[str, Array] = {}
    state = _take_apart(fitted.model, "", arrays)
    classes = fitted.classes.astype(str) if fitted.classes.dtype.kind in "MS" else fitted.classes
    description = json.dumps(
        {
            "written_by": fastclf.__version__,
            "estimator": fitted.estimator,
            "parameters": parameters,
            "target": fitted.target,
            "schema": asdict(fitted.schema),
            "classes": {"dtype": fitted.classes.dtype.str, "values": _to_json(classes.tolist(), "y")},
            "decision": fitted.decision.as_dict(),
            "family": family,
            "state": state,
        }
    )
    return description, arrays


def digest(fitted: Fitted) -> str:
    """Equal for two models only if their files would say the same."""
    description, arrays = _contents(fitted)
    found = hashlib.sha256(description.encode())
    for name in sorted(arrays):
        found.update(arrays[name].reshape(-1).view(np.uint8).data)
    return found.hexdigest()


def write_model(fitted: Fitted, path: str | PathLike[str]) -> None:
    description, arrays = _contents(fitted)
    metadata = {
        "format": "fastclf",
        "format_version": str(FORMAT_VERSION),
        "description": description,
        "checksum": checksum(description, arrays),
    }
    with replacing(path) as stream:
        stream.write(save(arrays, metadata))


def read_model(path: str | PathLike[str]) -> Fitted:
    """Read and check a model file. One that cannot be opened at all raises `OSError`."""
    Path(path).open("rb").close()  # the usual errors, with the file's name; safetensors' own lack it
    try:
        with safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            if metadata.get("format") != "fastclf":
                raise ModelFileError("it was not written by fastclf")
            newer = int(metadata["format_version"]) > FORMAT_VERSION
            names = [] if newer else file.keys()
            arrays = {name: file.get_tensor(name) for name in names}
        if not newer:
            expect(metadata["checksum"] == checksum(metadata["description"], arrays), "checksum")
            description = json.loads(metadata["description"])
            if description["family"] in FAMILIES:
                return _rebuild(description, arrays)
    except (
        SafetensorError,
        RecursionError,
        LookupError,
        TypeError,
        ValueError,
        AttributeError,
        OverflowError,
    ) as error:
        reason = error if isinstance(error, ModelFileError) else "its layout is not valid"
        raise ModelFileError(f"{path} is damaged or is not a model file: {reason}. Fit the model again.") from error
    raise ModelFileError(f"{path} was saved by a newer fastclf than {fastclf.__version__}. Upgrade to open it.")


def checksum(description: str, arrays: Mapping[str, Array]) -> str:
    """CRC-32 of the description and of the arrays in the order of their names."""
    crc = zlib.crc32(description.encode())
    for name in sorted(arrays):
        crc = zlib.crc32(arrays[name].reshape(-1).view(np.uint8).data, crc)
    return f"{crc:08x}"


def _rebuild(description: Mapping[str, Any], arrays: Mapping[str, Array]) -> Fitted:
    saved = description["schema"]
    columns = tuple(Column(c["name"], Kind(c["kind"]), tuple(c["levels"])) for c in saved["columns"])
    schema = Schema(columns, bool(saved["named"]), int(saved["matrix_width"]))
    names = {column.name for column in columns if isinstance(column.name, str)}
    expect(len(names) == len(columns) and all(len(set(c.levels)) == len(c.levels) for c in columns), "schema")
    expect(schema.matrix_width >= 0 and not (schema.matrix_width and columns), "schema")
    classes = np.array(description["classes"]["values"], description["classes"]["dtype"])
    expect(classes.ndim == 1, "list of classes")
    model = _put_together(family_class(description["family"]), description["state"], arrays)
    model.check(schema, len(classes))
    parameters = _named_from_json(description["parameters"])
    decision = _decision(description["decision"], len(classes))
    return Fitted(schema, classes, model, str(description["estimator"]), parameters, description["target"], decision)


def _decision(saved: Mapping[str, Any], n_classes: int) -> Decision:
    decision = Decision.of(list(range(n_classes)), saved.get("positive"), saved.get("threshold"), saved.get("losses"))
    expect(decision.as_dict() == saved, "decision rule")
    return decision


def _take_apart(record: Any, path: str, arrays: dict[str, Array]) -> dict[str, Any]:
    """A dataclass or named tuple as JSON. Its arrays go into `arrays`, under their dotted paths."""
    state = {}
    for name in [field.name for field in fields(record)] if is_dataclass(record) else record._fields:
        value = getattr(record, name)
        if isinstance(value, np.ndarray):
            arrays[path + name] = np.ascontiguousarray(value)
        elif is_dataclass(value) or hasattr(value, "_fields"):
            kind = family_of(value) if get_type_hints(type(record))[name] is Model else type(value).__name__
            state[name] = {"record": kind, "state": _take_apart(value, f"{path}{name}.", arrays)}
        else:
            state[name] = _to_json(value, name)
    return state


def _put_together(kind: type, state: Mapping[str, Any], arrays: Mapping[str, Array]) -> Any:
    """The reverse of `_take_apart`. A record can only be of a class that its field is declared to hold."""
    values: dict[str, Any] = {name: array for name, array in arrays.items() if "." not in name}
    for name, value in state.items():
        if isinstance(value, dict) and "record" in value:
            declared = get_type_hints(kind)[name]
            by_name = {each.__name__: each for each in get_args(declared) or [declared]}
            inner = family_class(value["record"]) if declared is Model else by_name[value["record"]]
            own = {k.removeprefix(f"{name}."): array for k, array in arrays.items() if k.startswith(f"{name}.")}
            values[name] = _put_together(inner, value["state"], own)
        else:
            values[name] = _from_json(value)
    return kind(**values)


def _to_json(value: Any, argument: str) -> Any:
    """JSON's keys are text, so a dict becomes a list of pairs, and its keys keep their type."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if value is None or isinstance(value, str | int | float):
        return value
    if type(value).__module__.startswith("fastclf.estimators."):
        parameters = {name: _to_json(item, name) for name, item in value.get_params(deep=False).items()}
        return {"estimator": type(value).__name__, "parameters": parameters}
    is_list = type(getattr(value, "index", None)).__name__ == "RangeIndex" and value.dtype.kind in "Ob"
    if hasattr(value, "items") and not is_list:  # a pandas series may stand for either
        return {"pairs": [[_to_json(key, argument), _to_json(item, argument)] for key, item in value.items()]}
    if isinstance(value, Set):  # it has no order of its own
        value = sorted(value, key=repr)
    if np.iterable(value):
        return [_to_json(item, argument) for item in value]
    what = "a function of your own" if callable(value) else f"{quote(value)}, a {type(value).__name__}"
    raise ModelFileError(
        f"This model cannot be saved: {argument} holds {what}, and a model file holds only data, never code. "
        "Use a built-in choice, or pickle the estimator."
    )


def _from_json(value: Any) -> Any:
    if isinstance(value, dict) and "estimator" in value:
        return Recipe(str(value["estimator"]), _named_from_json(value["parameters"]))
    if isinstance(value, dict):
        return {key: _from_json(item) for key, item in value["pairs"]}
    return [_from_json(item) for item in value] if isinstance(value, list) else value


def _named_from_json(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: _from_json(value) for name, value in values.items()}
