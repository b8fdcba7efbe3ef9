"""The program. Each command imports the library only when it runs, so that --help is quick."""

import atexit
import ctypes
import gc
import signal
import sys
from collections.abc import Callable
from typing import Annotated, Any

from typer import Exit, Option, Typer

import fastclf
from fastclf.cli import detecting, learning, preparing, tagging, using
from fastclf.cli.console import plain_messages, replace_closed_streams, write_redirected_output_as_utf8
from fastclf.cli.groups import with_groups

app = Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

PANELS: dict[str, list[Any]] = {
    "From labelled rows to a model": [learning.inspect, learning.compare, learning.tune, learning.fit],
    "With a model": [using.predict, using.evaluate, using.decide, using.explain, using.describe],
    "Installation": [preparing.warmup],
}
GROUPS: dict[str, tuple[str, list[Callable[..., None]]]] = {
    "tagger": ("Tag the words of sentences.", [tagging.fit, tagging.predict, tagging.evaluate]),
    "detector": ("Find objects in pictures.", [detecting.fit, detecting.predict]),
}


def _add(typer: Typer, commands: list[Callable[..., None]], panel: str | None = None) -> None:
    for command in commands:
        typer.command(rich_help_panel=panel)(plain_messages()(with_groups(command)))


for panel, commands in PANELS.items():
    _add(app, commands, panel)
for name, (purpose, commands) in GROUPS.items():
    _add(group := Typer(no_args_is_help=True), commands)
    app.add_typer(group, name=name, help=purpose, rich_help_panel="Beyond tables")


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"fastclf {fastclf.__version__}")
        raise Exit


@app.callback()
def overview(
    version: Annotated[bool, Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Fast, exact classifiers for tables as you have them."""


def _reuse_freed_memory() -> None:
    """Keep the GNU allocator from giving back each chunk's arrays, whose pages the next chunk would fault in again."""
    trim_threshold, mmap_threshold = -1, -3  # the numbers of these settings in malloc.h
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(trim_threshold, 64 << 20)
        mallopt(mmap_threshold, 32 << 20)


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that a kill, too, removes a partial file
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # as it is under nohup
        signal.signal(signal.SIGHUP, signal.default_int_handler)
    gc.set_threshold(100_000)  # a fifth of the start, and of the exit, would go to scanning what imports made
    atexit.register(gc.freeze)
    _reuse_freed_memory()
    replace_closed_streams()
    write_redirected_output_as_utf8()
    # On Windows, Typer would expand a pattern such as "parts/*.csv" into many arguments. fastclf expands it itself.
    with plain_messages():  # for --help and --version
        app(prog_name="fastclf", windows_expand_args=False)
