"""Axes, colours, labels and legends that all the plots share."""

from typing import Any

from matplotlib import colormaps
from matplotlib.axes import Axes

from fastclf.errors import printable

PLAIN_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}
"""Options for any text that comes from the user's data. Without them, Matplotlib reads ``$5-$10`` as a formula."""

GUIDE_LINE: dict[str, Any] = {"color": "0.6", "linestyle": ":", "linewidth": 1}
"""The style of a reference line, such as the diagonal of a ROC plot."""


def axes_or_new(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot  # Imported late, because it may start a GUI backend.

    return pyplot.subplots(layout="constrained")[1]


def shorten(label: object, max_length: int = 24) -> str:
    """Return a label as one line of text, cut to `max_length` characters."""
    text = printable(str(label))
    return text if len(text) <= max_length else f"{text[: max_length - 3]}..."


def class_colours(n_classes: int) -> list[Any]:
    if n_classes <= 10:
        return [colormaps["tab10"](k) for k in range(n_classes)]
    return [colormaps["turbo"]((k + 0.5) / n_classes) for k in range(n_classes)]


def add_legend(ax: Axes, **options: Any) -> None:
    """Add a legend of everything on the axes that has a label, including what the caller drew."""
    if ax.get_legend_handles_labels()[0]:
        for text in ax.legend(**({"fontsize": "small"} | options)).get_texts():
            text.update(PLAIN_TEXT)


def legend_label(label: object) -> str:
    """Return a shortened label with a leading space, as a legend hides any that starts with an underscore."""
    return f" {shorten(label)}"
