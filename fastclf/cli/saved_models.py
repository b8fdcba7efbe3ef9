"""The commands that apply a model file to rows, or show what it holds."""

import sys
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from fastclf.cli import options
from fastclf.cli.console import progress_bar, say, show
from fastclf.cli.evaluate import read_classifier
from fastclf.cli.options import Cluster, DecisionRule, Reading
from fastclf.errors import ParameterError
from fastclf.io.paths import STANDARD_STREAM, name_of

if TYPE_CHECKING:
    from fastclf.batch.scoring import Output
    from fastclf.models.base import Fitted


ResultsPath = Annotated[
    str,
    Option(
        "--output",
        "-o",
        metavar="FILE",
        help="The file to write, such as scored.csv or scored.parquet; on a cluster, a folder.",
    ),
]
Keep = Annotated[list[str] | None, Option(metavar="COLUMN", help="Copy a column to the output. Repeatable.")]
Verbatim = Annotated[bool, Option("--verbatim", help="Do not escape text that a spreadsheet would take for a formula.")]


def _run_job(
    fitted: "Fitted", model: str, data: str, offset: str | None, output: "Output", reading: Reading, cluster: Cluster
) -> tuple[int, str]:
    """Write the results for every row of a table. Return the number of rows, and a phrase for where they went."""
    from fastclf.batch.scoring import write_results

    to_file = output.path != STANDARD_STREAM
    if cluster.scheduler and not to_file:
        raise ParameterError("With --scheduler the workers write the predictions. Name a folder for them with -o.")
    with (
        reading.files(data, model, output.path) as files,
        cluster.connected() as part_bytes,
        progress_bar(to_file or not sys.stdout.isatty()) as progress,
    ):
        if part_bytes is None:
            return write_results(fitted, files, offset, output, progress), output.path
        from fastclf.batch.parts import write_parts

        n_rows, n_parts, n_earlier = write_parts(fitted, files, offset, output, part_bytes, progress)
    finished = f"; {n_earlier:,} were finished already" if n_earlier else ""
    return n_rows, f"{output.path}, in {n_parts:,} part(s){finished}"


def predict(
    model: options.ModelPath,
    data: options.DataPath,
    output: ResultsPath = "-",
    keep: Keep = None,
    verbatim: Verbatim = False,
    offset: options.OffsetOverride = None,
    top: Annotated[
        int | None,
        Option(min=1, metavar="K", help="Write the K most probable classes, in place of a column for each class."),
    ] = None,
    reasons: Annotated[
        int,
        Option(
            min=0,
            metavar="N",
            show_default=False,
            help="Add the N columns that push each row most toward its class. KNN adds N neighbours.",
        ),
    ] = 0,
    *,
    rule: DecisionRule,
    reading: Reading,
    cluster: Cluster,
) -> None:
    """Classify every row of a table, of any size."""
    from fastclf.batch.results import Predictions
    from fastclf.batch.scoring import AS_IN_TRAINING, Output
    from fastclf.io.output import Format

    options.protect_inputs(output, model, data)
    fitted = rule.applied_to(options.read_model_for(model, "tables"))
    if top and not len(fitted.classes):
        raise ParameterError(f"{name_of(model)} holds a {fitted.estimator}, which has no classes for --top.")
    knn: Any = fitted.model
    max_reasons = fitted.schema.width if fitted.model.has_contributions else len(knn.labels)
    results = Predictions(top and min(top, len(fitted.classes)), min(reasons, max_reasons))
    job_output = Output(output, Format.of(output, verbatim), keep or (), results)
    n_rows, place = _run_job(fitted, model, data, offset or AS_IN_TRAINING, job_output, reading, cluster)
    if output != STANDARD_STREAM:
        say(f"Wrote {n_rows:,} predictions to {place}.")


def neighbors(
    model: options.ModelPath,
    data: options.DataPath,
    output: ResultsPath = "-",
    k: Annotated[
        int | None,
        Option("--neighbors", "-k", min=1, metavar="N", help="How many neighbours to find. By default, the model's K."),
    ] = None,
    keep: Keep = None,
    verbatim: Verbatim = False,
    *,
    reading: Reading,
    cluster: Cluster,
) -> None:
    """Find each row's nearest training rows, with a KNN model.

    The output has each neighbour's row in the training table, counted from 1, its distance and its label.
    """
    from fastclf.batch.results import Neighbours
    from fastclf.batch.scoring import Output
    from fastclf.io.output import Format
    from fastclf.models.knn.model import KnnModel, refuse_too_many

    options.protect_inputs(output, model, data)
    fitted = options.read_model_for(model, "tables")
    if not isinstance(fitted.model, KnnModel):
        problem = f"{name_of(model)} holds a {fitted.estimator}, which does not keep its training rows."
        raise ParameterError(f"{problem} Fit one with --model knn.")
    k = k or fitted.model.k
    refuse_too_many(k, len(fitted.model.labels), "--neighbors")
    job_output = Output(output, Format.of(output, verbatim), keep or (), Neighbours(k))
    n_rows, place = _run_job(fitted, model, data, None, job_output, reading, cluster)
    if output != STANDARD_STREAM:
        say(f"Wrote the neighbours of {n_rows:,} rows to {place}.")


def explain(
    model: options.ModelPath,
    data: options.DataPath,
    row: Annotated[
        int, Option(min=1, metavar="N", help="The row of DATA to explain, counted from 1 below the header.")
    ] = 1,
    positive: Annotated[str | None, Option(metavar="CLASS", help="The class whose log-odds to explain.")] = None,
    against: Annotated[
        str | None,
        Option(metavar="CLASS", help="The class to compare it with. By default, the most probable other one."),
    ] = None,
    as_json: options.Json = False,
    *,
    reading: Reading,
) -> None:
    """Explain the prediction for one row."""
    from fastclf.batch.scoring import row_at
    from fastclf.models import explaining

    fitted = read_classifier(model)
    with reading.files(data, model) as files:
        explanation = explaining.explain(fitted, row_at(fitted, files, row, first=1), row, positive, against)
    # The command line counts rows from 1.
    neighbours = [neighbour._replace(row=neighbour.row + 1) for neighbour in explanation.neighbours]
    show(replace(explanation, neighbours=neighbours), as_json)


def describe(
    model: options.ModelPath,
    as_json: options.Json = False,
    as_dot: Annotated[bool, Option("--dot", help="Print a tree as a Graphviz graph.")] = False,
    positive: Annotated[
        str | None, Option(metavar="CLASS", help="Of two classes, the one whose log-odds to show.")
    ] = None,
) -> None:
    """Show what a model has learned: its coefficients, rules or distributions."""
    from fastclf.io.model_file import read_model
    from fastclf.models.tree.drawing import BoxStyle, boxes, graphviz
    from fastclf.models.tree.model import Tree

    fitted = read_model(model)
    if not as_dot:
        show(fitted.summary(positive), as_json)
    elif isinstance(fitted.model, Tree) and not as_json:
        print(graphviz(boxes(fitted.model, fitted.schema, fitted.classes.tolist(), BoxStyle())), end="")
    else:
        raise ParameterError("--dot needs a decision tree, and cannot be combined with --json.")
