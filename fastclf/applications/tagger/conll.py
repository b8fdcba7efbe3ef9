"""Read sentences from a CoNLL column file: a line for each token, and a blank line after each sentence."""

import re
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from fastclf.applications.tagger.conllu import Line
from fastclf.applications.tagger.sentences import too_long
from fastclf.core.limits import MAX_SENTENCE_LENGTH
from fastclf.errors import DataError, DataWarning, quote

DOCUMENT_START = "-DOCSTART-"

_METADATA = re.compile(r"# +[^\s=]+( id)? = |# *(newdoc|newpar|(begin|end) document)\b")


def cells_of(line: str) -> list[str]:
    """Split a line at its tabs, so that a token may hold a space; or at its spaces if it has no tab."""
    line = line.rstrip(" \t\r\n")
    if "\t" not in line:
        return [cell for cell in line.split(" ") if cell]
    return [cell.strip(" ") for cell in line.split("\t")]


def token_rows(lines: Iterable[Line]) -> list[list[str]]:
    """Return the cells of those lines that are certainly tokens."""
    rows = (cells_of(line) for _, line in lines if line.strip())
    return [row for row in rows if not row[0].startswith(("#", DOCUMENT_START))]


class ColumnSentence(NamedTuple):
    """One sentence of a column file. A column is named by its number from 1, or from the end if that is negative."""

    file: str
    rows: list[str]
    """The text of each line, with any comments first."""
    words: list[list[str]]
    """The cells of each token."""
    lines: list[int]
    """The line number of each token."""

    @property
    def is_numbered(self) -> bool:
        """Whether the first of several columns counts the tokens, from 0 or 1."""
        counts = (list(map(str, range(first, first + len(self.words)))) for first in (0, 1))
        return len(self.words[0]) > 1 and self.values("1") in counts

    def values(self, column: str) -> list[str]:
        number = int(column)
        if self.words and abs(number) > len(self.words[0]):
            problem = f"column {column} is needed, but there are only {len(self.words[0])}."
            raise DataError(problem, place=f"{self.file}, line {self.lines[0]}")
        return [word[number - 1 if number > 0 else number] for word in self.words]

    def tags(self, column: str) -> list[str]:
        tags = self.values(column)
        if tags and (len(self.words[0]) == 1 or not all(tags)):
            line = self.lines[tags.index("") if "" in tags else 0]
            raise DataError(
                "the token has no tag. Put it in a column after the token.", place=f"{self.file}, line {line}"
            )
        return tags

    def tagged(self, column: str, tags: Iterable[str], probabilities: Sequence[float] | None) -> str:
        """Return the sentence with a further column of tags, as the CoNLL scorer expects, and any probabilities."""
        n_comments = len(self.rows) - len(self.words)
        lines = self.rows[:n_comments]
        for i, (row, word, tag) in enumerate(zip(self.rows[n_comments:], self.words, tags, strict=True)):
            separator = " " if len(word) > 1 and "\t" not in row and " " not in tag else "\t"
            added = [tag] if probabilities is None else [tag, f"{probabilities[i]:.4f}"]
            lines.append(separator.join([row, *added]))
        return "".join(f"{line}\n" for line in lines) + "\n"


def _cells_in_file(line: str, width: int, has_tabs: bool) -> list[str]:
    """Split a line of a file that has so many columns, allowing for a doubled tab, or spaces in place of the tabs."""
    if has_tabs and "\t" in line and "\t" not in line.rstrip():  # the spaces are inside the token
        return [line.strip(), *[""] * (width - 1)]
    cells = cells_of(line)
    return [cell for cell in cells if cell] if len(cells) > width else cells


def _is_comment(line: str, fits_columns: bool, has_tabs: bool) -> bool:
    """Tell whether a line before a sentence's tokens is a comment. A token too can start with #, as a hashtag does."""
    lacks_tabs = has_tabs and "\t" not in line and line.startswith("# ")
    return line.startswith("#") and (not fits_columns or lacks_tabs or bool(_METADATA.match(line)))


def read_columns(file: str, lines: Iterator[Line], head: list[Line]) -> Iterator[ColumnSentence]:
    """Yield the sentences of a file whose first lines are `head`. A -DOCSTART- line is a sentence of no words."""
    widths = Counter(map(len, token_rows(head) or [cells_of(line) for _, line in head if line.strip()]))
    width = max(widths, key=widths.__getitem__, default=1)
    has_tabs = any("\t" in line.strip() for _, line in head)
    sentence = ColumnSentence(file, [], [], [])
    has_warned = False
    for number, whole_line in lines:
        whole_line = whole_line.removeprefix("\ufeff")  # of a file that was joined on
        line = whole_line.rstrip(" \t\r\n")
        if not line or line.lstrip().startswith(DOCUMENT_START):
            if sentence.rows:
                yield sentence
            if line:
                yield ColumnSentence(file, [line], [], [])
            sentence = ColumnSentence(file, [], [], [])
            continue
        cells = _cells_in_file(whole_line, width, has_tabs)
        sentence.rows.append(line)
        if not sentence.words and _is_comment(line, len(cells) == width and bool(cells[-1]), has_tabs):
            if not has_warned and re.fullmatch(r"#\w+", line) and not _METADATA.match(line):
                has_warned = True
                message = f"{file}, line {number}: {quote(line)} is taken for a comment."
                warnings.warn(f"{message} If it is a token, give it its other columns.", DataWarning, stacklevel=2)
            continue
        if len(cells) != width:
            problem = f"the line has {len(cells)} column(s), but the first tokens have {width}."
            advice = (
                "A token that holds a space needs tabs between the columns."
                if len(cells) > width
                else "Give it all of them."
            )
            raise DataError(f"{problem} {advice}", place=f"{file}, line {number}")
        if len(sentence.words) == MAX_SENTENCE_LENGTH:
            raise DataError(too_long(MAX_SENTENCE_LENGTH + 1), place=f"{file}, line {number}")
        sentence.words.append(cells)
        sentence.lines.append(number)
    if sentence.rows:
        yield sentence
