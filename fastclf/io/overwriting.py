"""Tell whether writing an output would harm an input. Files are compared by identity, so links and aliases count."""

import os
import stat
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from fastclf.errors import DataError
from fastclf.io.paths import STANDARD_STREAM, expand, is_pattern, is_skipped, root_of


def would_harm(given: str, outputs: Iterable[str]) -> bool:
    """Tell whether a file, folder or pattern stands for any of the outputs, or would once they exist."""
    outputs = list(outputs)
    if any(_would_include(given, output) for output in outputs):
        return True
    existing = {_identity(output, sys.stdout) for output in outputs} - {None}
    with suppress(OSError, DataError):  # reading the input will report it
        return bool(existing) and any(_identity(path, sys.stdin) in existing for path in expand(given))
    return False


def _identity(path: str, standard_stream: Any) -> tuple[int, int] | None:
    """Return the device and inode of a regular file. Writing to a terminal or a pipe harms nothing."""
    try:
        status = os.fstat(standard_stream.fileno()) if path == STANDARD_STREAM else Path(path).stat()
    except (OSError, ValueError):
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


def _would_include(given: str, output: str) -> bool:
    if STANDARD_STREAM in (given, output) or not (is_pattern(given) or Path(given).is_dir()):
        return False
    root, path = root_of(given), Path(output).resolve()
    if not path.is_relative_to(root.resolve()):
        return False
    names = path.relative_to(root.resolve()).parts
    return not any(map(is_skipped, names)) and _matches(names, Path(given).parts[len(root.parts) :])


def _matches(names: Sequence[str], pattern: Sequence[str]) -> bool:
    """Match a path as `glob` does. A folder that matches stands for everything in it."""
    if not pattern:
        return True
    if pattern[0] == "**":
        return any(_matches(names[depth:], pattern[1:]) for depth in range(len(names) + 1))
    return bool(names) and fnmatch(names[0], pattern[0]) and _matches(names[1:], pattern[1:])
