"""The commands that start from labelled rows."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import fastclf
from fastclf.cli import options
from fastclf.cli.console import progress_bar, say, show
from fastclf.cli.options import Columns, Folding, Reading, Rule, Wants
from fastclf.cli.settings import build_estimator, build_grid, build_loss
from fastclf.cli.using import with_rate
from fastclf.errors import DataWarning, listing
from fastclf.estimators.presets import PRESETS, preset

if TYPE_CHECKING:
    from fastclf.models.base import Fitted

DEFAULT_MODEL = next(iter(PRESETS))

Winner = Annotated[str | None, Option("--output", "-o", help="Save the best, fitted again on all the rows.")]
Score = Annotated[str | None, Option(help="What to rank by, such as auc, f1 or log_loss. By default, accuracy.")]


@contextmanager
def _labelled_rows(data: str, target: str, columns: Columns, folding: Folding, reading: Reading) -> Iterator[Any]:
    """A file's rows as the arguments of `compare`. Within the block, an error about a row gives its line."""
    from fastclf.batch.training import read_training

    with reading.open(data, [target]) as file:
        asked = {"groups": folding.group, "time": folding.time}
        keys = {argument: file.column(name, "for the folds") for argument, name in asked.items() if name}
        drop = [name for name in options.column_names(columns.drop, file.names) if name not in keys.values()]
        categorical = [*options.column_names(columns.categorical, file.names), *filter(None, [folding.group])]
        rows = read_training(file, target, drop, categorical)
        X, categorical = rows.chunk.frame.drop(keys.values()), [c for c in rows.categorical if c not in keys.values()]
        with file.placing_errors(rows.chunk):
            for warning in fastclf.inspect(X, rows.labels, categorical_features=categorical).warnings:
                warnings.warn(warning, DataWarning, stacklevel=2)
            folds = {argument: rows.chunk.frame[name] for argument, name in keys.items()}
            yield {"X": X, "y": rows.labels, "categorical_features": categorical or None, **folds} | {
                "folds": folding.folds,
                "seed": folding.seed,
            }


def inspect(
    data: options.DataPath,
    target: Annotated[str | None, Option(help="The labels, to count them and to find columns that leak them.")] = None,
    as_json: options.Json = False,
    *,
    columns: Columns,
    reading: Reading,
) -> None:
    """Show each column's kind, gaps and levels."""
    from fastclf.batch.training import read_training

    with reading.open(data, [target] if target else []) as file:
        rows = read_training(file, target, *(options.column_names(o, file.names) for o in vars(columns).values()))
        with file.placing_errors(rows.chunk):
            y = rows.labels if target else None
            show(fastclf.inspect(rows.chunk.frame, y, categorical_features=rows.categorical), as_json)


def fit(
    data: options.DataPath,
    target: options.Target,
    output: Annotated[str, Option("--output", "-o", help="The model file to write.")],
    model: options.Family = DEFAULT_MODEL,
    settings: options.Settings = None,
    *,
    columns: Columns,
    rule: Rule,
    wants: Wants,
    folding: Folding,
    reading: Reading,
) -> None:
    """Learn a model from labelled rows, and save it."""
    from fastclf.selection.folds import Folds
    from fastclf.selection.trials import held_out_scorecard

    options.protect_inputs(output, data)
    estimator, rate = build_estimator(model, settings), wants.rate(rule)
    with _labelled_rows(data, target, columns, folding, reading) as given:
        X, y = given["X"], given["y"]
        if given["categorical_features"]:
            estimator.set_params(categorical_features=given["categorical_features"])
        fitted = rule.applied_to(estimator.fit(X, y).fitted_)
        estimator.predict(X[:0])  # so that settings which cannot predict are refused now
        if rate:
            folds = Folds.of(X, y, None, folding.folds, given.get("groups"), given.get("time"), folding.seed)
            fitted = with_rate(fitted, held_out_scorecard(estimator, folds, rule.positive), rate)
    _save(fitted, model, len(y), output)


def _save(fitted: "Fitted", name: str, n_rows: int, output: str) -> None:
    from fastclf.io.model_file import write_model

    write_model(fitted, output)
    classes, schema = fitted.classes.tolist(), fitted.schema
    say(
        f"Fitted {name} on {n_rows:,} rows: {len(schema.numbers)} number and {len(schema.categories)} category "
        f"columns; classes {listing(classes)}. "
        + f"Predictions are {fitted.decision.describe(classes)}. " * (not fitted.decision.is_plain)
        + f"Saved to {output}."
    )


def _choose(search: Callable[..., Any], given: Any, loss: list[str] | None, output: str | None, as_json: bool) -> None:
    with progress_bar() as progress:
        board = search(**given, loss=build_loss(loss, given["y"].unique().sort().to_list()), progress=progress)
    if output:  # first, as a closed pipe ends the command
        settings = ", ".join(f"{name}={value}" for name, value in board.best.settings.items())
        name = f"{board.best.name} ({settings})" if settings else board.best.name
        _save(board.best_estimator.fitted_, name, len(given["y"]), output)
    show(board, as_json)


def compare(
    data: options.DataPath,
    target: options.Target,
    output: Winner = None,
    models: Annotated[list[str] | None, Option("--model", help="Families to try. By default, all.")] = None,
    score: Score = None,
    as_json: options.Json = False,
    positive: options.Positive = None,
    loss: options.Loss = None,
    *,
    columns: Columns,
    folding: Folding,
    reading: Reading,
) -> None:
    """Score every family on the same held-out rows."""
    options.protect_inputs(output, data)
    families = [preset(name, "--model") for name in options.column_names(models, [])] or None
    search = partial(fastclf.compare, models=families, score=score, positive=positive)
    with _labelled_rows(data, target, columns, folding, reading) as given:
        _choose(search, given, loss, output, as_json)


def tune(
    data: options.DataPath,
    target: options.Target,
    output: Winner = None,
    model: options.Family = DEFAULT_MODEL,
    grid: Annotated[
        list[str] | None,
        Option(metavar="NAME=VALUES", help="Such as C=0.1,1,10 or n_neighbors=1..50. Each family has a default."),
    ] = None,
    settings: options.Settings = None,
    score: Score = None,
    as_json: options.Json = False,
    positive: options.Positive = None,
    loss: options.Loss = None,
    *,
    columns: Columns,
    folding: Folding,
    reading: Reading,
) -> None:
    """Score one family's settings on the same held-out rows."""
    from fastclf.selection.tune import GRIDS

    options.protect_inputs(output, data)
    estimator, fixed = build_estimator(model, settings), {each.partition("=")[0].strip() for each in settings or ()}
    default = {name: values for name, values in GRIDS[type(estimator).__name__].items() if name not in fixed}
    search = partial(fastclf.tune, model=estimator, grid=build_grid(grid) or default, score=score, positive=positive)
    with _labelled_rows(data, target, columns, folding, reading) as given:
        _choose(search, given, loss, output, as_json)
