"""What a model has learned, as text, as a notebook table, or as plain values."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from html import escape
from typing import Any, NamedTuple

from fastclf.errors import printable
from fastclf.text_table import text_table

NOTEBOOK_ROWS = 200
"""A longer table would slow the page. `print` shows it all."""


class Section(NamedTuple):
    """One table of a summary."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Any]]


@dataclass(frozen=True, repr=False)
class Summary:
    """Print it, leave it as a notebook cell's value, or take `as_dict`.

    Examples
    --------
    >>> Summary("Coin", [Section("", ["side", "share"], [["heads", 2 / 3]])], {"rows": 3000})
    Coin
    <BLANKLINE>
    side      share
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
        """Plain values for JSON, in which a number that is not finite is None."""
        tables = [
            {"title": title, "rows": [dict(zip(header, map(_plain, row), strict=True)) for row in rows]}
            for title, header, rows in self.sections
        ]
        facts = {name: _plain(value) for name, value in self.facts.items()}
        return {
            "model": self.title,
            "tables": tables,
            "facts": facts,
            "notes": list(self.notes),
            "rules": list(self.rules),
        }

    def __repr__(self) -> str:
        parts = [self.title, "\n".join(self.rules)] if self.rules else [self.title]
        for title, header, rows in self.sections:
            table = text_table(header, [list(map(_shown, row)) for row in rows])
            parts.append(f"{printable(title)}\n{table}" if title else table)
        if facts := [[name, _shown(value, 7)] for name, value in self.facts.items()]:
            parts.append(text_table(facts[0], facts[1:]))
        notes = (textwrap.fill(printable(note), 100, break_on_hyphens=False) for note in self.notes)
        return "\n\n".join([*parts, *notes])

    def _repr_html_(self) -> str:
        def line(cells: Sequence[Any], tag: str = "td", digits: int = 6) -> str:
            first, *rest = (escape(_shown(cell, digits)) for cell in cells)
            others = "".join(f'<{tag} style="text-align: right">{cell}</{tag}>' for cell in rest)
            return f'<tr><{tag} style="text-align: left">{first}</{tag}>{others}</tr>'

        parts = [f"<h4>{escape(self.title)}</h4>"]
        if self.rules:
            parts += [
                "<pre>",
                *(f"{escape(rule)}\n" for rule in self.rules[:NOTEBOOK_ROWS]),
                "</pre>",
                _rest(self.rules),
            ]
        for title, header, rows in self.sections:
            body = "".join(map(line, rows[:NOTEBOOK_ROWS]))
            parts.append(f"<p>{escape(title)}</p>" * bool(title))
            parts.append(f"<table><thead>{line(header, 'th')}</thead><tbody>{body}</tbody></table>")
            parts.append(_rest(rows))
        parts.append(f"<table>{''.join(line(fact, digits=7) for fact in self.facts.items())}</table>")
        parts += [f"<p>{escape(note)}</p>" for note in self.notes]
        return f"<div>{''.join(parts)}</div>"


def _rest(lines: Sequence[Any]) -> str:
    return f"<p>{len(lines) - NOTEBOOK_ROWS:,} more lines; print the summary to see all.</p>" * (
        len(lines) > NOTEBOOK_ROWS
    )


def _plain(value: Any) -> Any:
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _shown(value: Any, digits: int = 6) -> str:
    if isinstance(value, float):
        return "-" if math.isnan(value) else f"{value:.{digits}g}"
    return f"{value:,}" if type(value) is int else str(value)
