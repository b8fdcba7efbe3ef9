"""What the plots share: their axes, their colours, and users' words kept as plain text."""

from typing import Any

from matplotlib import colormaps
from matplotlib.axes import Axes

from fastclf.errors import printable

PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
"""For any text that holds a user's words. Matplotlib would take ``$5-$10`` for a formula."""

GUIDE: dict[str, Any] = {"color": "0.6", "linestyle": ":", "linewidth": 1}


def axes_or_new(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot  # only now, as it may start a window system

    return pyplot.subplots(layout="constrained")[1]


def short(label: object, longest: int = 24) -> str:
    text = printable(str(label))
    return text if len(text) <= longest else f"{text[: longest - 3]}..."


def class_colours(count: int) -> list[Any]:
    return [colormaps["tab10"](k) if count <= 10 else colormaps["turbo"]((k + 0.5) / count) for k in range(count)]


def add_legend(ax: Axes, **options: Any) -> None:
    """Of all that has been drawn with a label, by us or by the caller."""
    if ax.get_legend_handles_labels()[0]:
        for text in ax.legend(**({"fontsize": "small"} | options)).get_texts():
            text.update(PLAIN)


def entry(label: object) -> str:
    """A label for a legend, which would hide one that starts with an underscore."""
    return f" {short(label)}"
