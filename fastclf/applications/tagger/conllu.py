"""Read sentences from CoNLL-U, the format of Universal Dependencies treebanks, or from text with one on each line."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import chain, groupby, islice
from typing import NamedTuple

from fastclf.applications.tagger.sentences import too_long
from fastclf.core.limits import MAX_SENTENCE_LENGTH
from fastclf.core.parameters import choice
from fastclf.data.scan import ReadOptions, checked_encoding
from fastclf.errors import DataError, quote
from fastclf.io.chunks import ReadRequest
from fastclf.io.lines import ENCODING_ADVICE, Lines
from fastclf.io.paths import expand, name_of
from fastclf.io.streams import Stream

FIELDS = "id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc"
TAG_FIELDS = "upos", "xpos", "feats", "deprel", "misc"
BLANK = "_"

_NON_WORD_ID = re.compile(r"\d+[-.]\d+")
"""The ID of a multiword token, such as 1-2, or of an empty node, such as 1.1. Neither is a word to tag."""

Line = tuple[int, str]
"""A line's number and its text."""


class Sentence(NamedTuple):
    """One sentence of a file, as CoNLL-U."""

    file: str
    rows: list[list[str]]
    """The fields of each of its lines. A comment has just one."""
    words: list[list[str]]
    """The rows that are words. They are the same list objects as in `rows`."""
    lines: list[int]
    """The line number of each word."""

    @property
    def tokens(self) -> list[str]:
        return [word[1] for word in self.words]

    def tags(self, field: str) -> list[str]:
        """Return each word's value of a field.

        Every word must have a UPOS tag. The format lets other fields be blank, and a blank is then a tag like any
        other.
        """
        field_index = FIELDS.index(field)
        tags = [word[field_index].strip() for word in self.words]
        if BLANK in tags and field == "upos":
            problem = f"the word has no {field.upper()} tag. Give it one, or take the tags from another column."
            raise DataError(problem, place=f"{self.file}, line {self.lines[tags.index(BLANK)]}")
        return tags

    def tagged(self, field: str, tags: Iterable[str], probabilities: Sequence[float] | None) -> str:
        """Put the tags in a field and any probabilities in MISC, and return the sentence as CoNLL-U text.

        Everything else stays as it was read.
        """
        field_index = FIELDS.index(field)
        for i, (word, tag) in enumerate(zip(self.words, tags, strict=True)):
            word[field_index] = tag
            if probabilities is not None:
                others = [note for note in word[-1].split("|") if note != BLANK and not note.startswith("TagProb=")]
                word[-1] = "|".join([*others, f"TagProb={probabilities[i]:.4f}"])
        return "".join("\t".join(row) + "\n" for row in self.rows) + "\n"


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


def _read_treebank(file: str, lines: Iterator[Line]) -> Iterator[Sentence]:
    for is_empty, group in groupby(lines, lambda line: not line[1].strip()):
        if not is_empty:
            yield _parse_sentence(file, group)


def _read_plain_text(file: str, lines: Iterator[Line], tokenise: Callable[[str], list[str]]) -> Iterator[Sentence]:
    for number, line in lines:
        if "\0" in line:
            raise DataError(
                f"there is a NUL byte. If this is UTF-16 text, {ENCODING_ADVICE}", place=f"{file}, line {number}"
            )
        chunks = line.split(maxsplit=MAX_SENTENCE_LENGTH)
        if len(chunks) > MAX_SENTENCE_LENGTH:
            raise DataError(too_long(len(chunks)), place=f"{file}, line {number}")
        tokens = [token for chunk in chunks for token in tokenise(chunk)]
        if len(tokens) > MAX_SENTENCE_LENGTH:
            raise DataError(too_long(len(tokens)), place=f"{file}, line {number}")
        if tokens:
            words = [[str(i), token, *[BLANK] * 8] for i, token in enumerate(tokens, 1)]
            comments = [f"# sent_id = {number}"], [f"# text = {' '.join(chunks)}"]
            yield Sentence(file, [*comments, *words], words, [number] * len(words))


def _is_treebank(path: str, head: list[Line]) -> bool:
    """Return whether a file's name or first lines look like CoNLL-U.

    A damaged file counts too, so that its fault is reported instead of its lines being tagged as plain text.
    """
    conllu_line = re.compile(r"#\s*(sent_id|text|newdoc)\b|\d+([-.]\d+)?((\t[^\t]*){3}|( +\S+){8} +(_|\S+=\S+)\s*$)")
    has_extension = bool(re.search(r"(?i)\.conllu?(\.\w{2,4})?$", path))
    return has_extension or any(conllu_line.match(line.lstrip()) for _, line in head)


def read_sentences(
    path: str, encoding: str, tokenise: Callable[[str], list[str]] | None = None, format: str | None = "conllu"
) -> Iterator[Sentence]:
    """Yield the sentences of a file, a folder or a glob pattern.

    `tokenise` splits a space-separated chunk of plain text into tokens; without it, every file is read as CoNLL-U. If
    `format` is None, it is inferred from each file's name or first lines.
    """
    request = ReadRequest((), ReadOptions(checked_encoding(encoding)))
    for file in expand(path):
        with ExitStack() as stack:
            text = Lines(Stream(file, stack), request)
            lines = text.numbered()
            head = list(islice(lines, 20))
            if tokenise is None or format == "conllu" or (format is None and _is_treebank(file, head)):
                yield from _read_treebank(text.name, chain(head, lines))
            else:
                yield from _read_plain_text(text.name, chain(head, lines), tokenise)


def read_conllu(
    path: str | os.PathLike[str], column: str = "upos", *, encoding: str = "utf-8"
) -> tuple[list[list[str]], list[list[str]]]:
    """Read a CoNLL-U file, and return the words and the tags of each sentence, as `SequenceTagger.fit` takes them.

    Parameters
    ----------
    path : str or path
        A file, a folder or a glob pattern. A file may be compressed.
    column : {"upos", "xpos", "feats", "deprel", "misc"}, default="upos"
        The CoNLL-U field that holds the tags.
    encoding : str, default="utf-8"
        The text encoding of the files.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = pathlib.Path(folder, "go.conllu").write_text("1\\tGo\\tgo\\tVERB\\tVB\\t_\\t0\\troot\\t_\\t_\\n")
    ...     read_conllu(folder, "xpos")
    ([['Go']], [['VB']])
    """
    field = tag_field(column)
    tokens, tags = [], []
    for sentence in read_sentences(os.fspath(path), encoding):
        if sentence.words:
            tokens.append(sentence.tokens)
            tags.append(sentence.tags(field))
    if tags and field == "xpos" and all(tag == BLANK for sentence in tags for tag in sentence):
        raise DataError("no word has an XPOS tag. Take the tags from another column.", place=name_of(os.fspath(path)))
    return tokens, tags


def tag_field(column: str) -> str:
    """Return the name of a field in lower case, or raise if it is not one of TAG_FIELDS."""
    return choice("column", column.lower() if isinstance(column, str) else column, TAG_FIELDS)
