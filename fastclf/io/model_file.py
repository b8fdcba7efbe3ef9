"""The model file: one safetensors file of arrays, with a JSON description. Nothing is pickled.

`docs/model-file.md` gives the format. Any change to it, or to the fields of a `Model`, needs a
default for files that lack it or else a new FORMAT_VERSION with a migration.
"""

import json
import zlib
from collections.abc import Mapping
from dataclasses import asdict, fields
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

import fastclf
from fastclf.arrays import Array
from fastclf.data.schema import Column, Schema
from fastclf.data.values import Kind
from fastclf.errors import ModelFileError, quote
from fastclf.io.atomic import replacing
from fastclf.models.base import Fitted, expect
from fastclf.models.families import FAMILIES, family_class, family_of

FORMAT_VERSION = 1


def write_model(fitted: Fitted, path: str | PathLike[str]) -> None:
    parameters = {name: _to_json(value, name) for name, value in fitted.parameters.items()}
    state = {field.name: getattr(fitted.model, field.name) for field in fields(fitted.model)}
    arrays = {name: np.ascontiguousarray(v) for name, v in state.items() if isinstance(v, np.ndarray)}
    classes = fitted.classes.astype(str) if fitted.classes.dtype.kind in "MS" else fitted.classes
    description = json.dumps(
        {
            "written_by": fastclf.__version__,
            "estimator": fitted.estimator,
            "parameters": parameters,
            "target": fitted.target,
            "schema": asdict(fitted.schema),
            "classes": {"dtype": fitted.classes.dtype.str, "values": _to_json(classes.tolist(), "y")},
            "decision": {"rule": "most probable"},
            "family": family_of(fitted.model),
            "state": {name: _to_json(value, name) for name, value in state.items() if name not in arrays},
        }
    )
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
            arrays = {} if newer else file.get_tensors()
        if not newer:
            expect(metadata["checksum"] == checksum(metadata["description"], arrays), "checksum")
            description = json.loads(metadata["description"])
            if description["family"] in FAMILIES:
                return _rebuild(description, arrays)
    except (SafetensorError, LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        reason = error if isinstance(error, ModelFileError) else "its layout is not valid"
        raise ModelFileError(
            f"{path} is damaged or is not a model file: {reason}. Fit the model again."
        ) from error
    raise ModelFileError(
        f"{path} was saved by a newer fastclf than {fastclf.__version__}. Upgrade to open it."
    )


def checksum(description: str, arrays: Mapping[str, Array]) -> str:
    """CRC-32 of the description and of the arrays in the order of their names."""
    crc = zlib.crc32(description.encode())
    for name in sorted(arrays):
        crc = zlib.crc32(arrays[name].reshape(-1).view(np.uint8).data, crc)
    return f"{crc:08x}"


def _rebuild(description: Mapping[str, Any], arrays: Mapping[str, Array]) -> Fitted:
    saved = description["schema"]
    columns = tuple(Column(c["name"], Kind(c["kind"]), tuple(c["levels"])) for c in saved["columns"])
    schema = Schema(columns, bool(saved["named"]), int(saved["sparse_width"]))
    names = {column.name for column in columns if isinstance(column.name, str)}
    expect(len(names) == len(columns) and all(len(set(c.levels)) == len(c.levels) for c in columns), "schema")
    classes = np.array(description["classes"]["values"], description["classes"]["dtype"])
    expect(classes.ndim == 1, "list of classes")
    expect(description["decision"]["rule"] == "most probable", "decision rule")
    model = family_class(description["family"])(**arrays, **_from_json(description["state"], keyed=True))
    model.check(schema, len(classes))
    parameters = _from_json(description["parameters"], keyed=True)
    return Fitted(schema, classes, model, str(description["estimator"]), parameters, description["target"])


def _to_json(value: Any, argument: str) -> Any:
    """JSON's keys are text, so a dict becomes a list of pairs, and its keys keep their type."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if value is None or isinstance(value, str | int | float):
        return value
    if hasattr(value, "items"):
        return {"pairs": [[_to_json(key, argument), _to_json(item, argument)] for key, item in value.items()]}
    if np.iterable(value):
        return [_to_json(item, argument) for item in value]
    what = "a function of your own" if callable(value) else f"{quote(value)}, a {type(value).__name__}"
    raise ModelFileError(
        f"This model cannot be saved: {argument} holds {what}, and a model file holds only data, never code. "
        "Use a built-in choice, or pickle the estimator."
    )


def _from_json(value: Any, keyed: bool = False) -> Any:
    if isinstance(value, dict):
        return {key: _from_json(item) for key, item in (value.items() if keyed else value["pairs"])}
    return [_from_json(item) for item in value] if isinstance(value, list) else value
