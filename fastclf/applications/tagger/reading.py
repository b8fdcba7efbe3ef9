"""Read a tagger's sentences from files: CoNLL-U, CoNLL columns, or text with a sentence on each line."""

import os
import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import lru_cache
from itertools import chain, islice
from typing import Any, NamedTuple

from fastclf.applications.tagger.conll import ColumnSentence, read_columns
from fastclf.applications.tagger.conllu import BLANK, FIELDS, Field, Line, Sentence, read_treebank
from fastclf.applications.tagger.formats import (
    PlainText,
    is_named_conll,
    is_treebank,
    looks_like_columns,
    warn_if_in_doubt,
)
from fastclf.applications.tagger.sentences import too_long
from fastclf.applications.tagger.tokens import Token
from fastclf.core.limits import MAX_SENTENCE_LENGTH
from fastclf.data.scan import ReadOptions, checked_encoding
from fastclf.errors import DataError, DataWarning, ParameterError, quote
from fastclf.io.chunks import ReadRequest
from fastclf.io.lines import ENCODING_ADVICE, Lines
from fastclf.io.paths import expand, name_of
from fastclf.io.streams import Stream
from fastclf.metrics.entities import OUTSIDE

HEAD_LINES = 200
"""How many lines of a file decide its format and its number of columns."""

AnySentence = Sentence | ColumnSentence


class Layout(NamedTuple):
    """Which columns hold the words, the tags and the extra features. None stands for the format's default."""

    word: str | None = None
    tag: str | None = None
    extras: Sequence[str] | None = None
    width: int = 0
    """The number of columns, if the layout is that of a column file."""
    is_numbered: bool = False
    """Whether that file's first column counts the tokens."""

    def for_file(self, first: AnySentence) -> "Layout":
        """Return the layout with its columns validated and its defaults filled in, given a file's first sentence."""
        if isinstance(first, Sentence):
            word, *extras = (str(Field.of(each, FIELDS)) for each in (self.word or "form", *(self.extras or ())))
            tag = str(Field.of(self.tag or "upos"))
            return Layout(word, tag, extras)
        width = len(first.words[0])
        is_numbered = width > 2 and first.is_numbered
        word = _column_number(self.word or 1 + is_numbered, width)
        tag = _column_number(self.tag or -1, width)
        given = range(int(word) + 1, int(tag)) if self.extras is None else self.extras
        return Layout(word, tag, [_column_number(each, width) for each in given], width, is_numbered)

    def refuse_repeats(self) -> None:
        [(column, count)] = Counter([self.word, self.tag, *(self.extras or ())]).most_common(1)
        if count > 1:
            raise ParameterError(f"Column {column} can be only one of the words, the tags and a feature.")

    def tokens(self, sentence: AnySentence) -> list[str]:
        words = sentence.values(str(self.word))
        if not self.extras:
            return words
        return list(map(_token, words, zip(*map(sentence.values, self.extras), strict=True)))


_token = lru_cache(1 << 16)(Token)


def is_column_number(column: Any) -> bool:
    return bool(re.fullmatch(r"-?[1-9][0-9]{0,5}", str(column).strip()))


def _column_number(column: Any, width: int) -> str:
    """Return a column's number, counted from 1."""
    if not is_column_number(column):
        raise ParameterError(
            f"This file has {width} column(s) and is not CoNLL-U, so a column is a number from 1, not {quote(column)}."
        )
    return str(int(column) + width + 1 if -width <= int(column) < 0 else int(column))


def _read_plain_text(
    file: str, lines: Iterator[Line], tokenise: Callable[[str], list[str]], as_columns: bool
) -> Iterator[AnySentence]:
    for number, line in lines:
        chunks = line.split(maxsplit=MAX_SENTENCE_LENGTH)
        if len(chunks) > MAX_SENTENCE_LENGTH:
            raise DataError(too_long(len(chunks)), place=f"{file}, line {number}")
        tokens = [token for chunk in chunks for token in tokenise(chunk)]
        if len(tokens) > MAX_SENTENCE_LENGTH:
            raise DataError(too_long(len(tokens)), place=f"{file}, line {number}")
        if tokens and as_columns:
            yield ColumnSentence(file, tokens, [[token] for token in tokens], [number] * len(tokens))
        elif tokens:
            words = [[str(i), token, *[BLANK] * 8] for i, token in enumerate(tokens, 1)]
            comments = [f"# sent_id = {number}"], [f"# text = {' '.join(chunks)}"]
            yield Sentence(file, [*comments, *words], words, [number] * len(words))


def _without_nul(file: str, lines: Iterable[Line]) -> Iterator[Line]:
    for number, line in lines:
        if "\0" in line:
            raise DataError(
                f"there is a NUL byte. If this is UTF-16 text, {ENCODING_ADVICE}", place=f"{file}, line {number}"
            )
        yield number, line


def read_files(
    path: str, encoding: str, format: str | None = None, plain_text: PlainText | None = None
) -> Iterator[Iterator[AnySentence]]:
    """Yield the sentences of each file that a path, a folder or a glob pattern names.

    If `format` is None, it is inferred from each file's name or first lines. Without `plain_text`, no file is text.
    """
    request = ReadRequest((), ReadOptions(checked_encoding(encoding)))
    for file in expand(path):
        with ExitStack() as stack:
            text = Lines(Stream(file, stack), request)
            rest = text.numbered()
            head = list(islice(rest, HEAD_LINES))
            lines = chain(head, rest)
            if format == "conllu" or (format is None and is_treebank(file, head)):
                yield read_treebank(text.name, lines)
                continue
            has_columns = format == "conll" or (format is None and is_named_conll(file))
            if plain_text is not None and format is None and not has_columns:
                has_columns = looks_like_columns(head, plain_text)
                warn_if_in_doubt(text.name, head, has_columns)
            if plain_text is None or has_columns:
                yield read_columns(text.name, _without_nul(text.name, lines), head)
            else:
                yield _read_plain_text(
                    text.name, _without_nul(text.name, lines), plain_text.tokenise, plain_text.as_columns
                )


def with_layouts(
    files: Iterable[Iterator[AnySentence]], layout_of: Callable[[AnySentence], Layout]
) -> Iterator[tuple[AnySentence, Layout]]:
    """Yield each sentence with its file's layout, which the file's first sentences decide."""
    for sentences in files:
        first = list(islice(sentences, HEAD_LINES))
        longest = max(first, key=lambda sentence: len(sentence.words), default=None)
        if longest is not None and (longest.words or isinstance(longest, Sentence)):
            layout = layout_of(longest)
        else:
            layout = Layout("1", "-1", ())
        yield from ((sentence, layout) for sentence in chain(first, sentences))


def read_tagged(
    path: str, layout: Layout, encoding: str, format: str | None
) -> tuple[list[list[str]], list[list[str]], Layout]:
    """Return the tokens and the tags of each sentence, and the layout that they were read by."""
    tokens, tags = [], []
    found = None
    for sentence, own in with_layouts(read_files(path, encoding, format), layout.for_file):
        if not sentence.words:
            continue
        tags.append(sentence.tags(str(own.tag)))
        tokens.append(own.tokens(sentence))
        if found is None:
            found = own
            found.refuse_repeats()
        elif len(own.extras or ()) != len(found.extras or ()):
            problem = "it has another number of columns than the first file. Give them all the same ones."
            raise DataError(problem, place=sentence.file)
    if found is not None:
        _check_tags(set(chain.from_iterable(tags)), found, name_of(path))
    return tokens, tags, found or layout


def _check_tags(tags: set[str], layout: Layout, place: str) -> None:
    if layout.tag == "xpos" and tags == {BLANK}:
        raise DataError("no word has an XPOS tag. Take the tags from another column.", place=place)
    if ":" in str(layout.tag) and tags <= {OUTSIDE, BLANK}:
        raise DataError(f"no word has a value for {layout.tag}. Check the key's spelling.", place=place)
    if layout.tag == "misc" and (example := min((tag for tag in tags if "|" in tag), default=None)):
        message = f"{place}: the whole MISC field is the tag, as in {quote(example)}."
        warnings.warn(f"{message} To use one key alone, name it, as in misc:NER.", DataWarning, stacklevel=3)


def read_conllu(
    path: str | os.PathLike[str], column: str = "upos", *, features: Sequence[str] = (), encoding: str = "utf-8"
) -> tuple[list[list[str]], list[list[str]]]:
    """Read a CoNLL-U file, and return the words and the tags of each sentence, as `SequenceTagger.fit` takes them.

    Parameters
    ----------
    path : str or path
        A file, a folder or a glob pattern. A file may be compressed.
    column : {"upos", "xpos", "feats", "deprel", "misc"}, default="upos"
        The CoNLL-U field that holds the tags. One key of a field is named as in "misc:NER".
    features : list of str, optional
        Other fields, such as "lemma", that the tagger is to use as extra columns.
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
    return read_tagged(os.fspath(path), Layout(None, str(Field.of(column)), _as_list(features)), encoding, "conllu")[:2]


def read_conll(
    path: str | os.PathLike[str],
    column: int = -1,
    *,
    token_column: int | None = None,
    features: Sequence[int] | None = None,
    encoding: str = "utf-8",
) -> tuple[list[list[str]], list[list[str]]]:
    """Read a CoNLL column file, and return the words and the tags of each sentence, as `SequenceTagger.fit` takes them.

    Columns are separated by tabs or spaces, and are counted from 1, or from the end if negative.

    Parameters
    ----------
    path : str or path
        A file, a folder or a glob pattern. A file may be compressed.
    column : int, default=-1
        The column of the tags.
    token_column : int, optional
        The column of the words. By default the first, or the second if the first numbers the tokens.
    features : list of int, optional
        The extra columns that the tagger is to use. By default, those between the words and the tags. Each word is
        then a string that has their values as its attribute `extras`.
    encoding : str, default="utf-8"
        The text encoding of the files.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = pathlib.Path(folder, "train.txt").write_text("Juan NNP B-PER\\nvive VBZ O\\n")
    ...     sentences, tags = read_conll(folder)
    >>> sentences, tags, sentences[0][0].extras
    ([['Juan', 'vive']], [['B-PER', 'O']], ('NNP',))
    """
    word = None if token_column is None else str(token_column)
    layout = Layout(word, str(column), None if features is None else _as_list(features))
    return read_tagged(os.fspath(path), layout, encoding, "conll")[:2]


def _as_list(columns: Any) -> list[str]:
    return [str(columns)] if isinstance(columns, str | int) else list(map(str, columns))
