"""Turn a result's table into a data frame."""

from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from typing import Any

from fastclf.core.parameters import choice
from fastclf.display.text_table import is_numeric_column

BACKENDS = "pandas", "polars", "pyarrow"


def data_frame(columns: Mapping[str, Sequence[Any]], backend: str | None) -> Any:
    """Return a data frame of the library that `backend` names: by default pandas if it is installed, or else Polars."""
    import narwhals as nw

    if backend is None:
        backend = "pandas" if find_spec("pandas") else "polars"
    library: Any = choice("backend", backend, BACKENDS)
    return nw.from_dict({name: _of_one_type(cells) for name, cells in columns.items()}, backend=library).to_native()


def _of_one_type(cells: Sequence[Any]) -> list[Any]:
    """Return a column's cells as a data frame can hold them. Mixed numbers become floats, and other mixtures text."""
    types = {type(cell) for cell in cells if cell is not None}
    if len(types) <= 1 and types <= {str, bool, int, float}:
        return list(cells)
    convert = float if types <= {int, float} else str
    return [None if cell is None else convert(cell) for cell in cells]


def as_numbers_if_formatted(cells: Sequence[Any]) -> list[Any]:
    """Undo the formatting of a printed column: an empty cell is missing, and numbers that are text become numbers."""
    values = [None if cell == "" else cell for cell in cells]
    texts = [cell for cell in values if isinstance(cell, str)]
    if not is_numeric_column(texts):
        return values
    try:
        return [_number(cell) if isinstance(cell, str) else cell for cell in values]
    except ValueError:  # such as a percentage
        return values


def _number(text: str) -> float | None:
    return None if text in ("-", "undefined") else float(text.replace(",", ""))
