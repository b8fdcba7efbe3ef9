"""The command that measures a model on labelled rows."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from fastclf.cli import options
from fastclf.cli.console import progress_bar, say, show
from fastclf.cli.options import DecisionRule, Reading
from fastclf.errors import ParameterError
from fastclf.io.paths import name_of

if TYPE_CHECKING:
    from fastclf.io.tables import Files
    from fastclf.metrics.scorecard import Scorecard
    from fastclf.models.base import Fitted
    from fastclf.models.importance import RowSample


REPORT_ROWS = 5_000
REPORT_REPEATS = 3
MAX_REPORT_COLUMNS = 100
"""A report has the importance even without --importance, if that is quick: from a small sample, and few columns."""


def read_classifier(model: str) -> "Fitted":
    fitted = options.read_model_for(model, "tables")
    if not len(fitted.classes):
        raise ParameterError(f"{name_of(model)} holds a {fitted.estimator}, and this command is for classifiers only.")
    return fitted


def score_files(
    fitted: "Fitted",
    files: "Files",
    target: str | None,
    weight: str | None,
    offset: str | None,
    positive: str | None,
    sample: "RowSample | None" = None,
) -> "Scorecard":
    """Score a labelled table. The target and offset columns default to those of training."""
    from fastclf.batch.scoring import AS_IN_TRAINING, scorecard

    if (target := target or fitted.target) is None:
        raise ParameterError("The model does not record which column holds the labels. Pass --target.")
    with progress_bar() as progress:
        named = {"y": target, "sample_weight": weight, "offset": offset or AS_IN_TRAINING}
        return scorecard(fitted, files, named, positive, progress, sample)


def evaluate(
    model: options.ModelPath,
    data: options.DataPath,
    target: options.TargetOverride = None,
    as_json: options.Json = False,
    report: Annotated[str | None, Option(metavar="FILE.html", help="Also write an HTML report with plots.")] = None,
    require: options.Require = None,
    weight: options.Weight = None,
    offset: options.OffsetOverride = None,
    importance: Annotated[
        bool, Option("--importance", help="Also show how much the score falls when each column is shuffled.")
    ] = False,
    score: Annotated[
        str | None, Option(metavar="METRIC", help="The metric for the importance, such as auc. By default, accuracy.")
    ] = None,
    *,
    rule: DecisionRule,
    reading: Reading,
) -> None:
    """Measure a model on labelled rows: accuracy, precision, recall, AUC and more."""
    from fastclf.metrics.names import ScoreName
    from fastclf.models import importance as importances

    options.protect_inputs(report, model, data)
    check_requirements = options.requirement_check(require)
    if score is not None:
        ScoreName.parse(score)
        if not importance:
            raise ParameterError("--score chooses the metric of --importance. Add that, or leave --score out.")
    if report:
        from fastclf.report import write_report
    fitted = rule.applied_to(read_classifier(model))
    sample = None
    if importance:
        importances.refuse_many_columns(fitted.schema.width)
        sample = importances.RowSample(importances.DEFAULT_MAX_ROWS, seed=0)
    elif report and 1 < fitted.schema.width <= MAX_REPORT_COLUMNS:
        sample = importances.RowSample(REPORT_ROWS, seed=0)
    with reading.files(data, model, report) as files:
        scores = score_files(fitted, files, target, weight, offset, rule.positive, sample)
        result = scores.result()
        if sample is not None:
            n_repeats = importances.DEFAULT_REPEATS if importance else REPORT_REPEATS
            with progress_bar() as progress:
                found = importances.permutation_importance(
                    fitted, scores, sample.rows(), score, n_repeats, progress=progress
                )
            result = replace(result, importance=found)
    if report:  # written before printing, because a closed pipe would end the command
        write_report(report, result, fitted, title=f"{Path(name_of(model)).name} on {Path(name_of(data)).name}")
        say(f"Wrote the report to {report}.")
    show(result if importance else replace(result, importance=None), as_json)
    check_requirements(result)
