"""Sentences in files: CoNLL-U, or else a sentence on each line."""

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

_OTHER_ID = re.compile(r"\d+[-.]\d+")
"""Of a token that stands for several words, or of an empty node. Neither is a word to tag."""

Line = tuple[int, str]


class Sentence(NamedTuple):
    file: str
    rows: list[list[str]]
    """The fields of each of its lines. A comment has just one."""
    words: list[list[str]]
    """Those of the rows that are words."""
    lines: list[int]
    """Of the words."""

    @property
    def tokens(self) -> list[str]:
        return [word[1] for word in self.words]

    def tags(self, field: str) -> list[str]:
        """Every word must have a UPOS tag. The format lets other fields be blank, which is a tag like any other."""
        place = FIELDS.index(field)
        tags = [word[place].strip() for word in self.words]
        if BLANK in tags and field == "upos":
            problem = f"the word has no {field.upper()} tag. Give it one, or choose another --column."
            raise DataError(problem, place=f"{self.file}, line {self.lines[tags.index(BLANK)]}")
        return tags

    def tagged(self, field: str, tags: Iterable[str], probabilities: Sequence[float] | None) -> str:
        """As CoNLL-U, with all else as it was read."""
        place = FIELDS.index(field)
        for i, (word, tag) in enumerate(zip(self.words, tags, strict=True)):
            word[place] = tag
            if probabilities is not None:
                others = [note for note in word[-1].split("|") if note != BLANK and not note.startswith("TagProb=")]
                word[-1] = "|".join([*others, f"TagProb={probabilities[i]:.4f}"])
        return "".join("\t".join(row) + "\n" for row in self.rows) + "\n"


def _sentence(file: str, lines: Iterable[Line]) -> Sentence:
    sentence = Sentence(file, [], [], [])
    for number, line in lines:
        is_comment = line.lstrip().startswith("#")
        sentence.rows.append(row := [line] if is_comment else line.strip().split("\t"))
        if is_comment:
            continue
        if len(row) != len(FIELDS) or not all(row) or row[0] != str(len(sentence.words) + 1):
            if problem := _problem(row, len(sentence.words)):
                raise DataError(problem, place=f"{file}, line {number}")
            continue
        if len(sentence.words) == MAX_SENTENCE_LENGTH:
            raise DataError(too_long(MAX_SENTENCE_LENGTH + 1), place=f"{file}, line {number}")
        sentence.words.append(row)
        sentence.lines.append(number)
    return sentence


def _problem(row: list[str], n_words: int) -> str | None:
    """With a line that is not the next word."""
    if len(row) != len(FIELDS):
        return f"a line of CoNLL-U has {len(FIELDS)} fields with tabs between them, but this has {len(row)}."
    if not all(row):
        return f"the field {FIELDS[row.index('')].upper()} is empty. Write {BLANK} where there is no value."
    if _OTHER_ID.fullmatch(row[0]):
        return None
    advice = " Put an empty line before each sentence." * (row[0] == "1")
    return f"the ID is {quote(row[0])}, where {n_words + 1} is expected.{advice}"


def _treebank(file: str, lines: Iterator[Line]) -> Iterator[Sentence]:
    for is_empty, group in groupby(lines, lambda line: not line[1].strip()):
        if not is_empty:
            yield _sentence(file, group)


def _plain(file: str, lines: Iterator[Line], tokenise: Callable[[str], list[str]]) -> Iterator[Sentence]:
    for number, line in lines:
        if "\0" in line:
            raise DataError(f"there is a NUL byte. If this is text, {ENCODING_ADVICE}", place=f"{file}, line {number}")
        if len(chunks := line.split(maxsplit=MAX_SENTENCE_LENGTH)) > MAX_SENTENCE_LENGTH:
            raise DataError(too_long(len(chunks)), place=f"{file}, line {number}")
        if len(tokens := [token for chunk in chunks for token in tokenise(chunk)]) > MAX_SENTENCE_LENGTH:
            raise DataError(too_long(len(tokens)), place=f"{file}, line {number}")
        if tokens:
            words = [[str(i), token, *[BLANK] * 8] for i, token in enumerate(tokens, 1)]
            comments = [f"# sent_id = {number}"], [f"# text = {' '.join(chunks)}"]
            yield Sentence(file, [*comments, *words], words, [number] * len(words))


def _is_treebank(path: str, head: list[Line]) -> bool:
    """Even a damaged one, so that its fault is reported and not tagged."""
    looks_so = re.compile(r"#\s*(sent_id|text|newdoc)\b|\d+([-.]\d+)?((\t[^\t]*){3}|( +\S+){8} +(_|\S+=\S+)\s*$)").match
    return bool(re.search(r"(?i)\.conllu?(\.\w{2,4})?$", path)) or any(looks_so(line.lstrip()) for _, line in head)


def read_sentences(
    path: str, encoding: str, tokenise: Callable[[str], list[str]] | None = None, format: str | None = "conllu"
) -> Iterator[Sentence]:
    """Of a file, a folder or a pattern. With no `format`, each file's name or first lines tell it."""
    request = ReadRequest((), ReadOptions(checked_encoding(encoding)))
    for file in expand(path):
        with ExitStack() as stack:
            text = Lines(Stream(file, stack), request)
            lines = text.numbered()
            head = list(islice(lines, 20))
            if tokenise is None or format == "conllu" or (format is None and _is_treebank(file, head)):
                yield from _treebank(text.name, chain(head, lines))
            else:
                yield from _plain(text.name, chain(head, lines), tokenise)


def read_conllu(
    path: str | os.PathLike[str], column: str = "upos", *, encoding: str = "utf-8"
) -> tuple[list[list[str]], list[list[str]]]:
    """The words of each sentence of a CoNLL-U file, and their tags: the arguments of `SequenceTagger.fit`.

    Parameters
    ----------
    path : file, folder or pattern
        A file may be compressed.
    column : {"upos", "xpos", "feats", "deprel", "misc"}, default="upos"
    encoding : str, default="utf-8"

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = pathlib.Path(folder, "go.conllu").write_text("1\\tGo\\tgo\\tVERB\\tVB\\t_\\t0\\troot\\t_\\t_\\n")
    ...     read_conllu(folder, "xpos")
    ([['Go']], [['VB']])
    """
    field, tokens, tags = tag_field(column), [], []
    for sentence in read_sentences(os.fspath(path), encoding):
        if sentence.words:
            tokens.append(sentence.tokens)
            tags.append(sentence.tags(field))
    if tags and field == "xpos" and all(tag == BLANK for sentence in tags for tag in sentence):
        raise DataError("no word has an XPOS tag. Choose another --column.", place=name_of(os.fspath(path)))
    return tokens, tags


def tag_field(column: str) -> str:
    return choice("column", column.lower() if isinstance(column, str) else column, TAG_FIELDS)
