"""The commands that start from labelled rows."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import fastclf
from fastclf.cli import options
from fastclf.cli.console import fit_progress, progress_bar, say, show
from fastclf.cli.decide import with_threshold_for_rate
from fastclf.cli.options import Cluster, Columns, CrossValidation, DecisionRule, Reading, TargetRate
from fastclf.cli.settings import (
    adapt_to_script,
    build_estimator,
    build_grid,
    build_loss,
    expand_text_encoder,
    setting_names,
)
from fastclf.errors import DataWarning, ParameterError, listing
from fastclf.estimators.presets import preset
from fastclf.registry import PRESETS

if TYPE_CHECKING:
    from fastclf.batch.column_roles import ColumnRequest
    from fastclf.data.frames import Frame
    from fastclf.io.tables import Files
    from fastclf.models.base import Dataset, Fitted
    from fastclf.models.inspection import Inspection

DEFAULT_MODEL = next(iter(PRESETS))

BestModelOutput = Annotated[
    str | None, Option("--output", "-o", metavar="FILE", help="Save the best model, refitted on all the rows.")
]
Score = Annotated[
    str | None,
    Option(metavar="METRIC", help="The metric to rank by, such as auc, f1 or log_loss. By default, accuracy."),
]


def _read_dataset(files: "Files", request: "ColumnRequest", part_bytes: int | None = None) -> "Dataset":
    from fastclf.batch.training import read_dataset

    with progress_bar() as progress:
        return read_dataset(files.scan, request, part_bytes, progress)


def _read_frame(
    files: "Files", request: "ColumnRequest", sample: int | None, seed: int, part_bytes: int | None = None
) -> "Frame":
    from fastclf.batch.training import read_frame

    with progress_bar() as progress:
        return read_frame(files.scan, request, part_bytes, progress, sample, seed)


def _warn_of_suspect_columns(found: "Inspection") -> None:
    """Issue an inspection's warnings, such as those about identifier columns and target leakage."""
    for message in found.warnings:
        warnings.warn(message, DataWarning, stacklevel=2)


def _column_types(columns: Columns, all_names: Sequence[str], named: Mapping[str, str | None]) -> dict[str, Any]:
    """Return the estimator's arguments for --categorical and --text, spelled as in the table.

    Columns that `named` gives another role, such as the target, are left out.
    """
    from fastclf.data.spelling import Lookup, split_names

    lookup = Lookup(all_names)
    role_positions = {lookup.find(name) for name in named.values() if name}

    def features(given: list[str] | None) -> list[str] | None:
        positions = {lookup.find(name) for name in split_names(given or (), all_names)} - role_positions
        return [name for j, name in enumerate(all_names) if j in positions] or None

    return {"categorical_features": features(columns.categorical), "text_features": features(columns.text)}


def _set_column_types(estimator: Any, types: Mapping[str, Any]) -> None:
    estimator.set_params(**{parameter: names for parameter, names in types.items() if names})


def inspect(
    data: options.DataPath,
    target: Annotated[
        str | None, Option(metavar="COLUMN", help="The class labels, to count them and to look for target leakage.")
    ] = None,
    as_json: options.Json = False,
    *,
    columns: Columns,
    reading: Reading,
) -> None:
    """Show each column's type, missing values, levels and parse rules."""
    from fastclf.batch.column_roles import ColumnRequest
    from fastclf.models.inspection import inspection

    request = columns.applied_to(ColumnRequest.of({"y": target}))
    with reading.files(data, drop=columns.drop) as files:
        if columns.sample:
            frame = _read_frame(files, request, columns.sample, seed=0)
            show(fastclf.inspect(frame, target, **_column_types(columns, frame.all_names, request.named)), as_json)
        else:
            show(inspection(_read_dataset(files, request)), as_json)


def fit(
    data: options.DataPath,
    target: options.Target,
    output: options.ModelOutput,
    model: options.ModelName = DEFAULT_MODEL,
    settings: options.Settings = None,
    weight: options.Weight = None,
    offset: options.Offset = None,
    cluster_by: Annotated[
        str | None,
        Option(
            metavar="COLUMN",
            help="Make the standard errors robust to dependence among rows that share this column's value. "
            "Use it with --set C=inf.",
        ),
    ] = None,
    *,
    columns: Columns,
    rule: DecisionRule,
    target_rate: TargetRate,
    validation: CrossValidation,
    reading: Reading,
    cluster: Cluster,
) -> None:
    """Train a model on labelled rows, and save it.

    The table may be larger than memory, except for knn, tree and forest: give those a --sample.
    """
    from fastclf.estimators.out_of_core import column_request

    options.protect_inputs(output, data)
    estimator = build_estimator(model, settings)
    rate = target_rate.rate(rule)
    if not rate and (validation.group or validation.time):
        raise ParameterError(
            "--group and --time apply only to the cross-validation of --recall, --specificity or --precision."
        )
    if rate and offset:
        raise ParameterError(
            "Cross-validation does not support --offset. Fit first, and choose the threshold with fastclf decide."
        )
    if cluster_by:
        _ask_for_clustered_errors(estimator, model, cluster_by, validation)
    named = {
        "y": target,
        "sample_weight": weight,
        "offset": offset,
        "groups": cluster_by or validation.group,
        "time": validation.time,
    }
    request = columns.applied_to(column_request(estimator, named))
    request = replace(request, preview_text=partial(adapt_to_script, estimator, setting_names(settings)))
    with reading.files(data, output, drop=columns.drop) as files, cluster.connected() as part_bytes:
        if request.requires_memory or rate or columns.sample:
            request = replace(request, requires_memory=request.requires_memory or "Choosing a threshold")
            frame = _read_frame(files, request, columns.sample, validation.seed, part_bytes)
            fitted = _fit_in_memory(estimator, frame, named, columns, rule, rate, validation)
            n_rows = len(frame)
        else:
            dataset = _read_dataset(files, request, part_bytes)
            fitted, n_rows = _fit_streamed(estimator, dataset, columns, rule)
    _save(fitted, model, n_rows, output)


def _ask_for_clustered_errors(estimator: Any, model: str, cluster_by: str, validation: CrossValidation) -> None:
    if "cov_type" not in estimator.get_params():
        raise ParameterError(f"--cluster-by is for standard errors, which {model} does not have. Use logistic or gam.")
    if estimator.cov_type not in ("nonrobust", "cluster"):
        raise ParameterError(f"--cluster-by sets cov_type=cluster, so it cannot go with cov_type={estimator.cov_type}.")
    if validation.group not in (None, cluster_by):
        raise ParameterError("--group and --cluster-by must name the same column.")
    estimator.set_params(cov_type="cluster")


def _fit_streamed(estimator: Any, dataset: "Dataset", columns: Columns, rule: DecisionRule) -> tuple["Fitted", int]:
    """Fit out of core, and return the model and the number of rows, which the inspection has counted already."""
    from fastclf.models.inspection import inspection

    found = inspection(dataset)
    _warn_of_suspect_columns(found)
    _set_column_types(estimator, _column_types(columns, list(dataset.schema.positions), {}))
    return rule.applied_to(estimator.fit(dataset, None).fitted_), found.rows


def _fit_in_memory(
    estimator: Any,
    frame: "Frame",
    named: Mapping[str, str | None],
    columns: Columns,
    rule: DecisionRule,
    rate: tuple[str, float] | None,
    validation: CrossValidation,
) -> "Fitted":
    """Fit on all the rows and, given a rate, choose the threshold by cross-validation."""
    import numpy as np

    from fastclf.data.roles import split_columns
    from fastclf.selection.folds import Folds
    from fastclf.selection.trials import out_of_fold_scorecard

    types = _column_types(columns, frame.all_names, named)
    X, values = split_columns(frame, named)
    y, weights, offsets = values["y"], values["sample_weight"], values["offset"]
    _warn_of_suspect_columns(fastclf.inspect(X, y, **types))
    _set_column_types(estimator, types)
    clusters = values["groups"] if getattr(estimator, "cov_type", None) == "cluster" else None
    if offsets is None and clusters is None:
        # Predicting zero rows raises now, before the model is saved, for any setting that would fail at prediction.
        with fit_progress():
            estimator.fit(X, y, weights).predict(X.take(np.arange(0)))
    else:
        estimator.fit(X, y, weights, offsets, clusters)
    fitted = rule.applied_to(estimator.fitted_)
    if not rate:
        return fitted
    if clusters is not None:
        estimator.set_params(cov_type="nonrobust")  # the folds need only predictions
    groups = None if validation.time and not validation.group else values["groups"]
    folds = Folds.of(X, y, weights, validation.folds, groups, values["time"], validation.seed)
    return with_threshold_for_rate(fitted, out_of_fold_scorecard(estimator, folds, rule.positive), rate, rule.positive)


def _save(fitted: "Fitted", name: str, n_rows: int, output: str) -> None:
    """Write the model file, and print a one-line description of the model."""
    from fastclf.io.model_file import write_model

    write_model(fitted, output)
    classes = fitted.classes.tolist()
    schema = fitted.schema
    n_numbers = len(set(schema.number_positions)) - len(schema.vectors)
    parts = [f"a vector of {len(vector.elements):,} numbers" for vector in schema.vectors]
    if n_numbers or schema.categories:
        parts.insert(0, f"{n_numbers} number and {len(schema.categories)} category columns")
    if schema.texts:
        analyzer = schema.texts[0].encoding.analyzer
        is_of_words = not analyzer.is_of_characters and analyzer.longest == 1
        parts.append(f"{schema.sparse_width:,} {'words' if is_of_words else 'n-grams'}")
    columns = ", and ".join(parts) or "only an intercept"
    decision = "" if fitted.decision.is_most_probable else f"Predictions are {fitted.decision.describe(classes)}. "
    say(f"Fitted {name} on {n_rows:,} rows: {columns}; classes {listing(classes)}. {decision}Saved to {output}.")


def _select_model(
    search: Callable[..., Any],
    files: "Files",
    named: Mapping[str, str | None],
    columns: Columns,
    validation: CrossValidation,
    loss: list[str] | None,
    output: str | None,
    as_json: bool,
) -> None:
    """Run `compare` or `tune` on a table, show the leaderboard, and save the best model if there is an output."""
    from fastclf.batch.column_roles import ColumnRequest
    from fastclf.data.labels import encode_labels

    named = {**named, "groups": validation.group, "time": validation.time}
    request = columns.applied_to(ColumnRequest.of(named, requires_memory="Cross-validation"))
    frame = _read_frame(files, request, columns.sample, validation.seed)
    with frame.locating():
        classes, _ = encode_labels(frame.values(frame.position(named["y"], "--target")), str(named["y"]))
    arguments = named | _column_types(columns, frame.all_names, named) | {"loss": build_loss(loss, classes.tolist())}
    with progress_bar() as progress:
        leaderboard = search(frame, **arguments, folds=validation.folds, seed=validation.seed, progress=progress)
    if output:  # saved before printing, because a closed pipe would end the command
        settings = ", ".join(f"{name}={value}" for name, value in leaderboard.best.settings.items())
        name = f"{leaderboard.best.name} ({settings})" if settings else leaderboard.best.name
        with fit_progress():
            fitted = leaderboard.best_estimator.fitted_
        _save(fitted, name, len(frame), output)
    show(leaderboard, as_json)


def compare(
    data: options.DataPath,
    target: options.Target,
    output: BestModelOutput = None,
    models: Annotated[
        list[str] | None, Option("--model", metavar="NAME", help="A model to try. Repeatable. By default, all.")
    ] = None,
    score: Score = None,
    as_json: options.Json = False,
    positive: options.Positive = None,
    loss: options.Loss = None,
    weight: options.Weight = None,
    *,
    columns: Columns,
    validation: CrossValidation,
    reading: Reading,
) -> None:
    """Compare every type of model by cross-validation."""
    options.protect_inputs(output, data)
    names = [name for each in models or () for name in each.split(",") if name]
    for name in names:
        preset(name, "--model")  # to report a mistake before reading any rows
    search = partial(fastclf.compare, models=names or None, score=score, positive=positive)
    with reading.files(data, output, drop=columns.drop) as files:
        _select_model(search, files, {"y": target, "sample_weight": weight}, columns, validation, loss, output, as_json)


def tune(
    data: options.DataPath,
    target: options.Target,
    output: BestModelOutput = None,
    model: options.ModelName = DEFAULT_MODEL,
    grid: Annotated[
        list[str] | None,
        Option(
            metavar="NAME=VALUES",
            help="Values to try, as in C=0.1,1,10 or n_neighbors=1..50. Repeatable. Each model has a default grid.",
        ),
    ] = None,
    settings: options.Settings = None,
    score: Score = None,
    as_json: options.Json = False,
    positive: options.Positive = None,
    loss: options.Loss = None,
    weight: options.Weight = None,
    *,
    columns: Columns,
    validation: CrossValidation,
    reading: Reading,
) -> None:
    """Search a grid of one model's hyperparameters by cross-validation."""
    from fastclf.data.text import as_documents
    from fastclf.selection.tune import default_grid

    options.protect_inputs(output, data)
    estimator = build_estimator(model, settings)
    given_grid = build_grid(grid)
    expand_text_encoder(estimator, given_grid or ())
    fixed = setting_names(settings)

    def search(frame: "Frame", **arguments: Any) -> Any:
        _set_column_types(estimator, {"text_features": arguments["text_features"]})
        if given_grid or estimator.text_encoder is not None:  # otherwise the default grid has the encoder
            for name in arguments["text_features"] or ():
                documents = as_documents(frame.values(frame.position(name, "--text")), name)
                adapt_to_script(estimator, fixed.union(given_grid or ()), name, documents)
        values = given_grid or default_grid(estimator, frame, fixed)
        return fastclf.tune(frame, model=estimator, grid=values, score=score, positive=positive, **arguments)

    with reading.files(data, output, drop=columns.drop) as files:
        _select_model(search, files, {"y": target, "sample_weight": weight}, columns, validation, loss, output, as_json)
