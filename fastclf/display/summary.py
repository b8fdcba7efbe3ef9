"""What a model has learned, as text, as a notebook table, or as plain values."""

import math
import textwrap
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from html import escape
from typing import Any, NamedTuple

from fastclf.display.text_table import holds_figures, text_table
from fastclf.errors import printable

NOTEBOOK_ROWS = 200
"""A longer table would slow the page. `print` shows it all."""


class Section(NamedTuple):
    """One table of a summary."""

    title: str
    header: Sequence[str]
    """The name of each column in JSON. Programs rely on these, so they never change."""
    rows: Sequence[Sequence[Any]]
    labels: Sequence[str] | None = None
    """The name of each column as people see it, if that differs."""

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
    sections: Sequence[Section] = ()
    facts: Mapping[str, Any] = field(default_factory=dict)
    notes: Sequence[str] = ()
    rules: Sequence[str] = ()
    """Lines whose indentation matters."""

    def as_dict(self) -> dict[str, Any]:
        """Return plain values for JSON. A number that is not finite becomes None."""
        tables = [
            {"title": section.title, "rows": [dict(zip(section.header, row, strict=True)) for row in section.rows]}
            for section in self.sections
        ]
        return for_json(
            {"model": self.title, "tables": tables, "facts": self.facts, "notes": self.notes, "rules": self.rules}
        )

    def __repr__(self) -> str:
        parts = [printable(self.title), "\n".join(self.rules)]
        for section in self.sections:
            table = text_table(section.shown_header, [list(map(_shown, row)) for row in section.rows])
            parts.append(f"{printable(section.title)}\n{table}" if section.title else table)
        if facts := [[name, _shown(value, 7)] for name, value in self.facts.items()]:
            parts.append(text_table(facts[0], facts[1:]))
        parts += (textwrap.fill(printable(note), 100, break_on_hyphens=False) for note in self.notes)
        return "\n\n".join(filter(None, parts))

    def _repr_html_(self) -> str:
        parts = [f"<h4>{escape(self.title)}</h4>"] if self.title else []
        if self.rules:
            lines = "".join(f"{escape(rule)}\n" for rule in self.rules[:NOTEBOOK_ROWS])
            parts.append(f"<pre>{lines}</pre>{_rest(self.rules)}")
        for section in self.sections:
            if section.title:
                parts.append(f"<p>{escape(section.title)}</p>")
            rows = [list(map(_shown, row)) for row in section.rows[:NOTEBOOK_ROWS]]
            parts.append(_html_table(section.shown_header, rows) + _rest(section.rows))
        if self.facts:
            parts.append(_html_table([], [[name, _shown(value, 7)] for name, value in self.facts.items()]))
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
    sides = ["right" if j and holds_figures(column) else "left" for j, column in enumerate(zip(*rows, strict=True))]

    def line(cells: Sequence[str], tag: str) -> str:
        pairs = zip(sides, cells, strict=False)
        return "".join(
            ["<tr>", *(f'<{tag} style="text-align: {s}">{escape(str(c))}</{tag}>' for s, c in pairs), "</tr>"]
        )

    head = f"<thead>{line(header, 'th')}</thead>" if header else ""
    return f"<table>{head}<tbody>{''.join(line(row, 'td') for row in rows)}</tbody></table>"


def _rest(lines: Sequence[Any]) -> str:
    """Return a paragraph that counts the lines that a notebook leaves out, if there are any."""
    if len(lines) <= NOTEBOOK_ROWS:
        return ""
    return f"<p>{len(lines) - NOTEBOOK_ROWS:,} more lines; print the summary to see all.</p>"


def for_json(value: Any) -> Any:
    """Return plain values with None in the place of every number that is not finite."""
    if isinstance(value, Mapping):
        return {key: for_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(for_json, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _shown(value: Any, digits: int = 6) -> str:
    if isinstance(value, float):
        return "-" if math.isnan(value) else f"{value:.{digits}g}"
    return f"{value:,}" if type(value) is int else str(value)
