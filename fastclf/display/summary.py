"""Summaries of models and results, shown as text, as HTML in a notebook, or as plain values for JSON."""

import math
import textwrap
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from html import escape
from typing import Any, NamedTuple

from fastclf.display.data_frames import as_numbers_if_formatted, data_frame
from fastclf.display.text_table import is_numeric_column, text_table
from fastclf.errors import ParameterError, listing, printable

MAX_NOTEBOOK_ROWS = 200
"""The most rows of a table that a notebook shows, as more would slow the page. `print` shows them all."""


class Section(NamedTuple):
    """One table of a summary."""

    title: str
    header: Sequence[str]
    """The name of each column in JSON. Programs rely on these, so they never change."""
    rows: Sequence[Sequence[Any]]
    labels: Sequence[str] | None = None
    """The name of each column as people see it, if that differs."""
    of_class: Any = None
    """For a table of coefficients, the class whose score or log-odds it gives."""

    @property
    def shown_header(self) -> Sequence[str]:
        return self.labels or self.header


@dataclass(frozen=True, repr=False)
class Summary:
    """Tables and notes about a model or a result. Print it, show it in a notebook, or call `as_dict`.

    Examples
    --------
    >>> Summary("Coin", [Section("", ["side", "rate"], [["heads", 2 / 3]])], {"rows": 3000})
    Coin
    <BLANKLINE>
    side       rate
    heads  0.666667
    <BLANKLINE>
    rows  3,000
    """

    title: str
    """The heading, which may be empty."""
    sections: Sequence[Section] = ()
    """The tables."""
    facts: Mapping[str, Any] = field(default_factory=dict)
    """Single values by name, such as the number of rows."""
    notes: Sequence[str] = ()
    """Paragraphs that are shown last."""
    rules: Sequence[str] = ()
    """Preformatted lines whose indentation is kept, such as the rules of a decision tree."""
    scoring: Callable[[], Mapping[str, Any]] | None = field(default=None, compare=False)
    """For a linear model, a function that returns all that is needed to score a row by hand."""

    def as_dict(self) -> dict[str, Any]:
        """Return plain values for JSON. A number that is not finite becomes None."""
        tables = [
            {"title": section.title, "rows": [dict(zip(section.header, row, strict=True)) for row in section.rows]}
            for section in self.sections
        ]
        result = {"model": self.title, "tables": tables, "facts": self.facts, "notes": self.notes, "rules": self.rules}
        if self.scoring:
            result["scoring"] = self.scoring()
        return for_json(result)

    def to_frame(self, table: int | str | None = None, backend: str | None = None) -> Any:
        """Return one of the tables as a data frame.

        Parameters
        ----------
        table : int or str, optional
            The table's index in `sections`, or its title. By default, the coefficients, or else the first table. The
            coefficients of three or more classes are stacked, with a first column "class".
        backend : {"pandas", "polars", "pyarrow"}, optional
            The library of the result. By default pandas if it is installed, and otherwise Polars.
        """
        sections = self._chosen_sections(table)
        header, labels = sections[0].header, sections[0].shown_header
        names = labels if len(set(labels)) == len(labels) else header
        rows = [row for section in sections for row in section.rows]
        columns = {}
        if len(sections) > 1:
            columns["class"] = [section.of_class for section in sections for _ in section.rows]
        for j, name in enumerate(map(str, names)):
            cells = [row[j] for row in rows]
            while name in columns:  # a class or a column of the user's may have the same name as a heading
                name += "_"
            columns[name] = as_numbers_if_formatted(cells) if j else cells
        return data_frame(columns, backend)

    def _chosen_sections(self, table: int | str | None) -> Sequence[Section]:
        if not self.sections:
            raise ParameterError("This summary has no table. Its figures are in facts.")
        if table is None:
            return [section for section in self.sections if section.of_class is not None] or self.sections[:1]
        chosen = [section for i, section in enumerate(self.sections) if table in (i, section.title)]
        if not chosen:
            titles = [section.title for section in self.sections if section.title]
            by_title = f", or one of the titles {listing(titles)}" if titles else ""
            raise ParameterError(f"table must be an index from 0 to {len(self.sections) - 1}{by_title}.")
        return chosen[:1]

    def __repr__(self) -> str:
        parts = [printable(self.title), "\n".join(self.rules)]
        for section in self.sections:
            table = text_table(section.shown_header, [list(map(_format_cell, row)) for row in section.rows])
            parts.append(f"{printable(section.title)}\n{table}" if section.title else table)
        if facts := [[name, _format_cell(value, digits=7)] for name, value in self.facts.items()]:
            parts.append(text_table(facts[0], facts[1:]))
        parts += (textwrap.fill(printable(note), 100, break_on_hyphens=False) for note in self.notes)
        return "\n\n".join(filter(None, parts))

    def _repr_html_(self) -> str:
        parts = [f"<h4>{escape(self.title)}</h4>"] if self.title else []
        if self.rules:
            lines = "".join(f"{escape(rule)}\n" for rule in self.rules[:MAX_NOTEBOOK_ROWS])
            parts.append(f"<pre>{lines}</pre>{_truncation_note(self.rules)}")
        for section in self.sections:
            if section.title:
                parts.append(f"<p>{escape(section.title)}</p>")
            rows = [list(map(_format_cell, row)) for row in section.rows[:MAX_NOTEBOOK_ROWS]]
            parts.append(_html_table(section.shown_header, rows) + _truncation_note(section.rows))
        if self.facts:
            parts.append(_html_table([], [[name, _format_cell(value, digits=7)] for name, value in self.facts.items()]))
        parts += [f"<p>{escape(note)}</p>" for note in self.notes]
        return f"<div>{''.join(parts)}</div>"


class Summarised(ABC):
    """A result that prints, and shows in a notebook, as its summary."""

    @abstractmethod
    def summary(self) -> Summary: ...

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


def _html_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    columns = zip(*rows, strict=True)
    alignments = ["right" if j > 0 and is_numeric_column(column) else "left" for j, column in enumerate(columns)]

    def html_row(cells: Sequence[str], tag: str) -> str:
        html_cells = (
            f'<{tag} style="text-align: {alignment}">{escape(str(cell))}</{tag}>'
            for alignment, cell in zip(alignments, cells, strict=False)
        )
        return f"<tr>{''.join(html_cells)}</tr>"

    head = f"<thead>{html_row(header, 'th')}</thead>" if header else ""
    return f"<table>{head}<tbody>{''.join(html_row(row, 'td') for row in rows)}</tbody></table>"


def _truncation_note(lines: Sequence[Any]) -> str:
    """Return a paragraph that counts the lines that a notebook leaves out, if there are any."""
    if len(lines) <= MAX_NOTEBOOK_ROWS:
        return ""
    return f"<p>{len(lines) - MAX_NOTEBOOK_ROWS:,} more lines; print the summary to see all.</p>"


def for_json(value: Any) -> Any:
    """Return a copy of nested dicts and lists in which every number that is not finite is replaced by None."""
    if isinstance(value, Mapping):
        return {key: for_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(for_json, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _format_cell(value: Any, digits: int = 6) -> str:
    """Format a float to `digits` significant digits, NaN as a dash, and an integer with thousands separators."""
    if isinstance(value, float):
        return "-" if math.isnan(value) else f"{value:.{digits}g}"
    return f"{value:,}" if type(value) is int else str(value)
