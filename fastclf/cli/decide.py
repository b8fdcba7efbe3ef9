"""The command that sets how a model's probabilities are calibrated, and how they become a class."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from fastclf.cli import options
from fastclf.cli.console import say
from fastclf.cli.evaluate import read_classifier, score_files
from fastclf.cli.options import DecisionRule, Reading, TargetRate
from fastclf.errors import ParameterError

if TYPE_CHECKING:
    from fastclf.metrics.scorecard import Scorecard
    from fastclf.models.base import Fitted


def with_threshold_for_rate(
    fitted: "Fitted", validation_scores: "Scorecard", rate: tuple[str, float], positive: str | None
) -> "Fitted":
    """Return the model with the threshold that reaches a target rate on these validation rows."""
    from fastclf.metrics.names import LABELS

    fitted.warn_if_positive_is_assumed(positive)
    decision, rates = validation_scores.decision_reaching(*rate)
    reached = (f"{LABELS.get(name, name)} {value:.4f}" for name, value in rates.items())
    say(f"On the validation rows: {', '.join(reached)}.")
    return replace(fitted, decision=decision)


def _calibrated(fitted: "Fitted", scores: "Scorecard", method: str) -> tuple["Fitted", "Scorecard"]:
    """Return the model calibrated on the rows of a scorecard, and their scorecard after that."""
    from fastclf.metrics.names import ScoreName

    fitted = fitted.with_calibration(scores, method)
    calibrated_scores = scores.rescored(fitted.decision, fitted.calibrated)
    before, after = (card.score(ScoreName("log_loss")) for card in (scores, calibrated_scores))
    say(f"On the validation rows, {method} calibration takes the log-loss from {before:.4f} to {after:.4f}.")
    return fitted, calibrated_scores


def _with_threshold_of_least_loss(fitted: "Fitted", scores: "Scorecard") -> "Fitted":
    from fastclf.metrics.names import ScoreName

    decision = scores.decision_of_least_loss()
    least, by_costs = (card.score(ScoreName("loss")) for card in (scores.rescored(decision), scores))
    say(f"On the validation rows: mean loss {least:.4f}, against {by_costs:.4f} from the costs alone.")
    return replace(fitted, decision=decision)


def decide(
    model: options.ModelPath,
    output: Annotated[str, Option("--output", "-o", metavar="FILE", help="The model file to write. It may be MODEL.")],
    data: Annotated[
        str | None, Argument(metavar="[DATA]", help="Held-out rows, on which to calibrate or to choose a threshold.")
    ] = None,
    target: options.TargetOverride = None,
    weight: options.Weight = None,
    offset: options.OffsetOverride = None,
    calibrate: Annotated[
        Literal["sigmoid", "isotonic", "none"] | None,
        Option(
            metavar="sigmoid|isotonic|none",
            help="Correct the probabilities so that they match the frequencies in DATA, or remove that correction.",
        ),
    ] = None,
    *,
    rule: DecisionRule,
    target_rate: TargetRate,
    reading: Reading,
) -> None:
    """Calibrate a model, or set its decision threshold or misclassification costs.

    Given DATA, --loss chooses the threshold with the least loss on it. With no option, the model predicts the most
    probable class again.
    """
    from fastclf.io.model_file import write_model
    from fastclf.metrics.decision import Decision

    options.protect_inputs(output, data)
    fitted = read_classifier(model)
    rate = target_rate.rate(rule)
    method = None if calibrate == "none" else calibrate
    if method and data is None:
        raise ParameterError("--calibrate needs DATA: labelled rows that the model was not trained on.")
    if (rate and data is None) or (data and not (rate or rule.loss or method)):
        raise ParameterError(
            "To choose a threshold, give both DATA and one of --recall, --specificity, --precision and --loss."
        )
    if calibrate:
        fitted = replace(fitted, calibrator=None)
    if rate or rule.is_given or not calibrate:  # --calibrate alone keeps the rule
        if not fitted.decision.is_most_probable:
            say(f"Predictions were {fitted.decision.describe(fitted.classes.tolist())}.")
        fitted = replace(fitted, decision=Decision(fitted.decision.positive))
    fitted = rule.applied_to(fitted)
    if data:
        has_positive = fitted.decision.positive_among(fitted.classes.tolist()) is not None
        if rule.loss and not (has_positive or method):
            raise ParameterError(
                "A threshold needs a positive class. Name it with --positive, or leave DATA out to predict the class "
                "of least expected loss."
            )
        with reading.files(data, model, output) as files:
            scores = score_files(fitted, files, target, weight, offset, rule.positive)
            if method:
                # A threshold that was given just now is meant for the calibrated probabilities, and needs no warning.
                earlier_rule = Decision() if rule.threshold is not None else fitted.decision
                calibrated, scores = _calibrated(replace(fitted, decision=earlier_rule), scores, method)
                fitted = replace(calibrated, decision=fitted.decision)
            if rate:
                fitted = with_threshold_for_rate(fitted, scores, rate, rule.positive)
            elif rule.loss and has_positive:
                fitted = _with_threshold_of_least_loss(fitted, scores)
    write_model(fitted, output)
    say(f"Predictions are {fitted.decision.describe(fitted.classes.tolist())}. Saved to {output}.")
