"""The commands. Each imports the library only when it runs, so that --help is quick."""

import json
import signal
import sys
from typing import Annotated

from typer import Exit, Option, Typer

import fastclf
from fastclf.cli import options
from fastclf.cli.console import plain_messages, progress_bar, say
from fastclf.cli.settings import MODELS, build_estimator
from fastclf.errors import ParameterError, listing
from fastclf.kernels.threads import limit_threads
from fastclf.parameters import choice

app = Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"fastclf {fastclf.__version__}")
        raise Exit


@app.callback()
def overview(
    version: Annotated[bool, Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Fast, exact classifiers for tables as you have them."""


@app.command()
@plain_messages()
def fit(
    data: options.DataPath,
    target: Annotated[str, Option(help="The column that holds the labels.")],
    output: Annotated[str, Option("--output", "-o", help="The model file to write.")],
    model: Annotated[str, Option(help=f"One of: {', '.join(MODELS)}.")] = next(iter(MODELS)),
    settings: Annotated[
        list[str] | None, Option("--set", metavar="NAME=VALUE", help="A parameter of the model. Repeatable.")
    ] = None,
    drop: Annotated[list[str] | None, Option(help="Columns to leave out, such as an id.")] = None,
    categorical: Annotated[list[str] | None, Option(help="Columns whose numbers are categories.")] = None,
    threads: options.Threads = None,
    encoding: options.Encoding = "utf-8",
    no_quote: options.NoQuote = False,
    decimal: options.Decimal = None,
    dates: options.Dates = None,
) -> None:
    """Learn a model from labelled rows, and save it."""
    from fastclf.batch.training import read_training
    from fastclf.io.model_file import write_model
    from fastclf.io.tables import Dialect, open_table

    options.protect_inputs(output, data)
    estimator = build_estimator(choice("--model", model.lower(), MODELS), settings or ())
    with limit_threads(threads), open_table(data, [target], Dialect(encoding, not no_quote, decimal, dates)) as file:
        rows = read_training(file, target, *(options.column_names(o, file.names) for o in (drop, categorical)))
        if rows.categorical:
            estimator.set_params(categorical_features=rows.categorical)
        with file.placing_errors(rows.chunk):
            fitted = estimator.fit(rows.chunk.frame, rows.labels).fitted_
            estimator.predict(rows.chunk.frame[:0])  # so that settings which cannot predict are refused now
    write_model(fitted, output)
    say(
        f"Fitted {model} on {len(rows.labels):,} rows: {len(fitted.schema.numbers)} number and "
        f"{len(fitted.schema.categories)} category columns; classes {listing(fitted.classes.tolist())}. "
        f"Saved to {output}."
    )


@app.command()
@plain_messages()
def predict(
    model: options.ModelPath,
    data: options.DataPath,
    output: Annotated[
        str, Option("--output", "-o", help="A .csv, .tsv, .csv.gz or .parquet file; - for standard output.")
    ] = "-",
    keep: Annotated[list[str] | None, Option(help="Columns to copy beside the predictions.")] = None,
    verbatim: Annotated[bool, Option("--verbatim", help="Do not guard text that a spreadsheet would run.")] = False,
    threads: options.Threads = None,
    encoding: options.Encoding = "utf-8",
    no_quote: options.NoQuote = False,
    decimal: options.Decimal = None,
    dates: options.Dates = None,
) -> None:
    """Classify every row of a file, of any size."""
    from fastclf.batch.scoring import predictions
    from fastclf.io.model_file import read_model
    from fastclf.io.output import write_table
    from fastclf.io.tables import STANDARD_STREAM, Dialect, open_table

    options.protect_inputs(output, model, data)
    fitted, to_file = read_model(model), output != STANDARD_STREAM
    with (
        limit_threads(threads),
        open_table(data, list(fitted.schema.positions), Dialect(encoding, not no_quote, decimal, dates)) as file,
        progress_bar(to_file or not sys.stdout.isatty()) as progress,
    ):
        n_rows = write_table(
            predictions(fitted, file, options.column_names(keep, file.names), progress), output, verbatim
        )
    if to_file:
        say(f"Wrote {n_rows:,} predictions to {output}.")


@app.command()
@plain_messages()
def evaluate(
    model: options.ModelPath,
    data: options.DataPath,
    target: Annotated[str | None, Option(help="The column of true labels. By default, as in training.")] = None,
    as_json: options.Json = False,
    threads: options.Threads = None,
    encoding: options.Encoding = "utf-8",
    no_quote: options.NoQuote = False,
    decimal: options.Decimal = None,
    dates: options.Dates = None,
) -> None:
    """Score a model on labelled rows."""
    from fastclf.batch.scoring import evaluation
    from fastclf.io.model_file import read_model
    from fastclf.io.tables import Dialect, open_table

    fitted = read_model(model)
    if not len(fitted.classes):
        raise ParameterError(f"{model} holds a {fitted.estimator}, and evaluate scores classifiers only.")
    if (target := target or fitted.target) is None:
        raise ParameterError(f"{model} does not record which column holds the labels. Pass --target.")
    with (
        limit_threads(threads),
        open_table(data, [target, *fitted.schema.positions], Dialect(encoding, not no_quote, decimal, dates)) as file,
        progress_bar() as progress,
    ):
        result = evaluation(fitted, file, target, progress)
    print(json.dumps(result.as_dict(), default=str) if as_json else result)


@app.command()
@plain_messages()
def describe(
    model: options.ModelPath,
    as_json: options.Json = False,
    as_dot: Annotated[bool, Option("--dot", help="Print a tree as a Graphviz graph.")] = False,
) -> None:
    """Show what a model has learned."""
    from fastclf.io.model_file import read_model
    from fastclf.models.tree.model import Tree
    from fastclf.models.tree.rules import graphviz

    fitted = read_model(model)
    if not as_dot:
        print(json.dumps(fitted.summary().as_dict(), default=str) if as_json else fitted.summary())
    elif isinstance(fitted.model, Tree) and not as_json:
        print(graphviz(fitted.model.nodes, fitted.schema, fitted.classes.tolist()), end="")
    else:
        raise ParameterError("--dot is for a tree, and does not go with --json.")


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that a kill, too, removes a partial file
    app(prog_name="fastclf")
