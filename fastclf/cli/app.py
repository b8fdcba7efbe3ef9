"""Assemble the `fastclf` program. Each command imports the library only when it runs, so that --help is quick."""

import atexit
import ctypes
import gc
import signal
import sys
from typing import Annotated, Any

from typer import Exit, Option, Typer

import fastclf
from fastclf.cli import decide, detector, evaluate, saved_models, tagger, training, warmup
from fastclf.cli.console import plain_messages, replace_closed_streams, write_redirected_output_as_utf8
from fastclf.cli.groups import with_option_groups
from fastclf.cli.help import Command, Group

app = Typer(
    cls=Group,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Examples = dict[Any, str]
"""Maps each command's function to the arguments of the example in its help."""

PANELS: dict[str, Examples] = {
    "From labelled rows to a model": {
        training.inspect: "train.csv --target species",
        training.compare: "train.csv --target species --drop year -o model.fclf",
        training.tune: "train.csv --target species --model knn --grid n_neighbors=1..30 -o knn.fclf",
        training.fit: "train.csv --target species --set class_weight=balanced -o model.fclf",
    },
    "With a model": {
        saved_models.predict: "model.fclf test.csv --keep island -o scored.csv",
        evaluate.evaluate: "model.fclf test.csv --report report.html",
        decide.decide: "model.fclf test.csv --positive Gentoo --recall 0.9 -o model.fclf",
        saved_models.explain: "model.fclf test.csv --row 12",
        saved_models.neighbors: "knn.fclf test.csv -k 3 -o neighbors.csv",
        saved_models.describe: "model.fclf",
    },
    "Installation": {warmup.warmup: ""},
}
"""The top-level commands, by the heading under which --help lists them."""

SUBCOMMANDS: dict[str, tuple[str, Examples]] = {
    "tagger": (
        "Tag the words of sentences, as with parts of speech or named entities.",
        {
            tagger.fit: "train.conllu -o tagger.fclf",
            tagger.predict: "tagger.fclf test.conllu -o tagged.conllu",
            tagger.evaluate: "tagger.fclf test.conllu",
        },
    ),
    "detector": (
        "Find objects in pictures.",
        {
            detector.fit: "faces/ --backgrounds landscapes/ -o face.fclf",
            detector.predict: "face.fclf photo.jpg --picture found.png",
            detector.evaluate: "face.fclf photos/ --boxes boxes.csv --plot curve.png",
        },
    ),
}
"""The commands that have subcommands, each with its help text and those subcommands."""


def _add_commands(typer: Typer, prefix: str, commands: Examples, panel: str | None = None) -> None:
    for command, arguments in commands.items():
        example = f"Example: {prefix} {command.__name__} {arguments}".rstrip()
        wrapped = plain_messages()(with_option_groups(command))
        typer.command(cls=Command, rich_help_panel=panel, epilog=example)(wrapped)


for panel, commands in PANELS.items():
    _add_commands(app, "fastclf", commands, panel)
for name, (purpose, commands) in SUBCOMMANDS.items():
    group = Typer(cls=Group, no_args_is_help=True)
    _add_commands(group, f"fastclf {name}", commands)
    app.add_typer(group, name=name, help=purpose, rich_help_panel="Beyond tables")


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"fastclf {fastclf.__version__}")
        raise Exit


@app.callback()
def overview(
    version: Annotated[bool, Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Fast, exact classifiers for tables with numbers, categories, dates, text and missing values."""


def _reuse_freed_memory() -> None:
    """Stop glibc's allocator from returning freed arrays to the system, as the next chunk would page-fault on them."""
    trim_threshold, mmap_threshold = -1, -3  # the numbers of these settings in malloc.h
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(trim_threshold, 64 << 20)
        mallopt(mmap_threshold, 32 << 20)


def main() -> None:
    """Set up the process for the command line, and run the program."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that a kill, too, removes a partial file
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # nohup ignores it
        signal.signal(signal.SIGHUP, signal.default_int_handler)
    # Garbage collection of the imported modules would otherwise take a fifth of the start-up and exit times.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    _reuse_freed_memory()
    replace_closed_streams()
    write_redirected_output_as_utf8()
    # On Windows, Typer would expand a pattern such as "parts/*.csv" into many arguments. fastclf expands it itself.
    with plain_messages():  # for --help and --version
        app(prog_name="fastclf", windows_expand_args=False)
