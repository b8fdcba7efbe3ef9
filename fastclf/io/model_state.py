"""Turn a model's fields into JSON and tensors, and back.

A record is a dataclass or a named tuple. Each array is stored as a tensor under the dotted path of its field. A tensor
whose path starts with ``$`` is not an array field, but holds the JSON of a long list.
"""

import json
from collections.abc import Iterable, Mapping, Set
from dataclasses import fields, is_dataclass
from typing import Any, NamedTuple, get_args, get_type_hints

import numpy as np

from fastclf.aliases import current_class_name, current_field
from fastclf.core.arrays import Array
from fastclf.errors import ModelFileError
from fastclf.models.base import Model, expect
from fastclf.registry import MODEL_TYPES, class_path, entry_of

MAX_INLINE_ITEMS = 100
"""A parameter with more items, such as a vocabulary, goes into a tensor. The header is limited to 100 MB."""


class EstimatorSpec(NamedTuple):
    """An estimator's class name and parameters, as read from a file. Building it would import scikit-learn."""

    estimator: str
    parameters: Mapping[str, Any]


def _is_record(value: Any) -> bool:
    return is_dataclass(value) or hasattr(value, "_fields")


def model_type_of(model: Model) -> str:
    """Return what a model file calls this model's class."""
    for model_type, entry in MODEL_TYPES.items():
        if class_path(entry.model) == class_path(type(model)):
            return model_type
    if model.is_on_cluster:
        problem = "This model's rows are spread over a cluster, so no one file can hold it."
        raise ModelFileError(f"{problem} To save it, fit it without the cluster.")
    raise ModelFileError(f"A {type(model).__name__} cannot be saved until it is in fastclf.registry. Register it.")


class StateWriter:
    """Converts values to JSON, and collects their arrays in `tensors`."""

    def __init__(self) -> None:
        self.tensors: dict[str, Array] = {}

    def as_tensor(self, value: Any, path: str) -> dict[str, str]:
        """Store plain values, such as levels, as the UTF-8 bytes of their JSON."""
        text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
        self.tensors[path] = np.frombuffer(text.encode(errors="surrogatepass"), np.uint8)
        return {"tensor": path}

    def record(self, record: Any, path: str = "") -> dict[str, Any]:
        """Return the JSON of a record's fields. Its arrays go into `tensors` instead."""
        state: dict[str, Any] = {}
        for name in [field.name for field in fields(record)] if is_dataclass(record) else record._fields:
            value = getattr(record, name)
            if isinstance(value, np.ndarray):
                self.tensors[path + name] = np.ascontiguousarray(value)
            elif _is_record(value):
                state[name] = self._inner_record(get_type_hints(type(record))[name], value, f"{path}{name}.")
            elif isinstance(value, list | tuple) and value and _is_record(value[0]):
                declared = get_args(get_type_hints(type(record))[name])[0]
                records = [self._inner_record(declared, each, f"{path}{name}.{i}.") for i, each in enumerate(value)]
                state[name] = {"records": records}
            elif isinstance(value, list) and value and isinstance(value[0], str):
                state[name] = self.as_tensor(value, f"${path}{name}")
            else:
                state[name] = self.plain(value, name)
        return state

    def _inner_record(self, declared: Any, record: Any, path: str) -> dict[str, Any]:
        name = model_type_of(record) if declared is Model else type(record).__name__
        return {"record": name, "state": self.record(record, path)}

    def parameters(self, parameters: Mapping[str, Any], path: str = "$parameters.") -> dict[str, Any]:
        """Return the JSON of an estimator's parameters, which may include other estimators."""
        saved: dict[str, Any] = {}
        for name, value in parameters.items():
            if entry_of(value):
                nested = self.parameters(value.get_params(deep=False), f"{path}{name}.")
                saved[name] = {"estimator": type(value).__name__, "parameters": nested}
                continue
            plain = self.plain(value, name)
            items = plain["pairs"] if isinstance(plain, dict) else plain
            is_long = isinstance(items, list) and len(items) > MAX_INLINE_ITEMS
            saved[name] = self.as_tensor(plain, path + name) if is_long else plain
        return saved

    def plain(self, value: Any, argument: str) -> Any:
        """Return a value in types that JSON has. `argument` names it in the error if that is impossible.

        JSON's keys are text, so a dict becomes a list of pairs, in which its keys keep their type.
        """
        if isinstance(value, np.generic | np.ndarray):
            value = value.tolist()
        if value is None or isinstance(value, str | int | float):
            return value
        # A pandas series of objects or booleans with the default index stands for a list, and any other for a dict.
        is_list = type(getattr(value, "index", None)).__name__ == "RangeIndex" and value.dtype.kind in "Ob"
        if hasattr(value, "items") and not is_list:
            return {"pairs": [[self.plain(key, argument), self.plain(item, argument)] for key, item in value.items()]}
        if isinstance(value, Set):  # sorted, so that the file is reproducible
            value = sorted(value, key=repr)
        if isinstance(value, Iterable):
            return [self.plain(item, argument) for item in value]
        what = "a function of your own" if callable(value) else f"a {type(value).__name__}"
        raise ModelFileError(
            f"This model cannot be saved: {argument} holds {what}, and a model file holds only data, never code. "
            "Use a built-in choice, or pickle the estimator."
        )


class StateReader:
    """Rebuilds the values that a `StateWriter` stored, from their JSON and the tensors."""

    def __init__(self, tensors: Mapping[str, Array]) -> None:
        self._tensors = tensors
        self._fields: dict[str, dict[str, Array]] = {}
        for path, tensor in tensors.items():
            if not path.startswith("$"):
                owner, dot, name = path.rpartition(".")
                self._fields.setdefault(owner + dot, {})[name] = tensor

    def record(self, record_class: type, state: Mapping[str, Any], path: str = "") -> Any:
        """Build a record. A nested record can only be of a class that its field is declared to hold."""
        tensors = self._fields.get(path, {})
        values: dict[str, Any] = {current_field(record_class, name): tensor for name, tensor in tensors.items()}
        for saved_name, value in state.items():
            name = current_field(record_class, saved_name)
            inner_path = f"{path}{saved_name}."
            if isinstance(value, dict) and "record" in value:
                values[name] = self._inner_record(get_type_hints(record_class)[name], value, inner_path)
            elif isinstance(value, dict) and "records" in value:
                declared = get_args(get_type_hints(record_class)[name])[0]
                records = enumerate(value["records"])
                values[name] = [self._inner_record(declared, each, f"{inner_path}{i}.") for i, each in records]
            else:
                values[name] = self.plain(value)
        return record_class(**values)

    def _inner_record(self, declared: Any, saved: Mapping[str, Any], path: str) -> Any:
        if declared is Model:
            return self.record(MODEL_TYPES[saved["record"]].model_class(), saved["state"], path)
        by_name = {each.__name__: each for each in get_args(declared) or [declared]}
        return self.record(by_name[current_class_name(saved["record"])], saved["state"], path)

    def parameters(self, saved: Mapping[str, Any]) -> dict[str, Any]:
        return {name: self.plain(value) for name, value in saved.items()}

    def plain(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self.plain(item) if isinstance(item, dict | list) else item for item in value]
        if not isinstance(value, dict):
            return value
        if "tensor" in value:
            tensor = self._tensors[value["tensor"]]
            expect(tensor.dtype == np.uint8 and tensor.ndim == 1, "list of levels or terms")
            return self.plain(json.loads(tensor.tobytes().decode(errors="surrogatepass")))
        if "estimator" in value:
            return EstimatorSpec(str(value["estimator"]), self.parameters(value["parameters"]))
        return {key: self.plain(item) for key, item in value["pairs"]}
