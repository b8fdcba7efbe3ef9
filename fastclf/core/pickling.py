"""Keep cached values out of pickles."""

from dataclasses import fields
from typing import Any

from fastclf.aliases import current_field


class PicklesFieldsOnly:
    """A base for dataclasses with cached properties, whose pickles then hold the fields alone.

    A cached value may be laid out for the vector width of one CPU, or by one version of the code. So any that an
    earlier release pickled is dropped too, and is computed again. A field that such a pickle lacks keeps its default.
    """

    def __getstate__(self) -> dict[str, Any]:
        return self._fields_of(vars(self))

    def __setstate__(self, state: dict[str, Any]) -> None:
        renamed = {current_field(type(self), name): value for name, value in state.items()}
        vars(self).update(self._fields_of(renamed))

    def _fields_of(self: Any, state: dict[str, Any]) -> dict[str, Any]:
        return {field.name: state[field.name] for field in fields(self) if field.name in state}
