"""Read sentences from a CoNLL column file: a line for each token, and a blank line after each sentence."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from fastclf.applications.tagger.conllu import Line
from fastclf.applications.tagger.sentences import too_long
from fastclf.core.limits import MAX_SENTENCE_LENGTH
from fastclf.errors import DataError

DOCUMENT_START = "-DOCSTART-"

_METADATA = re.compile(r"# +[^\s=]+( id)? = ")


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


def read_columns(file: str, lines: Iterator[Line], head: list[Line]) -> Iterator[ColumnSentence]:
    """Yield the sentences of a file whose first lines are `head`. A -DOCSTART- line is a sentence of no words."""
    widths = Counter(map(len, token_rows(head) or [cells_of(line) for _, line in head if line.strip()]))
    width = max(widths, key=widths.__getitem__, default=1)
    has_tabs = any("\t" in line.strip() for _, line in head)
    sentence = ColumnSentence(file, [], [], [])
    for number, line in lines:
        line = line.rstrip(" \t\r\n")
        if not line or line.lstrip().startswith(DOCUMENT_START):
            if sentence.rows:
                yield sentence
            if line:
                yield ColumnSentence(file, [line], [], [])
            sentence = ColumnSentence(file, [], [], [])
            continue
        cells = cells_of(line)
        if len(cells) != width and len(line.split()) == width and not line.startswith("#"):
            cells = line.split()  # tabs and spaces are mixed, or a tab is doubled
        sentence.rows.append(line)
        # A token can start with #, as a hashtag does. A comment comes before the tokens, and has another shape.
        has_other_shape = len(cells) != width or _METADATA.match(line) or (has_tabs and "\t" not in line)
        if line.startswith("#") and not sentence.words and has_other_shape:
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
