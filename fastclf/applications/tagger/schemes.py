"""Tag schemes for entities, and the sequences of tags that each one forbids."""

import re
import warnings
from typing import NamedTuple

import numpy as np

from fastclf.core.arrays import Booleans, Integers
from fastclf.errors import DataWarning, listing
from fastclf.metrics.entities import OUTSIDE, EntityTags, are_entity_tags

SCHEMES = "IOB2", "IOB1", "BIOES", "IO"
"""IOB2 is BIO: every entity begins with B. In IOB1, B only separates two entities of one type. BIOES, or BILOU, marks
the end of each entity too. IO stands for any other use of these prefixes, and forbids nothing."""


def _warn_of_stray_tags(classes: list[str]) -> None:
    """Warn if most of the tags look like those of entities, though not all of them are."""
    others = [tag for tag in classes if tag != OUTSIDE]
    if 2 * sum(bool(re.match(r"[BIESLU][-_].", str(tag))) for tag in others) > len(others):
        strays = [tag for tag in others if not are_entity_tags([tag, OUTSIDE])]
        message = (
            f"The tag(s) {listing(strays, 5)} are neither O nor like B-PER, so entities are not scored or decoded."
        )
        warnings.warn(f"{message} Correct them if the tags mark entities.", DataWarning, stacklevel=4)


def scheme_of(classes: list[str], tags: Integers, starts: Integers) -> str | None:
    """Return the scheme that most of the training entities follow, or None if the tags do not mark entities."""
    if not are_entity_tags(classes):
        _warn_of_stray_tags(classes)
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
