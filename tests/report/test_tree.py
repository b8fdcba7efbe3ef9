"""The functions of `fastclf.tree` that show a tree."""

import io
import json
import shutil
import subprocess
from itertools import combinations

import pytest
from matplotlib.figure import Figure
from sklearn.datasets import load_iris
from sklearn.exceptions import NotFittedError

from fastclf import RandomForestClassifier
from fastclf.errors import ParameterError
from fastclf.report import write_report
from fastclf.tree import DecisionTreeClassifier, export_graphviz, export_text, plot_tree
from tests.samples import mixed_table

IRIS = load_iris()
TREE = DecisionTreeClassifier().fit(IRIS.data, IRIS.target)
NAMES = {"feature_names": ["a", "b", "length", "width"], "class_names": IRIS.target_names}


def test_the_rules_take_names_and_stop_at_a_depth():
    assert export_text(TREE, max_depth=1, spacing=1, decimals=0, show_weights=True, **NAMES).splitlines() == [
        "all rows: 50/150 setosa [50.0, 50.0, 50.0]",
        "| length <= 2: 50/50 setosa [50.0, 0.0, 0.0]",
        "| length > 2: 50/100 versicolor [0.0, 50.0, 50.0] ...",
    ]
    assert export_text(TREE, decimals=15) == TREE.export_text() + "\n"


@pytest.mark.parametrize(
    "option",
    [
        *({name: True} for name in ("filled", "leaves_parallel", "node_ids", "proportion", "rotate", "rounded")),
        *({"special_characters": True}, {"impurity": False}, {"precision": 1}, {"fontname": "serif"}),
        *({"max_depth": 1}, {"label": "root"}, {"label": "none"}, NAMES),
    ],
)
def test_every_option_changes_the_graph_and_graphviz_reads_it(option):
    source = export_graphviz(TREE, **option)
    assert source != export_graphviz(TREE)
    if not shutil.which("dot"):
        pytest.skip("needs Graphviz")
    graph = json.loads(subprocess.check_output(["dot", "-Tjson"], input=source.encode()))
    assert len(graph["edges"]) == (2 if "max_depth" in option else TREE.tree_.node_count - 1)


def test_the_graph_goes_to_a_path_or_an_open_file(tmp_path):
    export_graphviz(TREE, tmp_path / "tree.dot")
    export_graphviz(TREE, stream := io.StringIO())
    assert (tmp_path / "tree.dot").read_text() == stream.getvalue() == export_graphviz(TREE)


@pytest.mark.parametrize("max_depth", [0, 2, 4])
def test_the_boxes_of_a_plot_do_not_overlap_and_names_stay_text(max_depth):
    X, y = mixed_table()
    tree = DecisionTreeClassifier(max_depth=6).fit(X, y)
    figure = Figure(figsize=(12, 6))
    names = ["$\\nonsense{ $", "colour", "count", "ripe"]
    drawn = plot_tree(tree, max_depth=max_depth, feature_names=names, filled=True, node_ids=True, ax=figure.subplots())
    figure.draw_without_rendering()
    [nodes] = (tree.tree_.compute_node_depths() <= max_depth + 1).nonzero()
    assert [f"node: {node}\n" in box.get_text() for node, box in zip(nodes, drawn, strict=True)] == [True] * len(nodes)
    assert not any(
        a.overlaps(b) for a, b in combinations([box.get_bbox_patch().get_window_extent() for box in drawn], 2)
    )


def test_only_a_trees_report_draws_a_tree(tmp_path):
    for model in (TREE, RandomForestClassifier(2).fit(IRIS.data, IRIS.target)):
        write_report(tmp_path / "report.html", model.evaluate(IRIS.data, IRIS.target), model)
        assert ("Top of the tree" in (tmp_path / "report.html").read_text("utf-8")) == (model is TREE)


@pytest.mark.parametrize("show", [export_text, export_graphviz, plot_tree])
def test_bad_arguments_are_refused(show):
    with pytest.raises(ParameterError, match="list of 4 names"):
        show(TREE, feature_names=["a"])
    with pytest.raises(ParameterError, match="one of its estimators_"):
        show(RandomForestClassifier())
    with pytest.raises(NotFittedError):
        show(DecisionTreeClassifier())
