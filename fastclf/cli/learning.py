"""The commands that start from labelled rows."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import fastclf
from fastclf.cli import options
from fastclf.cli.console import progress_bar, say, show
from fastclf.cli.options import Cluster, Columns, Folding, Reading, Rule, Wants
from fastclf.cli.settings import build_estimator, build_grid, build_loss
from fastclf.cli.using import with_rate
from fastclf.errors import DataWarning, ParameterError, listing
from fastclf.estimators.presets import PRESETS, preset

if TYPE_CHECKING:
    from fastclf.batch.request import Request
    from fastclf.batch.rows import StoredRows
    from fastclf.io.tables import Files
    from fastclf.models.base import Fitted
    from fastclf.models.inspection import Inspection

DEFAULT_MODEL = next(iter(PRESETS))

Winner = Annotated[str | None, Option("--output", "-o", help="Save the best, fitted again on all the rows.")]
Score = Annotated[str | None, Option(help="What to rank by, such as auc, f1 or log_loss. By default, accuracy.")]


def _read(files: "Files", request: "Request", part_bytes: int | None = None) -> "StoredRows":
    from fastclf.batch.training import read_files

    with progress_bar() as progress:
        return read_files(files, request, part_bytes, progress)


def _warn_of_suspects(found: "Inspection") -> None:
    for message in found.warnings:
        warnings.warn(message, DataWarning, stacklevel=2)


@contextmanager
def _in_memory(
    files: "Files", target: str, holder: str, columns: Columns, folding: Folding, part_bytes: int | None = None
) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    """The arguments of `compare`: those for the rows and folds, and those for the kinds of column.

    Within the block, an error about a row gives its line.
    """
    from fastclf.batch.request import Request
    from fastclf.io.chunks import placing
    from fastclf.io.tables import Header

    asked = {argument: name for argument, name in [("groups", folding.group), ("time", folding.time)] if name}
    request = Request(
        target,
        categorical=[*filter(None, [folding.group])],
        keys=[*asked.values()],
        holder=None if columns.sample else holder,
    )
    rows = _read(files, columns.applied_to(request), part_bytes)
    X, y, place = rows.sampled(columns.sample, folding.seed).in_memory()
    keys = {argument: Header(files.name, X.columns).column(name, "for the folds") for argument, name in asked.items()}
    given = {"X": X.drop(keys.values()), "y": y, "folds": folding.folds, "seed": folding.seed}
    kinds = {
        kind: [name for name in names or () if name not in keys.values()] or None for kind, names in rows.kinds.items()
    }
    del rows
    with placing(files.name, place):
        yield given | {argument: X[name] for argument, name in keys.items()}, kinds


def inspect(
    data: options.DataPath,
    target: Annotated[str | None, Option(help="The labels, to count them and to find columns that leak them.")] = None,
    as_json: options.Json = False,
    *,
    columns: Columns,
    reading: Reading,
) -> None:
    """Show each column's kind, gaps and levels."""
    from fastclf.batch.request import Request

    with reading.files(data, drop=columns.drop) as files:
        rows = _read(files, columns.applied_to(Request(target)))
        show(rows.sampled(columns.sample, seed=0).inspection(), as_json)


def fit(
    data: options.DataPath,
    target: options.Target,
    output: options.ModelOutput,
    model: options.Family = DEFAULT_MODEL,
    settings: options.Settings = None,
    *,
    columns: Columns,
    rule: Rule,
    wants: Wants,
    folding: Folding,
    reading: Reading,
    cluster: Cluster,
) -> None:
    """Learn a model from labelled rows, and save it.

    The rows may be more than memory holds, except for knn and tree: give those a --sample.
    """
    from fastclf.io.chunks import placing
    from fastclf.selection.folds import Folds
    from fastclf.selection.trials import held_out_scorecard

    options.protect_inputs(output, data)
    estimator, rate = build_estimator(model, settings), wants.rate(rule)
    if not rate and (folding.group or folding.time):
        raise ParameterError("--group and --time are for the folds of --sensitivity, --specificity or --precision.")
    request = columns.applied_to(replace(estimator._request(), target=target))
    if columns.text:
        estimator._expect_to_read_text()
    with reading.files(data, output, drop=columns.drop) as files, cluster.connected() as part_bytes:
        if not (request.holder or rate or columns.sample):
            rows = _read(files, request, part_bytes)
            _warn_of_suspects(rows.inspection())
            _set_kinds(estimator, rows.kinds)
            with placing(files.name):
                fitted, n_rows = rule.applied_to(estimator._fit_stored(rows).fitted_), rows.n_rows
        else:
            holder = request.holder or "Choosing a threshold"
            with _in_memory(files, target, holder, columns, folding, part_bytes) as (given, kinds):
                X, y = given["X"], given["y"]
                _warn_of_suspects(fastclf.inspect(X, y, **kinds))
                _set_kinds(estimator, kinds)
                fitted, n_rows = rule.applied_to(estimator.fit(X, y).fitted_), len(y)
                estimator.predict(X[:0])  # so that settings which cannot predict are refused now
                if rate:
                    folds = Folds.of(X, y, None, folding.folds, given.get("groups"), given.get("time"), folding.seed)
                    fitted = with_rate(fitted, held_out_scorecard(estimator, folds, rule.positive), rate)
    _save(fitted, model, n_rows, output)


def _set_kinds(estimator: Any, kinds: dict[str, Any]) -> None:
    estimator.set_params(**{kind: names for kind, names in kinds.items() if names})


def _save(fitted: "Fitted", name: str, n_rows: int, output: str) -> None:
    from fastclf.io.model_file import write_model

    write_model(fitted, output)
    classes, schema = fitted.classes.tolist(), fitted.schema
    words = f", and {schema.sparse_width:,} words" * bool(schema.texts)
    say(
        f"Fitted {name} on {n_rows:,} rows: {len(schema.numbers)} number and {len(schema.categories)} category "
        + f"columns{words}; classes {listing(classes)}. "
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
    families = [preset(name, "--model") for each in models or () for name in each.split(",") if name] or None
    search = partial(fastclf.compare, models=families, score=score, positive=positive)
    with (
        reading.files(data, output, drop=columns.drop) as files,
        _in_memory(files, target, "compare", columns, folding) as (given, kinds),
    ):
        _choose(search, given | kinds, loss, output, as_json)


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
    with (
        reading.files(data, output, drop=columns.drop) as files,
        _in_memory(files, target, "tune", columns, folding) as (given, kinds),
    ):
        _choose(search, given | kinds, loss, output, as_json)
