"""The commands that start from a model file."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from fastclf.cli import options
from fastclf.cli.console import progress_bar, say, show
from fastclf.cli.options import Cluster, DecisionRule, Reading, TargetRate
from fastclf.errors import ParameterError
from fastclf.io.paths import STANDARD_STREAM, name_of

if TYPE_CHECKING:
    from fastclf.batch.scoring import Output
    from fastclf.io.tables import Files
    from fastclf.metrics.scorecard import Scorecard
    from fastclf.models.base import Fitted


def _read_classifier(model: str) -> "Fitted":
    fitted = options.read_model_for(model, "tables")
    if not len(fitted.classes):
        raise ParameterError(f"{name_of(model)} holds a {fitted.estimator}, and this command is for classifiers only.")
    return fitted


def _score_files(
    fitted: "Fitted", files: "Files", target: str | None, weight: str | None, offset: str | None, positive: str | None
) -> "Scorecard":
    """Score a labelled table. The target and offset columns default to those of training."""
    from fastclf.batch.scoring import AS_IN_TRAINING, scorecard

    if (target := target or fitted.target) is None:
        raise ParameterError("The model does not record which column holds the labels. Pass --target.")
    with progress_bar() as progress:
        named = {"y": target, "sample_weight": weight, "offset": offset or AS_IN_TRAINING}
        return scorecard(fitted, files, named, positive, progress)


def with_threshold_for_rate(fitted: "Fitted", validation_scores: "Scorecard", rate: tuple[str, float]) -> "Fitted":
    """Return the model with the threshold that reaches a target rate on these validation rows."""
    from fastclf.metrics.names import LABELS

    decision, rates = validation_scores.decision_reaching(*rate)
    reached = (f"{LABELS.get(name, name)} {value:.4f}" for name, value in rates.items())
    say(f"On the validation rows: {', '.join(reached)}.")
    return replace(fitted, decision=decision)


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
    *,
    rule: DecisionRule,
    reading: Reading,
    cluster: Cluster,
) -> None:
    """Classify every row of a table, of any size."""
    from fastclf.batch.scoring import AS_IN_TRAINING, Output
    from fastclf.io.output import Format

    options.protect_inputs(output, model, data)
    fitted = rule.applied_to(options.read_model_for(model, "tables"))
    job_output = Output(output, Format.of(output, verbatim), keep or ())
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


def evaluate(
    model: options.ModelPath,
    data: options.DataPath,
    target: options.TargetOverride = None,
    as_json: options.Json = False,
    report: Annotated[str | None, Option(metavar="FILE.html", help="Also write an HTML report with plots.")] = None,
    require: options.Require = None,
    weight: options.Weight = None,
    offset: options.OffsetOverride = None,
    *,
    rule: DecisionRule,
    reading: Reading,
) -> None:
    """Measure a model on labelled rows: accuracy, precision, recall, AUC and more."""
    options.protect_inputs(report, model, data)
    check_requirements = options.requirement_check(require)
    if report:
        from fastclf.report import write_report
    fitted = rule.applied_to(_read_classifier(model))
    with reading.files(data, model, report) as files:
        result = _score_files(fitted, files, target, weight, offset, rule.positive).result()
    if report:  # written before printing, because a closed pipe would end the command
        write_report(report, result, fitted, title=f"{Path(name_of(model)).name} on {Path(name_of(data)).name}")
        say(f"Wrote the report to {report}.")
    show(result, as_json)
    check_requirements(result)


def decide(
    model: options.ModelPath,
    output: Annotated[str, Option("--output", "-o", metavar="FILE", help="The model file to write. It may be MODEL.")],
    data: Annotated[
        str | None, Argument(metavar="[DATA]", help="Validation rows on which to choose a threshold.")
    ] = None,
    target: options.TargetOverride = None,
    weight: options.Weight = None,
    offset: options.OffsetOverride = None,
    *,
    rule: DecisionRule,
    target_rate: TargetRate,
    reading: Reading,
) -> None:
    """Set a model's decision threshold or misclassification costs.

    With neither, the model predicts the most probable class again.
    """
    from fastclf.io.model_file import write_model
    from fastclf.metrics.decision import Decision

    options.protect_inputs(output, data)
    fitted = _read_classifier(model)
    rate = target_rate.rate(rule)
    if (rate is None) != (data is None):
        raise ParameterError(
            "To choose a threshold, give both DATA and one of --recall, --specificity and --precision."
        )
    if not fitted.decision.is_most_probable:
        say(f"Predictions were {fitted.decision.describe(fitted.classes.tolist())}.")
    fitted = rule.applied_to(replace(fitted, decision=Decision(fitted.decision.positive)))
    if rate and data:
        with reading.files(data, model, output) as files:
            fitted = with_threshold_for_rate(
                fitted, _score_files(fitted, files, target, weight, offset, rule.positive), rate
            )
    write_model(fitted, output)
    say(f"Predictions are {fitted.decision.describe(fitted.classes.tolist())}. Saved to {output}.")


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

    fitted = _read_classifier(model)
    with reading.files(data, model) as files:
        explanation = fitted.explain(row_at(fitted, files, row, first=1), row, positive, against)
    # The command line counts rows from 1.
    neighbours = [neighbour._replace(row=neighbour.row + 1) for neighbour in explanation.neighbours]
    show(replace(explanation, neighbours=neighbours), as_json)


def describe(
    model: options.ModelPath,
    as_json: options.Json = False,
    as_dot: Annotated[bool, Option("--dot", help="Print a tree as a Graphviz graph.")] = False,
) -> None:
    """Show what a model has learned: its coefficients, rules or distributions."""
    from fastclf.io.model_file import read_model
    from fastclf.models.tree.drawing import BoxStyle, boxes, graphviz
    from fastclf.models.tree.model import Tree

    fitted = read_model(model)
    if not as_dot:
        show(fitted.summary(), as_json)
    elif isinstance(fitted.model, Tree) and not as_json:
        print(graphviz(boxes(fitted.model, fitted.schema, fitted.classes.tolist(), BoxStyle())), end="")
    else:
        raise ParameterError("--dot needs a decision tree, and cannot be combined with --json.")
