"""Arguments and options that several commands share."""

import io
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, BadParameter, Option

from fastclf.errors import ParameterError, quote

_READING = "Reading text files"


def _known_encoding(encoding: str) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), encoding)
    except LookupError:
        raise BadParameter(f"{quote(encoding)} is not an encoding. Try cp1252, latin-1 or utf-16.") from None
    return encoding


def _limit_polars(threads: int | None) -> int | None:
    if threads is not None:
        os.environ["POLARS_MAX_THREADS"] = str(threads)  # read when Polars is imported, which is later
    return threads


DataPath = Annotated[
    str, Argument(metavar="DATA", help="A CSV (gzipped or not) or Parquet file; - for standard input.")
]
ModelPath = Annotated[str, Argument(metavar="MODEL", help="A model file from fit.")]
Json = Annotated[bool, Option("--json", help="Print JSON instead of a table.")]
Threads = Annotated[int | None, Option(min=1, callback=_limit_polars, help="Cores to use. All, by default.")]
Encoding = Annotated[str, Option(callback=_known_encoding, help="Such as cp1252.", rich_help_panel=_READING)]
NoQuote = Annotated[bool, Option("--no-quote", help='Take " as plain text.', rich_help_panel=_READING)]
Decimal = Annotated[
    Literal["point", "comma"] | None,
    Option(help="The decimal mark, where 1,234 leaves it in doubt.", rich_help_panel=_READING),
]
Dates = Annotated[
    Literal["day-first", "month-first"] | None,
    Option(help="The order, where 03/04/2024 leaves it in doubt.", rich_help_panel=_READING),
]


def column_names(values: Sequence[str] | None, known: Sequence[str]) -> list[str]:
    """The names in a repeated option. Commas separate names, unless a column is called just that."""
    return [name for value in values or () for name in ([value] if value in known else value.split(",")) if name]


def protect_inputs(output: str, *inputs: str) -> None:
    """Refuse to write over a file that the command reads."""
    for path in map(Path, inputs):
        if path.is_file() and Path(output).exists() and path.samefile(output):
            raise ParameterError(f"{output} is an input of this command. Choose another name for the output.")
