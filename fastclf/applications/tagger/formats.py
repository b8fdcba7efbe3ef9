"""Tell from a file's name and first lines whether it is CoNLL-U, CoNLL columns or plain text."""

import re
import warnings
from collections import Counter
from collections.abc import Callable, Collection
from itertools import pairwise
from typing import NamedTuple

from fastclf.applications.tagger.conll import DOCUMENT_START, token_rows
from fastclf.applications.tagger.conllu import FIELDS, Line
from fastclf.errors import DataWarning
from fastclf.metrics.entities import OUTSIDE, are_entity_tags


class PlainText(NamedTuple):
    """How to read a file that may be plain text."""

    tokenise: Callable[[str], list[str]]
    """Splits the text between two spaces into tokens."""
    tags: Collection[str]
    """The tagger's tags. A column of them shows that a file is not plain text."""
    n_extra_columns: int
    as_columns: bool
    """Whether its sentences are written as columns, and not as CoNLL-U."""


def looks_like_columns(head: list[Line], plain_text: PlainText) -> bool:
    """Tell whether lines are tokens in columns, and not sentences of plain text."""
    rows = token_rows(head)
    if any(line.startswith(DOCUMENT_START) for _, line in head):
        return True
    widths = Counter(map(len, rows)).most_common(1)
    if not widths or widths[0][1] < 0.9 * len(rows):
        return False
    width = widths[0][0]
    rows = [row for row in rows if len(row) == width]
    if plain_text.n_extra_columns:  # such a tagger cannot tag plain text
        return width > plain_text.n_extra_columns and len(rows) > 1
    if width == 1:  # single words, in groups between blank lines
        is_blank = [not line.strip() for _, line in head]
        return 1 <= sum(after and not before for before, after in pairwise(is_blank)) <= len(rows) / 3 and len(rows) > 3
    has_tabs = all("\t" in line for _, line in head if line.strip() and not line.startswith("#"))
    columns = list(zip(*rows, strict=True))[1:]
    return (has_tabs and len(rows) > 1 and not any(" " in row[0] for row in rows[:5])) or any(
        set(column) <= {OUTSIDE, *plain_text.tags} or are_entity_tags(list(set(column))) for column in columns
    )


def warn_if_in_doubt(file: str, head: list[Line], has_columns: bool) -> None:
    """Say how a file is read, if its first lines also suit the other reading."""
    rows = token_rows(head)
    widths = set(map(len, rows))
    if has_columns and 2 * sum(any(cell.count(" ") > 1 for cell in row) for row in rows) > len(rows):
        message = "is read as a token on each line, but its cells look like sentences. Give the text alone"
    elif not has_columns and len(rows) > 3 and len(widths) == 1 and min(widths) <= 4:
        message = "is read as a sentence on each line. If it has a token on each line, pass --format conll"
    else:
        return
    warnings.warn(f"{file} {message}.", DataWarning, stacklevel=2)


def is_named_conll(path: str) -> bool:
    return bool(re.search(r"(?i)\.(conll|iob2?|bio)(\.\w{2,4})?$", path))


def is_treebank(path: str, head: list[Line]) -> bool:
    """Return whether a file's name or first lines look like CoNLL-U.

    A damaged file counts too, so that its fault is reported instead of its lines being read in another way.
    """
    if re.search(r"(?i)\.conllu(\.\w{2,4})?$", path):
        return True
    rows = token_rows(head)
    widths = set(map(len, rows))
    if len(widths) == 1 and len(rows) > 1 and min(widths) != len(FIELDS):
        is_near_miss = 8 <= min(widths) <= 11 and not is_named_conll(path)
        if not is_near_miss:
            return False
    conllu_line = re.compile(
        r"#\s*(sent_id|text|newdoc)\s*(id\s*)?(=|$)|1(-\d+)?((\t[^\t]*){7}|( +\S+){8} +(_|\S+=\S+)\s*$)"
    )
    return any(conllu_line.match(line.lstrip()) for _, line in head) or (
        bool(rows) and len(rows[0]) == len(FIELDS) and rows[0][0].isdecimal() and "\t" in head[0][1]
    )
