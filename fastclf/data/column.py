"""One column as training settled it: its name, its kind and its levels."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fastclf.data.spelling import Lookup
from fastclf.data.table import FIRST_LEVEL, MISSING, UNSEEN
from fastclf.data.values import Factors, Kind, Level, date_text, example_rows
from fastclf.pickling import PicklesFieldsOnly


@dataclass(frozen=True)
class Column(PicklesFieldsOnly):
    name: str
    kind: Kind
    levels: tuple[Level, ...] = ()
    """A category's values in training, sorted. ``levels[i]`` has the code ``FIRST_LEVEL + i``.

    Those of a text are its words.
    """

    @cached_property
    def vocabulary(self) -> Mapping[Level, int]:
        return {word: j for j, word in enumerate(self.levels)}

    @property
    def n_codes(self) -> int:
        return FIRST_LEVEL + len(self.levels)

    @cached_property
    def _lookup(self) -> Lookup:
        return Lookup(self.levels)

    def code(self, value: Level | None) -> int:
        if value is None:
            return MISSING
        position = self._lookup.find(value)
        return UNSEEN if position is None else FIRST_LEVEL + position

    def value(self, encoded: Any) -> Level | None:
        """What a code or a number stands for. A date is text."""
        if self.kind is Kind.CATEGORY:
            return self.levels[encoded - FIRST_LEVEL] if encoded >= FIRST_LEVEL else None if encoded else "(unseen)"
        if np.isnan(encoded):
            return None
        return date_text(encoded) if self.kind is Kind.DATE else float(str(encoded))


def levels_present(factors: Factors) -> tuple[Level, ...]:
    present = {factors.distinct[i] for i in np.flatnonzero(example_rows(factors.indices, len(factors.distinct)) >= 0)}
    return in_order(value for value in present if value is not None)


def in_order(levels: Iterable[Level]) -> tuple[Level, ...]:
    return tuple(sorted(levels, key=lambda level: (isinstance(level, str), level)))
