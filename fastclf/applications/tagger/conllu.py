"""Read sentences from CoNLL-U, the format of Universal Dependencies treebanks."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import groupby
from typing import Any, NamedTuple

from fastclf.applications.tagger.sentences import too_long
from fastclf.core.limits import MAX_SENTENCE_LENGTH
from fastclf.core.parameters import choice
from fastclf.errors import DataError, ParameterError, quote
from fastclf.metrics.entities import OUTSIDE

FIELDS = "id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc"
TAG_FIELDS = "upos", "xpos", "feats", "deprel", "misc"
BLANK = "_"

_NON_WORD_ID = re.compile(r"\d+[-.]\d+")
"""The ID of a multiword token, such as 1-2, or of an empty node, such as 1.1. Neither is a word to tag."""

Line = tuple[int, str]
"""A line's number and its text."""


class Field(NamedTuple):
    """A field of CoNLL-U, or one key within FEATS or MISC, as in ``misc:NER``."""

    name: str
    key: str = ""

    @classmethod
    def of(cls, column: Any, choices: Sequence[str] = TAG_FIELDS) -> "Field":
        name, _, key = str(column).partition(":")
        field = cls(choice("In CoNLL-U, column", name.strip().lower(), choices), key.strip())
        if key and (field.name not in ("feats", "misc") or not re.fullmatch(r"[^\s|=]+", field.key)):
            raise ParameterError(f"column cannot be {quote(column)}. Only feats and misc have keys, as in misc:NER.")
        return field

    def __str__(self) -> str:
        return f"{self.name}:{self.key}" if self.key else self.name

    def _is_own(self, pair: str) -> bool:
        return pair.partition("=")[0].lower() == self.key.lower()

    def read(self, word: list[str]) -> str:
        """Return a word's value. A key that is absent from MISC gives O, the tag for no entity."""
        cell = word[FIELDS.index(self.name)].strip()
        if not self.key:
            return cell
        values = (pair.partition("=")[2] for pair in cell.split("|") if self._is_own(pair))
        return next(values, OUTSIDE if self.name == "misc" else BLANK)

    def write(self, word: list[str], value: str) -> None:
        """Set a word's value, and keep any other keys of the field."""
        index = FIELDS.index(self.name)
        if self.key:
            pairs = [pair for pair in word[index].split("|") if pair != BLANK]
            position = next((i for i, pair in enumerate(pairs) if self._is_own(pair)), len(pairs))
            pairs[position : position + 1] = [] if value == BLANK else [f"{self.key}={value}"]
            value = "|".join(pairs) or BLANK
        word[index] = value


class Sentence(NamedTuple):
    """One sentence of a file, as CoNLL-U."""

    file: str
    rows: list[list[str]]
    """The fields of each of its lines. A comment has just one."""
    words: list[list[str]]
    """The rows that are words. They are the same list objects as in `rows`."""
    lines: list[int]
    """The line number of each word."""

    def values(self, column: str) -> list[str]:
        field = _any_field(column)
        return [word[1] for word in self.words] if field.name == "form" else list(map(field.read, self.words))

    def tags(self, column: str) -> list[str]:
        """Return each word's tag.

        Every word must have a UPOS tag. The format lets other fields be blank, and a blank is then a tag like any
        other.
        """
        tags = self.values(column)
        if column == "upos" and BLANK in tags:
            problem = "the word has no UPOS tag. Give it one, or take the tags from another column."
            raise DataError(problem, place=f"{self.file}, line {self.lines[tags.index(BLANK)]}")
        return tags

    def tagged(self, column: str, tags: Iterable[str], probabilities: Sequence[float] | None) -> str:
        """Put the tags in a field and any probabilities in MISC, and return the sentence as CoNLL-U text.

        Everything else stays as it was read.
        """
        field = _any_field(column)
        for i, (word, tag) in enumerate(zip(self.words, tags, strict=True)):
            field.write(word, tag)
            if probabilities is not None:
                Field("misc", "TagProb").write(word, f"{probabilities[i]:.4f}")
        return "".join("\t".join(row) + "\n" for row in self.rows) + "\n"


@lru_cache(64)
def _any_field(column: str) -> Field:
    return Field.of(column, FIELDS)


def _parse_sentence(file: str, lines: Iterable[Line]) -> Sentence:
    sentence = Sentence(file, [], [], [])
    for number, line in lines:
        is_comment = line.lstrip().startswith("#")
        row = [line] if is_comment else line.strip().split("\t")
        sentence.rows.append(row)
        if is_comment:
            continue
        if len(row) != len(FIELDS) or not all(row) or row[0] != str(len(sentence.words) + 1):
            if problem := _line_problem(row, len(sentence.words)):
                raise DataError(problem, place=f"{file}, line {number}")
            continue
        if len(sentence.words) == MAX_SENTENCE_LENGTH:
            raise DataError(too_long(MAX_SENTENCE_LENGTH + 1), place=f"{file}, line {number}")
        sentence.words.append(row)
        sentence.lines.append(number)
    return sentence


def _line_problem(row: list[str], n_words: int) -> str | None:
    """Say what is wrong with a line that is not the next word, or return None for a multiword token or empty node."""
    if len(row) != len(FIELDS):
        return f"a line of CoNLL-U has {len(FIELDS)} fields with tabs between them, but this has {len(row)}."
    if not all(row):
        return f"the field {FIELDS[row.index('')].upper()} is empty. Write {BLANK} where there is no value."
    if _NON_WORD_ID.fullmatch(row[0]):
        return None
    advice = " Put an empty line before each sentence." if row[0] == "1" else ""
    return f"the ID is {quote(row[0])}, where {n_words + 1} is expected.{advice}"


def read_treebank(file: str, lines: Iterator[Line]) -> Iterator[Sentence]:
    for is_empty, group in groupby(lines, lambda line: not line[1].strip()):
        if not is_empty:
            yield _parse_sentence(file, group)
