"""Draw a decision tree with Matplotlib."""

import textwrap

from matplotlib.axes import Axes
from matplotlib.text import Annotation

from fastclf.errors import printable
from fastclf.models.tree.drawing import Box
from fastclf.report.axes import PLAIN_TEXT, shorten

MAX_FONT_SIZE = 11
LINE_LENGTH = 28
MAX_TEST_LINES = 3

CHARACTER_WIDTH, LINE_HEIGHT = 0.6, 1.3
"""About how much room text takes, as multiples of the font size."""


def _columns(boxes: list[Box]) -> dict[int, float]:
    """Return each node's place from the left. The last boxes are a step apart, and a parent is midway over its two."""
    columns = {box.node: float(column) for column, box in enumerate(box for box in boxes if box.is_last)}
    for box in reversed(boxes):  # children come before their parent
        if not box.is_last:
            columns[box.node] /= 2
        columns[box.parent] = columns.get(box.parent, 0) + columns[box.node]
    return columns


def _text(box: Box) -> list[str]:
    test = textwrap.wrap(printable(box.test), LINE_LENGTH, max_lines=MAX_TEST_LINES, placeholder=" ...")
    return [*test, *(shorten(line, 2 * LINE_LENGTH) for line in box.lines)]


def draw_tree(
    boxes: list[Box], ax: Axes, rounded: bool = True, fontsize: float | None = None, sideways: bool = False
) -> list[Annotation]:
    """Draw each box below its parent, or `sideways` to its right, headed by the test that leads to it.

    By default the text is sized to fit.
    """
    columns = _columns(boxes)
    n_columns, n_levels = sum(box.is_last for box in boxes), 1 + max(box.depth for box in boxes)

    def point(node: int, depth: int) -> tuple[float, float]:
        return (depth, columns[node]) if sideways else (columns[node], depth)

    n_across, n_down = (n_levels, n_columns) if sideways else (n_columns, n_levels)
    ax.set(xlim=(-0.5, n_across - 0.5), ylim=(n_down - 0.5, -0.5))
    ax.set_axis_off()
    texts = list(map(_text, boxes))
    if fontsize is None:
        width, height = (72 * pixels / ax.figure.dpi for pixels in ax.bbox.size)  # in points
        widest = 2 + max(len(line) for text in texts for line in text)
        tallest = 2 + max(map(len, texts))
        fitting = width / n_across / widest / CHARACTER_WIDTH, height / n_down / tallest / LINE_HEIGHT
        fontsize = max(1, min(MAX_FONT_SIZE, *fitting))
    annotations = []
    for box, text in zip(boxes, texts, strict=True):
        if box.depth:
            edge = point(box.parent, box.depth - 1), point(box.node, box.depth)
            ax.plot(*zip(*edge, strict=True), color="0.5", linewidth=0.8)
        frame = {"boxstyle": "round" if rounded else "square", "facecolor": box.colour or "white", "edgecolor": "0.4"}
        options = {"ha": "center", "va": "center", "fontsize": fontsize, "bbox": frame, **PLAIN_TEXT}
        annotations.append(ax.annotate("\n".join(text), point(box.node, box.depth), **options))
    return annotations
