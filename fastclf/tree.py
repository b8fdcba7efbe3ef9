"""The decision tree, and functions that show one, under the names that `sklearn.tree` has."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from typing import IO, Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from fastclf.core.parameters import choice, count
from fastclf.data.schema import Schema
from fastclf.errors import ParameterError
from fastclf.estimators.tree import DecisionTreeClassifier
from fastclf.io.atomic import replacing
from fastclf.models.tree.drawing import Box, BoxStyle, boxes, graphviz
from fastclf.models.tree.model import Tree
from fastclf.models.tree.nodes import LEAF
from fastclf.models.tree.rules import rule_lines

__all__ = ["DecisionTreeClassifier", "export_graphviz", "export_text", "plot_tree"]


def _names(argument: str, given: Any, own: list[Any]) -> list[Any]:
    if given is None or isinstance(given, bool):
        return own
    if isinstance(given, str) or len(given) != len(own):
        raise ParameterError(f"{argument} must be a list of {len(own)} names.")
    return list(map(str, given))


def _renamed(decision_tree: Any, feature_names: Any, class_names: Any) -> tuple[Tree, Schema, list[Any]]:
    """Return an estimator's tree, with its schema and its classes under the given names."""
    if not isinstance(decision_tree, DecisionTreeClassifier):
        raise ParameterError("This needs fastclf's DecisionTreeClassifier. For a forest, pass one of its estimators_.")
    check_is_fitted(decision_tree)
    fitted: Any = decision_tree.fitted_
    names = _names("feature_names", feature_names, [column.name for column in fitted.schema.columns])
    columns = tuple(replace(column, name=name) for column, name in zip(fitted.schema.columns, names, strict=True))
    classes = _names("class_names", class_names, fitted.classes.tolist())
    return fitted.model, replace(fitted.schema, columns=columns), classes


def _depth(max_depth: int | None) -> int | None:
    return None if max_depth is None else count("max_depth", max_depth, minimum=0)


def _boxes(decision_tree: Any, feature_names: Any, class_names: Any, style: BoxStyle) -> list[Box]:
    _depth(style.max_depth)
    choice("label", style.label, ("all", "root", "none"))
    count("precision", style.precision, minimum=0)
    return boxes(*_renamed(decision_tree, feature_names, class_names), style)


def export_text(
    decision_tree: DecisionTreeClassifier,
    *,
    feature_names: Sequence[str] | None = None,
    class_names: Sequence[str] | None = None,
    max_depth: int | None = 10,
    spacing: int = 3,
    decimals: int = 2,
    show_weights: bool = False,
) -> str:
    """Return a tree's rules, in the layout of `DecisionTreeClassifier.export_text`.

    Parameters
    ----------
    decision_tree : DecisionTreeClassifier
        A fitted tree.
    feature_names, class_names : list of str, optional
        Other names for the columns, and for the classes in the order of `classes_`.
    max_depth : int or None, default=10
        The deepest level to show. A node with more below it ends in "...".
    spacing : int, default=3
        The number of spaces in each step of indentation.
    decimals : int, default=2
        The number of decimal places to which thresholds are rounded.
    show_weights : bool, default=False
        Whether to add each class's weight to each line.

    Examples
    --------
    >>> tree = DecisionTreeClassifier().fit([[1], [2], [8]], ["small", "small", "large"])
    >>> print(export_text(tree, feature_names=["size"]), end="")
    all rows: 2/3 small
    |   size <= 5: 2/2 small
    |   size > 5: 1/1 large
    """
    tree, schema, classes = _renamed(decision_tree, feature_names, class_names)
    nodes, numbers = tree.nodes.top(_depth(max_depth))
    lines = rule_lines(nodes, schema, classes, count("decimals", decimals, minimum=0), count("spacing", spacing))
    if show_weights:
        lines = [
            f"{line} {weights.round(decimals).tolist()}"
            for line, weights in zip(lines, nodes.counts.dense(), strict=True)
        ]
    for i in np.flatnonzero((nodes.rights == LEAF) & (tree.nodes.rights[numbers] != LEAF)):
        lines[i] += " ..."
    return "".join(f"{line}\n" for line in lines)


def export_graphviz(
    decision_tree: DecisionTreeClassifier,
    out_file: str | PathLike[str] | IO[str] | None = None,
    *,
    max_depth: int | None = None,
    feature_names: Sequence[str] | None = None,
    class_names: Sequence[str] | bool | None = None,
    label: str = "all",
    filled: bool = False,
    leaves_parallel: bool = False,
    impurity: bool = True,
    node_ids: bool = False,
    proportion: bool = False,
    rotate: bool = False,
    rounded: bool = False,
    special_characters: bool = False,
    precision: int = 3,
    fontname: str = "helvetica",
) -> str | None:
    """Write a tree in Graphviz's DOT language, or return that text if there is no `out_file`.

    Parameters
    ----------
    decision_tree, feature_names, class_names, max_depth
        The tree, its names and the deepest level to show, as in `export_text`.
    out_file : path or open text file, optional
        Where to write.
    label : {"all", "root", "none"}, default="all"
        Which boxes name their figures.
    filled : bool, default=False
        Whether a box has the colour of its most frequent class, which is stronger the purer the node is.
    impurity, node_ids : bool
        Whether a box shows its impurity, and its number.
    proportion : bool, default=False
        Whether a box shows fractions in place of weights.
    leaves_parallel, rotate, rounded : bool, default=False
        Whether the leaves line up, the tree runs from left to right, and the boxes have round corners.
    special_characters : bool, default=False
        Whether tests are written with ≤.
    precision : int, default=3
        The number of decimal places.
    fontname : str, default="helvetica"
        The font.

    Examples
    --------
    >>> export_graphviz(DecisionTreeClassifier().fit([[1], [9]], [0, 1])).count("->")
    2
    """
    style = BoxStyle(max_depth, precision, impurity, True, node_ids, proportion, filled, label)
    drawn = _boxes(decision_tree, feature_names, class_names, style)
    if special_characters:
        drawn = [box._replace(test=box.test.replace(" <= ", " ≤ ")) for box in drawn]
    source = graphviz(drawn, rounded, rotate, leaves_parallel, fontname)
    if out_file is None:
        return source
    if isinstance(out_file, str | PathLike):
        with replacing(out_file) as stream:
            stream.write(source.encode())
    else:
        out_file.write(source)
    return None


def plot_tree(
    decision_tree: DecisionTreeClassifier,
    *,
    max_depth: int | None = None,
    feature_names: Sequence[str] | None = None,
    class_names: Sequence[str] | bool | None = None,
    label: str = "all",
    filled: bool = False,
    impurity: bool = True,
    node_ids: bool = False,
    proportion: bool = False,
    rounded: bool = False,
    precision: int = 3,
    ax: Any = None,
    fontsize: float | None = None,
) -> list[Any]:
    """Draw a tree with Matplotlib, and return an annotation for each box. It needs the ``plot`` extra.

    Each box starts with the test that its rows have passed.

    Parameters
    ----------
    decision_tree, max_depth, feature_names, class_names
        The tree, the deepest level to show and its names, as in `export_text`.
    label, filled, impurity, node_ids, proportion, rounded, precision
        What the boxes show, as in `export_graphviz`.
    ax : matplotlib Axes, optional
        Where to draw. By default, on the current axes.
    fontsize : float, optional
        The size of the text. By default it is chosen to fit the axes.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> tree = DecisionTreeClassifier().fit([[1], [9]], ["a", "b"])
    >>> plot_tree(tree, ax=Figure().add_subplot())[1].get_text().splitlines()
    ['x0 <= 5', '1/1 a', 'gini: 0', 'by class: 1, 0']
    """
    from fastclf.report.tree import draw_tree

    style = BoxStyle(max_depth, precision, impurity, True, node_ids, proportion, filled, label)
    drawn = _boxes(decision_tree, feature_names, class_names, style)
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.gca()
    return draw_tree(drawn, ax, rounded, fontsize)
