"""Tag schemes for entities, and the sequences of tags that each one forbids."""

from typing import NamedTuple

import numpy as np

from fastclf.core.arrays import Booleans, Integers
from fastclf.metrics.entities import EntityTags, are_entity_tags

SCHEMES = "IOB2", "IOB1", "BIOES", "IO"
"""IOB2 is BIO: every entity begins with B. In IOB1, B only separates two entities of one type. BIOES, or BILOU, marks
the end of each entity too. IO stands for any other use of these prefixes, and forbids nothing."""


def scheme_of(classes: list[str], tags: Integers, starts: Integers) -> str | None:
    """Return the scheme that most of the training entities follow, or None if the tags do not mark entities."""
    if not are_entity_tags(classes):
        return None
    entity_tags = EntityTags.of(classes)
    firsts, stops = entity_tags.find(tags, starts)
    begins_marked = np.isin(entity_tags.prefixes[tags[firsts]], ["B", "S"]).mean() > 0.5
    ends_marked = np.isin(entity_tags.prefixes[tags[stops - 1]], ["E", "S"]).mean() > 0.5
    if {"E", "S"}.intersection(entity_tags.prefixes):
        return "BIOES" if begins_marked and ends_marked else "IO"
    if begins_marked:
        return "IOB2"
    is_adjacent = np.isin(firsts, stops) & ~np.isin(firsts, starts)
    begins_with_b = entity_tags.prefixes[tags[firsts]] == "B"
    return "IOB1" if begins_with_b.any() and is_adjacent[begins_with_b].all() else "IO"


class Forbidden(NamedTuple):
    """The tags that cannot start a sentence, that cannot follow each other, and that cannot end a sentence."""

    first: Booleans
    pairs: Booleans
    """``pairs[tag, next tag]``"""
    last: Booleans

    @classmethod
    def of(cls, scheme: str, tags: EntityTags) -> "Forbidden":
        continuing = {"IOB2": ["I"], "IOB1": ["B"], "BIOES": ["I", "E"], "IO": []}[scheme]
        needs_previous = np.isin(tags.prefixes, continuing)
        is_open = np.isin(tags.prefixes, ["B", "I"])
        continues = is_open[:, None] & needs_previous & (tags.types[:, None] == tags.types)
        needs_next = is_open & (scheme == "BIOES")
        return cls(needs_previous, (needs_next[:, None] | needs_previous) & ~continues, needs_next)
