"""Keep cached values out of pickles."""

from dataclasses import fields
from typing import Any

from fastclf.aliases import current_field


class PicklesFieldsOnly:
    """A base class for dataclasses with cached properties, whose pickles then hold only the fields.

    A cached value may be laid out for the vector width of one CPU, or for one version of the code. So cached values
    that an earlier release pickled are dropped on loading, and computed again. A field that an old pickle lacks keeps
    its default.
    """

    def __getstate__(self) -> dict[str, Any]:
        return self._fields_of(vars(self))

    def __setstate__(self, state: dict[str, Any]) -> None:
        renamed = {current_field(type(self), name): value for name, value in state.items()}
        vars(self).update(self._fields_of(renamed))

    def _fields_of(self: Any, state: dict[str, Any]) -> dict[str, Any]:
        return {field.name: state[field.name] for field in fields(self) if field.name in state}
