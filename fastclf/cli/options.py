"""Arguments and options that several commands share."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

import fastclf
from fastclf.cli.settings import build_date_formats, build_loss
from fastclf.errors import GateError, ParameterError
from fastclf.io.paths import name_of
from fastclf.kernels.threads import limit_threads
from fastclf.registry import PRESETS

if TYPE_CHECKING:
    from fastclf.batch.column_roles import ColumnRequest
    from fastclf.io.tables import Files
    from fastclf.metrics.evaluation import Evaluation
    from fastclf.models.base import Fitted

_READING_PANEL = "Reading files"
_DECISION_PANEL = "Decision threshold and costs"
_VALIDATION_PANEL = "Cross-validation"
_CLUSTER_PANEL = "Dask cluster"


def _limit_polars(threads: int | None) -> int | None:
    if threads is not None:
        os.environ["POLARS_MAX_THREADS"] = str(threads)  # read when Polars is imported, which is later
    return threads


DataPath = Annotated[
    str,
    Argument(
        metavar="DATA",
        help="A CSV, Parquet, Arrow, JSON Lines or xlsx file, a folder, a pattern in quotes or a URL; "
        "or - for standard input.",
    ),
]
ModelPath = Annotated[str, Argument(metavar="MODEL", help="A saved model file, or its URL.")]
ModelOutput = Annotated[str, Option("--output", "-o", metavar="FILE", help="The model file to write.")]
Threads = Annotated[
    int | None, Option(min=1, metavar="N", callback=_limit_polars, help="The number of cores to use. By default, all.")
]
Encoding = Annotated[
    str, Option(metavar="NAME", help="The text encoding, such as cp1252 or utf-16.", rich_help_panel=_READING_PANEL)
]
Require = Annotated[
    list[str] | None,
    Option(metavar="CONDITION", help="Exit with code 6 unless a condition such as 'auc>=0.9' holds. Repeatable."),
]
Json = Annotated[bool, Option("--json", help="Print JSON instead of a table.")]
Target = Annotated[str, Option(metavar="COLUMN", help="The column that holds the class labels.")]
TargetOverride = Annotated[
    str | None, Option(metavar="COLUMN", help="The column of true labels. By default, the same as in training.")
]
Weight = Annotated[str | None, Option(metavar="COLUMN", help="A column of sample weights.")]
Offset = Annotated[
    str | None, Option(metavar="COLUMN", help="A column that a linear model adds to its score, such as a log exposure.")
]
OffsetOverride = Annotated[
    str | None,
    Option(metavar="COLUMN", help="The column of a linear model's offsets. By default, the same as in training."),
]
ModelName = Annotated[str, Option(metavar="NAME", help=f"The type of model: {', '.join(PRESETS)}.")]
Settings = Annotated[
    list[str] | None,
    Option("--set", metavar="NAME=VALUE", help="Set a hyperparameter, as in class_weight=balanced. Repeatable."),
]
Positive = Annotated[
    str | None,
    Option(metavar="CLASS", help="The positive class. By default, the second of two.", rich_help_panel=_DECISION_PANEL),
]
Loss = Annotated[
    list[str] | None,
    Option(
        metavar="MISTAKE=COST",
        help="Predict the class of least expected cost. Give the cost of a false negative (fn=5), of a false positive "
        "(fp=2), or of TRUE:PREDICTED=5. Other mistakes cost 1. Repeatable.",
        rich_help_panel=_DECISION_PANEL,
    ),
]


def _fraction_option(*flags: str, help: str) -> Any:
    return Option(*flags, min=0, max=1, metavar="P", help=help, rich_help_panel=_DECISION_PANEL)


def _reading_option(metavar: str, help: str) -> Any:
    return Option(metavar=metavar, help=help, rich_help_panel=_READING_PANEL)


@dataclass(frozen=True)
class Reading:
    """How to read a data file."""

    threads: Threads = None
    encoding: Encoding = "utf-8"
    no_quote: Annotated[
        bool, Option("--no-quote", help="Read quotation marks as plain text.", rich_help_panel=_READING_PANEL)
    ] = False
    separator: Annotated[
        str | None, _reading_option("CHAR", "One character, tab or whitespace. By default it is detected.")
    ] = None
    header: Annotated[
        bool | None,
        Option(
            "--header/--no-header",
            help="Whether the file has column names. Without them, they are column_1, column_2 and so on.",
            show_default=False,
            rich_help_panel=_READING_PANEL,
        ),
    ] = None
    na_values: Annotated[
        str | None, _reading_option("A,B", "The markers of a missing value, in place of the default ones. '' keeps NA.")
    ] = None
    numeric: Annotated[list[str] | None, _reading_option("COLUMN", "Read a column as numbers. Repeatable.")] = None
    date_format: Annotated[
        list[str] | None, _reading_option("COLUMN=FORMAT", "Read a column as dates, as in born=%d/%m/%Y. Repeatable.")
    ] = None
    century_start: Annotated[
        int | None, _reading_option("YEAR", "The earliest year that a two-digit year can mean. By default, 1970.")
    ] = None
    decimal: Annotated[
        Literal["point", "comma"] | None,
        Option(
            metavar="point|comma",
            help="The decimal mark, where a cell such as 1,234 is ambiguous.",
            rich_help_panel=_READING_PANEL,
        ),
    ] = None
    dates: Annotated[
        Literal["day-first", "month-first"] | None,
        Option(
            metavar="day-first|month-first",
            help="The order of day and month, where a cell such as 03/04/2024 is ambiguous.",
            rich_help_panel=_READING_PANEL,
        ),
    ] = None
    sheet: Annotated[
        str | None, _reading_option("NAME", "The sheet of a workbook. By default, the one that has the columns.")
    ] = None
    rename_duplicates: Annotated[
        bool,
        Option(
            "--rename-duplicates", help="Rename duplicate column names: x, x_2, x_3.", rich_help_panel=_READING_PANEL
        ),
    ] = False
    rejects: Annotated[
        str | None,
        Option(
            metavar="FILE",
            help="Write rows that cannot be read to this file, and go on.",
            rich_help_panel=_READING_PANEL,
        ),
    ] = None

    @contextmanager
    def files(self, path: str, *others: str | None, drop: Sequence[str] | None = None) -> Iterator["Files"]:
        """Yield the table at `path`, to be read with these options and this number of threads.

        `others` are the command's other files, which the rejects file must not overwrite.
        """
        from fastclf.io.overwriting import is_same_name
        from fastclf.io.tables import Files

        protect_inputs(self.rejects, path)
        if self.rejects and any(is_same_name(self.rejects, other) for other in filter(None, others)):
            raise ParameterError("--rejects names a file that the command already uses. Choose another name.")
        scan = fastclf.scan(
            path,
            drop=drop or (),
            rejects=self.rejects,
            encoding=self.encoding,
            quoted=not self.no_quote,
            separator=self.separator,
            header=self.header,
            sheet=self.sheet,
            rename_duplicates=self.rename_duplicates,
            decimal=self.decimal,
            dates=self.dates,
            na_values=None if self.na_values is None else [each for each in self.na_values.split(",") if each],
            numeric=self.numeric or (),
            date_formats=build_date_formats(self.date_format),
            century_start=self.century_start,
        )
        with limit_threads(self.threads):
            yield Files(scan)


@dataclass(frozen=True)
class Cluster:
    """Whether to run on a Dask cluster, and how much input each of its tasks reads."""

    scheduler: Annotated[
        str | None,
        Option(
            metavar="ADDRESS", help="A Dask scheduler, whose workers can see the files.", rich_help_panel=_CLUSTER_PANEL
        ),
    ] = None
    part_mb: Annotated[
        float,
        Option(
            min=0.001, max=4096, metavar="MB", help="Megabytes of input for one task.", rich_help_panel=_CLUSTER_PANEL
        ),
    ] = 64

    @contextmanager
    def connected(self) -> Iterator[int | None]:
        """Connect to the scheduler and yield the bytes of input for one task. With no scheduler, yield None."""
        if self.scheduler is None:
            yield None
            return
        from fastclf.batch.cluster import connected

        with connected(self.scheduler):
            yield int(self.part_mb * 1e6)


@dataclass(frozen=True)
class Columns:
    """Which columns to learn from, their types, and how many rows to sample."""

    drop: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Leave out a column, such as an ID. Repeatable.")
    ] = None
    categorical: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Treat a column of numbers as categories. Repeatable.")
    ] = None
    text: Annotated[
        list[str] | None,
        Option(
            metavar="COLUMN",
            help="Treat a column as free text. For logistic, gam, naive-bayes and knn; see --set text_encoder.",
        ),
    ] = None
    sample: Annotated[int | None, Option(min=1, metavar="N", help="Use a random sample of about N rows.")] = None

    def applied_to(self, request: "ColumnRequest") -> "ColumnRequest":
        return replace(request, categorical=self.categorical or (), text=self.text or ())


@dataclass(frozen=True)
class DecisionRule:
    """How probabilities become a class."""

    positive: Positive = None
    threshold: Annotated[
        float | None, _fraction_option(help="Predict the positive class at this probability or above.")
    ] = None
    loss: Loss = None

    def applied_to(self, fitted: "Fitted") -> "Fitted":
        """Return the model with this decision rule. If no rule is given, the model keeps its own."""
        if not self.is_given and (self.positive is None or not fitted.decision.is_most_probable):
            return fitted
        return fitted.with_decision(self.positive, self.threshold, build_loss(self.loss, fitted.classes.tolist()))

    @property
    def is_given(self) -> bool:
        return self.threshold is not None or bool(self.loss)


@dataclass(frozen=True)
class TargetRate:
    """The recall, specificity or precision for which to choose the threshold."""

    sensitivity: Annotated[
        float | None,
        _fraction_option("--recall", "--sensitivity", help="Choose the threshold that reaches this recall."),
    ] = None
    specificity: Annotated[
        float | None, _fraction_option(help="Choose the threshold that reaches this specificity.")
    ] = None
    precision: Annotated[float | None, _fraction_option(help="Choose the threshold that reaches this precision.")] = (
        None
    )

    def rate(self, rule: DecisionRule) -> tuple[str, float] | None:
        """Return the name and value of the requested rate, or None. Refuse options that conflict with each other."""
        given = [(name, value) for name, value in vars(self).items() if value is not None]
        if len(given) + (rule.threshold is not None) + bool(rule.loss) > 1:
            raise ParameterError("Give only one of --threshold, --loss, --recall, --specificity and --precision.")
        return given[0] if given else None


@dataclass(frozen=True)
class CrossValidation:
    """How to split the rows into folds."""

    folds: Annotated[
        int, Option(min=2, metavar="N", help="The number of cross-validation folds.", rich_help_panel=_VALIDATION_PANEL)
    ] = 5
    group: Annotated[
        str | None,
        Option(
            metavar="COLUMN",
            help="Keep the rows of each group, such as a patient, in one fold.",
            rich_help_panel=_VALIDATION_PANEL,
        ),
    ] = None
    time: Annotated[
        str | None,
        Option(
            metavar="COLUMN",
            help="Split by time: train on the past and test on the future.",
            rich_help_panel=_VALIDATION_PANEL,
        ),
    ] = None
    seed: Annotated[
        int,
        Option(
            min=0,
            max=2**32 - 1,
            metavar="N",
            help="The random seed for the folds and for --sample.",
            rich_help_panel=_VALIDATION_PANEL,
        ),
    ] = 0


def protect_inputs(output: str | None, *inputs: str | None) -> None:
    """Refuse to write over a file that the command reads, or among the files of a folder or pattern that it reads."""
    from fastclf.io.overwriting import would_overwrite_input

    if output and any(would_overwrite_input(path, [output]) for path in filter(None, inputs)):
        name = "Standard output" if output == "-" else name_of(output)
        raise ParameterError(f"{name} is an input of this command, or among them. Choose another name for the output.")


_PREDICT_COMMANDS = {
    "tables": "fastclf predict",
    "sentences": "fastclf tagger predict",
    "images": "fastclf detector predict",
    "documents": "fastclf.load in Python",
}
"""For each type of input that a model can apply to, the way to predict with such a model."""


def read_model_for(path: str, input_type: str) -> "Fitted":
    """Read a model file. Refuse it unless it applies to this type of input: "tables", "sentences" or "images"."""
    from fastclf.io.model_file import read_model

    fitted = read_model(path)
    if (applies_to := fitted.model.applies_to) != input_type:
        problem = f"{name_of(path)} holds a {fitted.estimator}, which is for {applies_to}, not {input_type}."
        raise ParameterError(f"{problem} Use {_PREDICT_COMMANDS[applies_to]}.")
    return fitted


def requirement_check(requirements: Sequence[str] | None) -> Callable[["Evaluation"], None]:
    """Return the check for ``--require``. The conditions are parsed now, to report a mistake before any work."""
    from fastclf.metrics.names import Requirement

    for text in requirements or ():
        Requirement.parse(text)

    def check(result: "Evaluation") -> None:
        if shortfalls := result.shortfalls(*requirements or ()):
            raise GateError(f"{'; '.join(shortfalls)}.")

    return check
