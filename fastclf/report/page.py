"""Write an evaluation as a self-contained HTML page."""

import base64
import io
import warnings
from collections.abc import Callable
from functools import partial
from os import PathLike
from typing import Any

from jinja2 import Environment, PackageLoader
from matplotlib import style
from matplotlib.figure import Figure

import fastclf
from fastclf.display.summary import Summary
from fastclf.io.atomic import replacing
from fastclf.metrics.evaluation import Evaluation
from fastclf.metrics.names import LONG_LABELS
from fastclf.models.base import Fitted
from fastclf.models.tree.drawing import BoxStyle, boxes
from fastclf.models.tree.model import Tree
from fastclf.report import scores
from fastclf.report.columns import Chart, coefficient_chart, draw_chart, importance_chart
from fastclf.report.effects import draw_effect, effects_of
from fastclf.report.tree import draw_tree

_STYLE = {
    "svg.fonttype": "none",  # the browser sets the text, in any script
    "svg.hashsalt": "fastclf",  # the same evaluation gives the same page
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
}

MAX_EFFECTS = 60
"""The most curves of an additive model that the page draws."""

TREE_DEPTH = 3
"""How many levels of splits the page draws. That is up to 15 boxes."""


def _curves(evaluation: Evaluation) -> list[tuple[Callable[..., Any], str, str]]:
    """Return each plot of thresholds, with its name and a caption that says only what is true of this evaluation."""
    roc = "The true and false positive rates at every threshold. The dotted line is chance."
    precision = "Precision against recall at every threshold."
    calibration = "Well-calibrated probabilities lie on the dotted line. A dot's area shows its number of rows."
    if evaluation.positive_index is None:
        roc += " Each class is taken against the rest."
        calibration += " The classes are pooled."
    else:
        precision += " The dotted line is chance."
    if len(evaluation.curves) > 2:
        loss = "The error rate of a class against the rest at each threshold."
    elif evaluation.decision.losses is None:
        loss = "The error rate that each threshold would have had on these rows."
    else:
        loss = "What each threshold would have cost on these rows."
    return [
        (scores.plot_roc, "ROC", roc),
        (scores.plot_precision_recall, "Precision and recall", precision),
        (scores.plot_calibration, "Calibration", calibration),
        (scores.plot_loss, "Loss against threshold", loss),
    ]


def write_report(
    path: str | PathLike[str], evaluation: Evaluation, model: Any = None, *, title: str = "Evaluation"
) -> None:
    """Write the metrics, their plots and the model's summary as one HTML page that works offline.

    Parameters
    ----------
    path : str or path
        The file to write.
    evaluation : Evaluation
        The result of ``model.evaluate(X, y)`` or `fastclf.metrics.evaluate`. Any importance in it is plotted.
    model : fitted estimator, optional
        A model whose summary is added to the page, with its coefficients, its curves or the top of its tree.
    title : str, default="Evaluation"
        The page's title and heading.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from fastclf.metrics import evaluate
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write_report(path := pathlib.Path(folder, "report.html"), evaluate([0, 0, 1], [0.1, 0.6, 0.8]))
    ...     path.read_text("utf-8").count("<img")
    5
    """
    scores.require_evaluation(evaluation)
    is_wide = len(evaluation.classes) > 10
    template = Environment(loader=PackageLoader(__package__, "."), autoescape=True).get_template("page.html")
    effects = effects_of(model)
    fitted = getattr(model, "_fitted", model)
    positive = summary = None
    if isinstance(fitted, Fitted):
        positive = evaluation.positive if evaluation.positive in fitted.classes.tolist() else None
        summary = fitted.summary(positive)
    elif hasattr(model, "summary"):
        summary = model.summary()
    charts = {
        "Importance": importance_chart(evaluation.importance, model),
        "Coefficients": coefficient_chart(model, positive),
    }
    page = template.render(
        title=title,
        subtitle=evaluation.summary().title,
        headline=evaluation.headline(LONG_LABELS),
        notes=evaluation.notes(),
        confusion=_svg_data_url(scores.plot_confusion, evaluation, (9, 8.5) if is_wide else (4.8, 4)),
        is_wide=is_wide,
        counts=Summary("", [evaluation.table.section()]),
        by_class=Summary("", [evaluation.class_section()]),
        curves=[
            (_svg_data_url(plot, evaluation, (5.2, 4.1)), name, caption) for plot, name, caption in _curves(evaluation)
        ],
        effects=[
            (_svg_data_url(partial(draw_effect, model, name, positive=positive), effect, (3.6, 2.8)), name)
            for name, effect in list(effects.items())[:MAX_EFFECTS]
        ],
        n_effects=len(effects),
        tree=_top_of_tree(model),
        columns=[
            (_chart_data_url(chart, as_bars=name == "Importance"), name, chart.caption)
            for name, chart in charts.items()
            if chart is not None
        ],
        model=summary,
        version=fastclf.__version__,
    )
    with replacing(path) as stream:
        stream.write(page.encode(errors="backslashreplace"))


def _chart_data_url(chart: Chart, as_bars: bool) -> str:
    return _svg_data_url(partial(draw_chart, as_bars=as_bars), chart, (6, 0.8 + 0.22 * len(chart.labels)))


def _top_of_tree(model: Any) -> str | None:
    """Return a picture of a decision tree's first levels, or None for any other model."""
    fitted: Any = getattr(model, "fitted_", model)
    if not isinstance(getattr(fitted, "model", None), Tree):
        return None
    style = BoxStyle(max_depth=TREE_DEPTH, proportion=True, filled=True)
    drawn = boxes(fitted.model, fitted.schema, fitted.classes.tolist(), style)
    return _svg_data_url(
        partial(draw_tree, fontsize=9, sideways=True), drawn, (10, 1.1 * sum(box.is_last for box in drawn))
    )


def _svg_data_url(plot: Callable[..., Any], subject: Any, inches: tuple[float, float]) -> str:
    """Draw a plot and return it as an SVG data URL. A browser runs no script in an SVG that is shown as an image."""
    svg = io.BytesIO()
    with style.context(_STYLE, after_reset=True), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        figure = Figure(figsize=inches, layout="constrained")
        plot(subject, figure.add_subplot())
        figure.savefig(svg, format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
