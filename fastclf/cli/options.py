"""Arguments and options that several commands share."""

import io
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, BadParameter, Option

from fastclf.cli.settings import build_loss
from fastclf.errors import ParameterError, quote
from fastclf.estimators.presets import PRESETS
from fastclf.kernels.threads import limit_threads

if TYPE_CHECKING:
    from fastclf.io.tables import TableFile
    from fastclf.models.base import Fitted

_READING, _DECIDING, _FOLDING = "Reading files", "The decision", "Held-out rows"


def _known_encoding(encoding: str) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), encoding)
    except LookupError:
        raise BadParameter(f"{quote(encoding)} is not an encoding. Try cp1252, latin-1 or utf-16.") from None
    return encoding


def _limit_polars(threads: int | None) -> int | None:
    if threads is not None:
        os.environ["POLARS_MAX_THREADS"] = str(threads)  # read when Polars is imported, which is later
    return threads


DataPath = Annotated[
    str, Argument(metavar="DATA", help="A CSV (gzipped or not) or Parquet file; - for standard input.")
]
ModelPath = Annotated[str, Argument(metavar="MODEL", help="A model file from fit.")]
Json = Annotated[bool, Option("--json", help="Print JSON instead of a table.")]
Target = Annotated[str, Option(help="The column that holds the labels.")]
KnownTarget = Annotated[str | None, Option(help="The column of true labels. By default, as in training.")]
Family = Annotated[str, Option(help=f"One of: {', '.join(PRESETS)}.")]
Settings = Annotated[list[str] | None, Option("--set", metavar="NAME=VALUE", help="A parameter. Repeatable.")]
Positive = Annotated[
    str | None, Option(help="The positive class. By default, the second of two.", rich_help_panel=_DECIDING)
]
Loss = Annotated[
    list[str] | None,
    Option(
        metavar="MISTAKE=COST",
        help="Predict the class of least expected loss: fn=5, fp=2 or TRUE:PREDICTED=5. Others cost 1. Repeatable.",
        rich_help_panel=_DECIDING,
    ),
]


def _share(help: str) -> Any:
    return Option(min=0, max=1, help=help, rich_help_panel=_DECIDING)


@dataclass(frozen=True)
class Reading:
    """How to read a data file."""

    threads: Annotated[int | None, Option(min=1, callback=_limit_polars, help="Cores to use. All, by default.")] = None
    encoding: Annotated[str, Option(callback=_known_encoding, help="Such as cp1252.", rich_help_panel=_READING)] = (
        "utf-8"
    )
    no_quote: Annotated[bool, Option("--no-quote", help='Take " as plain text.', rich_help_panel=_READING)] = False
    decimal: Annotated[
        Literal["point", "comma"] | None,
        Option(help="The decimal mark, where 1,234 leaves it in doubt.", rich_help_panel=_READING),
    ] = None
    dates: Annotated[
        Literal["day-first", "month-first"] | None,
        Option(help="The order, where 03/04/2024 leaves it in doubt.", rich_help_panel=_READING),
    ] = None

    @contextmanager
    def open(self, path: str, wanted: Sequence[str]) -> Iterator["TableFile"]:
        from fastclf.io.tables import Dialect, open_table

        dialect = Dialect(self.encoding, not self.no_quote, self.decimal, self.dates)
        with limit_threads(self.threads), open_table(path, wanted, dialect) as file:
            yield file


@dataclass(frozen=True)
class Columns:
    """Which columns to learn from, and as what."""

    drop: Annotated[list[str] | None, Option(help="Columns to leave out, such as an id.")] = None
    categorical: Annotated[list[str] | None, Option(help="Columns whose numbers are categories.")] = None


@dataclass(frozen=True)
class Rule:
    """How probabilities become a class."""

    positive: Positive = None
    threshold: Annotated[float | None, _share("Predict the positive class from this probability up.")] = None
    loss: Loss = None

    def applied_to(self, fitted: "Fitted") -> "Fitted":
        """The model with this rule. Where none is given, it keeps its own."""
        from fastclf.metrics.decision import Decision

        classes, own = fitted.classes.tolist(), fitted.decision
        if self.threshold is None and not self.loss and (self.positive is None or not own.is_plain):
            return fitted
        positive = classes[own.positive] if self.positive is None and own.positive is not None else self.positive
        return replace(fitted, decision=Decision.of(classes, positive, self.threshold, build_loss(self.loss, classes)))


@dataclass(frozen=True)
class Wants:
    """A rate for which to choose the threshold."""

    sensitivity: Annotated[float | None, _share("Choose the threshold that finds this share of the positives.")] = None
    specificity: Annotated[float | None, _share("Choose the threshold that clears this share of the others.")] = None
    precision: Annotated[float | None, _share("Choose the threshold at which this share of calls is right.")] = None

    def rate(self, rule: Rule) -> tuple[str, float] | None:
        given = [(name, value) for name, value in vars(self).items() if value is not None]
        if len(given) + (rule.threshold is not None) + bool(rule.loss) > 1:
            raise ParameterError("Give only one of --threshold, --loss, --sensitivity, --specificity and --precision.")
        return given[0] if given else None


@dataclass(frozen=True)
class Folding:
    """Which rows are held out together."""

    folds: Annotated[int, Option(min=2, help="How many times to hold rows out.", rich_help_panel=_FOLDING)] = 5
    group: Annotated[
        str | None, Option(help="A column, such as a patient, whose rows stay together.", rich_help_panel=_FOLDING)
    ] = None
    time: Annotated[
        str | None, Option(help="A column of times: learn from the past, test on the future.", rich_help_panel=_FOLDING)
    ] = None
    seed: Annotated[int, Option(min=0, max=2**32 - 1, help="For the shuffle.", rich_help_panel=_FOLDING)] = 0


def column_names(values: Sequence[str] | None, known: Sequence[str]) -> list[str]:
    """The names in a repeated option. Commas separate names, unless a column is called just that."""
    return [name for value in values or () for name in ([value] if value in known else value.split(",")) if name]


def protect_inputs(output: str | None, *inputs: str | None) -> None:
    """Refuse to write over a file that the command reads."""
    for path in map(Path, filter(None, inputs)):
        if output and path.is_file() and Path(output).exists() and path.samefile(output):
            raise ParameterError(f"{output} is an input of this command. Choose another name for the output.")
