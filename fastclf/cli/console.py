"""Print results to standard output, and progress, warnings and errors to standard error."""

import io
import json
import os
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from fastclf.core.progress import reporting_to
from fastclf.errors import DataError, FitError, GateError, MissingExtraError, ModelFileError, ParameterError

EXIT_CODES: dict[type[BaseException], int] = {
    ParameterError: 2,
    MissingExtraError: 2,
    DataError: 3,
    ModelFileError: 4,
    FitError: 5,
    MemoryError: 5,
    GateError: 6,
    OSError: 7,
    KeyboardInterrupt: 130,
}


def write_redirected_output_as_utf8() -> None:
    """Make files and pipes get UTF-8. On Windows they would get the local code page, which lacks most characters."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper) and not stream.isatty():
            stream.reconfigure(encoding="utf-8", errors=stream.errors)


def replace_closed_streams() -> None:
    """Replace any closed standard stream. Reading or writing data through it then fails, and messages are discarded."""
    # Standard input and output are opened in the wrong direction on purpose, so that using them raises an OSError.
    for name, flags, mode in (("stdin", os.O_WRONLY, "r"), ("stdout", os.O_RDONLY, "w"), ("stderr", os.O_WRONLY, "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, os.fdopen(os.open(os.devnull, flags), mode))


def _redirect_to_null(stream: Any) -> None:
    """Point a broken stream at the null device. Otherwise Python would fail to flush it, and exit with code 120."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def say(message: str) -> None:
    """Print to standard error. A message that cannot be shown does not stop the work."""
    try:
        print(message, file=sys.stderr, flush=True)
    except OSError:
        _redirect_to_null(sys.stderr)


def show(result: Any, as_json: bool) -> None:
    """Print a result to standard output."""
    print(json.dumps(result.as_dict(), default=str) if as_json else result, flush=True)


@contextmanager
def plain_messages() -> Iterator[None]:
    """Show each warning as one line, and end on an expected error with one sentence and its exit code."""
    with warnings.catch_warnings():
        warnings.simplefilter("default", UserWarning)
        warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
        try:
            yield
            sys.stdout.flush()
        except BrokenPipeError:  # the reader has all that it wants, as with `| head`
            _redirect_to_null(sys.stdout)
            raise SystemExit(EXIT_CODES[OSError]) from None
        except tuple(EXIT_CODES) as error:
            say(f"error: {_error_message(error)}")
            try:
                sys.stdout.flush()
            except OSError:
                _redirect_to_null(sys.stdout)
            raise SystemExit(
                next(code for error_type, code in EXIT_CODES.items() if isinstance(error, error_type))
            ) from None


def _error_message(error: BaseException) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    if isinstance(error, MemoryError):
        return "There is not enough memory. Use fewer columns or, when training, fewer rows with --sample."
    return "Interrupted." if isinstance(error, KeyboardInterrupt) else str(error)


@contextmanager
def progress_bar(wanted: bool = True) -> Iterator[Callable[[str, float | None], None]]:
    """Yield a callback that takes a description and the fraction finished. It draws a bar only on a terminal."""
    if not (wanted and sys.stderr.isatty()):
        yield lambda text, fraction: None
        return
    from rich import progress
    from rich.console import Console

    columns = (
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TextColumn("{task.description}", markup=False),
        progress.TimeRemainingColumn(),
    )
    with progress.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("starting", total=None)
        yield lambda text, fraction: bar.update(
            task, description=text, completed=fraction, total=None if fraction is None else 1.0
        )


@contextmanager
def fit_progress() -> Iterator[None]:
    """Draw a progress bar for any fit within the block that reports its progress."""
    with progress_bar() as progress, reporting_to(progress):
        yield
