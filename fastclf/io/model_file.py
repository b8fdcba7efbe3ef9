"""The model file: one safetensors file of arrays, with a JSON description. Nothing is pickled.

`docs/model-file.md` gives the format. Any change to it, or to the fields of a `Model`, needs a
default for files that lack it or else a new FORMAT_VERSION with a migration.
"""

import hashlib
import json
import zlib
from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

import fastclf
from fastclf.core.arrays import Array
from fastclf.data.column import NO_RULES, Column
from fastclf.data.parse_rules import ParseRules
from fastclf.data.schema import Schema
from fastclf.data.text_encoding import TextEncoding
from fastclf.data.values import ColumnType
from fastclf.errors import ModelFileError
from fastclf.io.atomic import replacing
from fastclf.io.model_state import StateReader, StateWriter, model_type_of
from fastclf.io.paths import as_path, name_of
from fastclf.io.remote import is_url, storage
from fastclf.metrics.calibration import Calibrator
from fastclf.metrics.decision import Decision
from fastclf.models.base import Fitted, expect
from fastclf.registry import MODEL_TYPES

FORMAT_VERSION = 2


def _contents(fitted: Fitted) -> tuple[str, dict[str, Array]]:
    """Return what a model's file holds: the JSON description and the arrays by name."""
    model_type = model_type_of(fitted.model)
    writer = StateWriter()
    schema = fitted.schema
    parameters = writer.parameters(fitted.parameters)
    classes = fitted.classes.astype(str) if fitted.classes.dtype.kind in "MS" else fitted.classes
    columns = [_column_to_json(column, writer, f"$levels.{j}") for j, column in enumerate(schema.columns)]
    roles = {name: _column_to_json(column, writer, f"$levels.{name}") for name, column in (fitted.roles or {}).items()}
    description = {
        "written_by": fastclf.__version__,
        "estimator": fitted.estimator,
        "parameters": parameters,
        "target": fitted.target,
        "roles": roles,
        "schema": {"columns": columns, "named": schema.named, "matrix_width": schema.matrix_width},
        "classes": {"dtype": fitted.classes.dtype.str, "values": writer.plain(classes.tolist(), "y")},
        "decision": fitted.decision.as_dict(),
        "second_is_majority": fitted.second_is_majority,
        "calibration": fitted.calibrator and fitted.calibrator.as_dict(),
        "family": model_type,
        "state": writer.record(fitted.model),
    }
    return json.dumps(description), writer.tensors


def _column_to_json(column: Column, writer: StateWriter, path: str) -> dict[str, Any]:
    rules = {name: value for name, value in vars(column.rules).items() if value != getattr(NO_RULES, name)}
    levels = writer.as_tensor(column.levels, path) if column.levels else []
    saved = {"name": column.name, "kind": column.type, "levels": levels, "rules": rules}
    if column.type is ColumnType.TEXT:
        saved["encoding"] = writer.parameters(column.encoding.as_dict(), f"{path}.")
    return saved


def _column_from_json(saved: Mapping[str, Any], reader: StateReader) -> Column:
    levels = reader.plain(saved["levels"])
    expect(isinstance(levels, list) and len(set(levels)) == len(levels) and isinstance(saved["name"], str), "schema")
    given: dict[str, Any] = {name: tuple(v) if isinstance(v, list) else v for name, v in saved["rules"].items()}
    rules = ParseRules(**given)
    expect(rules.is_valid() and (rules.vector_length > 0) == (saved["kind"] == ColumnType.VECTOR), "parse rule")
    column = Column(saved["name"], ColumnType(saved["kind"]), tuple(levels), rules)
    if "encoding" in saved:
        column = replace(column, encoding=TextEncoding.from_dict(reader.parameters(saved["encoding"])))
        expect(column.encoding.is_valid_for(levels), "text encoding")
    return column


def _from_format_1(description: dict[str, Any], arrays: dict[str, Array]) -> None:
    """Migrate the contents of a format 1 file in place.

    Format 1 has no parse rules. Its lists are in the description and not in tensors, which is still allowed.
    """
    description["roles"] = {}
    for column in description["schema"]["columns"]:
        column["rules"] = {}
    state = description["state"]
    path = ""
    model_type = description["family"]
    if model_type == "detector":
        model_type = state["classifier"]["record"]
        state = state["classifier"]["state"]
        path = "classifier."
    if model_type == "knn" and f"{path}kept" in arrays:
        arrays[f"{path}source_rows"] = arrays.pop(f"{path}kept")
    elif model_type == "knn":
        state["source_rows"] = state.pop("kept")


def digest(fitted: Fitted) -> str:
    """Return a SHA-256 hash that is equal for two models only if their files would have the same contents."""
    description, arrays = _contents(fitted)
    hasher = hashlib.sha256(description.encode())
    for name in sorted(arrays):
        hasher.update(arrays[name].reshape(-1).view(np.uint8).data)
    return hasher.hexdigest()


def model_checksum(fitted: Fitted) -> str:
    """Return the checksum that the model's file has, if this version saves it."""
    return checksum(*_contents(fitted))


def write_model(fitted: Fitted, path: str | PathLike[str]) -> None:
    """Save a fitted model to a local file or a URL, atomically."""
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
    path = as_path(path)
    if not is_url(path):
        Path(path).open("rb").close()  # raises the usual OSError, which names the file as safetensors' does not
        return _read(path, path)
    with TemporaryDirectory() as folder:
        copy = str(Path(folder, "model"))
        with storage(path) as (file_system, remote_path):
            file_system.get_file(remote_path, copy)
        return _read(copy, name_of(path))


def _read(path: str, name: str) -> Fitted:
    """Read a local model file, which error messages call `name`."""
    try:
        with safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            if metadata.get("format") != "fastclf":
                raise ModelFileError("it was not written by fastclf")
            is_newer = int(metadata["format_version"]) > FORMAT_VERSION
            keys = [] if is_newer else file.keys()
            arrays = {key: file.get_tensor(key) for key in keys}
        if not is_newer:
            expect(metadata["checksum"] == checksum(metadata["description"], arrays), "checksum")
            description = json.loads(metadata["description"])
            if int(metadata["format_version"]) == 1:
                _from_format_1(description, arrays)
            if description["family"] in MODEL_TYPES:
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
        problem = f"{name} is damaged or is not a model file: {reason}."
        raise ModelFileError(f"{problem} Check the path, or fit the model again.") from error
    raise ModelFileError(
        f"{name} was saved by a newer fastclf than {fastclf.__version__}, or holds a model of your own. "
        "Upgrade fastclf, or register that model, to open it."
    )


def checksum(description: str, arrays: Mapping[str, Array]) -> str:
    """Return the CRC-32 of the description, followed by the arrays in the order of their names."""
    crc = zlib.crc32(description.encode())
    for name in sorted(arrays):
        crc = zlib.crc32(arrays[name].reshape(-1).view(np.uint8).data, crc)
    return f"{crc:08x}"


def _rebuild(description: Mapping[str, Any], arrays: Mapping[str, Array]) -> Fitted:
    """Build the fitted model from a file's contents, checking that its parts agree with each other."""
    saved = description["schema"]
    reader = StateReader(arrays)
    columns = tuple(_column_from_json(column, reader) for column in saved["columns"])
    schema = Schema(columns, bool(saved["named"]), int(saved["matrix_width"]))
    expect(len({column.name for column in columns}) == len(columns), "schema")
    expect(schema.matrix_width >= 0 and not (schema.matrix_width and columns), "schema")
    roles = {name: _column_from_json(column, reader) for name, column in description["roles"].items()}
    expect(all(isinstance(level, str) for column in roles.values() for level in column.levels), "list of labels")
    classes = np.array(description["classes"]["values"], description["classes"]["dtype"])
    expect(classes.ndim == 1, "list of classes")
    model = reader.record(MODEL_TYPES[description["family"]].model_class(), description["state"])
    model.check(schema, len(classes))
    parameters = reader.parameters(description["parameters"])
    decision = _decision(description["decision"], len(classes))
    estimator = str(description["estimator"])
    target = description["target"]
    expect(target is None or isinstance(target, str), "name of the target")
    calibrator = Calibrator.from_dict(description["calibration"]) if description.get("calibration") else None
    expect(calibrator is None or calibrator.is_valid_for(len(classes)), "calibration")
    second_is_majority = len(classes) == 2 and bool(description.get("second_is_majority"))
    return Fitted(
        schema, classes, model, estimator, parameters, target, decision, roles, calibrator, second_is_majority
    )


def _decision(saved: Mapping[str, Any], n_classes: int) -> Decision:
    """Build the decision rule, checking that it would be saved exactly as it was read."""
    classes = list(range(n_classes))
    losses = Decision.of(classes, loss=saved.get("losses")).losses
    decision = replace(Decision.of(classes, saved.get("positive"), saved.get("threshold")), losses=losses)
    expect(decision.as_dict() == saved, "decision rule")
    return decision
