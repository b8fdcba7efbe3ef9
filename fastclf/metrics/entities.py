"""Entities in tagged sentences, and their precision, recall and F1.

A tag such as B-PER has a prefix and an entity type. Entities are read from tags as the CoNLL scorer and seqeval's
default mode read them: an I that cannot continue an entity begins one.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from fastclf.core.arrays import Array, Integers
from fastclf.display.summary import Section

OUTSIDE = "O"

_ENTITY_TAG = re.compile(r"([BIESLU])(?:-(.+))?")
_BILOU_PREFIXES = {"L": "E", "U": "S"}


class Span(NamedTuple):
    """An entity: the tokens ``sentence[start:stop]``."""

    start: int
    """The index of its first token."""
    stop: int
    """The index after its last token."""
    type: str
    """Its entity type, such as "PER"."""


class EntityTags(NamedTuple):
    """The prefix and the entity type of each of a list of tags."""

    prefixes: Array
    """B (begin), I (inside), E (end), S (single) or O (outside). BILOU's L and U count as E and S."""
    types: Array

    @classmethod
    def of(cls, tags: Sequence[Any]) -> "EntityTags":
        """Split tags. Any that has no such prefix is outside every entity."""
        matches = [_ENTITY_TAG.fullmatch(tag) if isinstance(tag, str) else None for tag in tags]
        prefixes = [_BILOU_PREFIXES.get(match[1], match[1]) if match else OUTSIDE for match in matches]
        return cls(np.array(prefixes), np.array([(match[2] or "_") if match else "" for match in matches]))

    def find(self, tags: Integers, starts: Integers) -> tuple[Integers, Integers]:
        """Return the first token of each entity and the one after its last, in sentences that lie end to end.

        `tags` has an index for each token, and `starts` each sentence's first token and then the number of tokens.
        """
        can_continue = (
            np.isin(self.prefixes, ["B", "I"])[:, None]
            & np.isin(self.prefixes, ["I", "E"])
            & (self.types[:, None] == self.types)
        )
        continues = np.zeros(len(tags) + 1, bool)
        continues[1:-1] = can_continue[tags[:-1], tags[1:]]
        continues[starts] = False
        is_inside = (self.prefixes != OUTSIDE)[tags]
        return np.flatnonzero(is_inside & ~continues[:-1]), np.flatnonzero(is_inside & ~continues[1:]) + 1

    def spans(self, tags: Integers, starts: Integers) -> list[Span]:
        firsts, stops = self.find(tags, starts)
        return list(map(Span, firsts.tolist(), stops.tolist(), self.types[tags[firsts]].tolist()))


def are_entity_tags(tags: Sequence[Any]) -> bool:
    """Tell whether these distinct tags mark entities: all but O have a prefix, and O or an entity type is there."""
    others = [tag for tag in tags if tag != OUTSIDE]
    if not (others and all(isinstance(tag, str) and _ENTITY_TAG.fullmatch(tag) for tag in others)):
        return False
    return len(others) < len(tags) or all("-" in tag for tag in others)


@dataclass
class EntityScores:
    """The numbers of true, predicted and correct entities, by type. A correct one has the right type and both ends."""

    true: Counter[str] = field(default_factory=Counter)
    predicted: Counter[str] = field(default_factory=Counter)
    correct: Counter[str] = field(default_factory=Counter)

    def add(self, tags: EntityTags, truth: Integers, predicted: Integers, starts: Integers) -> None:
        true_spans, predicted_spans = (set(tags.spans(each, starts)) for each in (truth, predicted))
        self.true.update(span.type for span in true_spans)
        self.predicted.update(span.type for span in predicted_spans)
        self.correct.update(span.type for span in true_spans & predicted_spans)

    def scores(self, entity_type: str | None = None) -> dict[str, float]:
        """Return the precision, recall and F1 of one type, or of all together. As in seqeval, 0 / 0 is 0."""
        true, predicted, correct = (
            counts.total() if entity_type is None else counts[entity_type]
            for counts in (self.true, self.predicted, self.correct)
        )
        return {
            "precision": correct / (predicted or 1),
            "recall": correct / (true or 1),
            "f1": 2 * correct / (true + predicted or 1),
        }

    def by_type(self) -> list[dict[str, Any]]:
        """Return each type with its numbers of true and predicted entities, and its scores."""
        return [
            {"type": name, "support": self.true[name], "predicted": self.predicted[name], **self.scores(name)}
            for name in sorted(self.true | self.predicted)
        ]

    def section(self) -> Section:
        overall = {"type": "(all)", "support": self.true.total(), "predicted": self.predicted.total(), **self.scores()}
        rows = [
            [f"{cell:.4f}" if isinstance(cell, float) else cell for cell in row.values()]
            for row in (*self.by_type(), overall)
        ]
        return Section(
            "Whole entities", list(overall), rows, ["type", "entities", "predicted", "precision", "recall", "F1"]
        )
