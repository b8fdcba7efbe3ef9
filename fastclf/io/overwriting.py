"""Tell whether an output would overwrite an input, or become part of one.

Existing local files are compared by device and inode, so links and aliases are caught too.
"""

import os
import stat
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

from fastclf.errors import DataError
from fastclf.io import remote
from fastclf.io.paths import STANDARD_STREAM, as_path, expand, is_included, is_pattern, root_of, url_pattern
from fastclf.io.remote import is_url


def would_overwrite_input(given: str, outputs: Iterable[str]) -> bool:
    """Tell whether an input file, folder or pattern includes any of the outputs, or would once they exist."""
    given = as_path(given)
    outputs = [output for output in map(as_path, outputs) if is_url(output) == is_url(given)]
    if is_url(given):
        return bool(outputs) and _would_include_url(given, outputs)
    if any(_would_include(given, output) for output in outputs):
        return True
    existing = {_identity(output, sys.stdout) for output in outputs} - {None}
    with suppress(OSError, DataError):  # reading the input will report it
        return bool(existing) and any(_identity(path, sys.stdin) in existing for path in expand(given))
    return False


def is_same_name(first: str, second: str) -> bool:
    """Tell whether two paths or URLs name one file, which need not exist yet."""
    paths = as_path(first), as_path(second)
    return len({remote.canonical(path) if is_url(path) else Path(path).resolve() for path in paths}) == 1


def _identity(path: str, standard_stream: Any) -> tuple[int, int] | None:
    """Return the device and inode of a regular file. Writing to a terminal or a pipe harms nothing."""
    try:
        status = os.fstat(standard_stream.fileno()) if path == STANDARD_STREAM else Path(path).stat()
    except (OSError, ValueError):
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


def _would_include(given: str, output: str) -> bool:
    """Tell whether a local folder or pattern would include the output once that exists."""
    if STANDARD_STREAM in (given, output) or not (is_pattern(given) or Path(given).is_dir()):
        return False
    root = Path(root_of(given))
    path = Path(output).resolve()
    if not path.is_relative_to(root.resolve()):
        return False
    return is_included(path.relative_to(root.resolve()).parts, Path(given).parts[len(root.parts) :])


def _would_include_url(given: str, outputs: list[str]) -> bool:
    """Tell whether a remote file, folder or pattern would include any of the outputs once they exist."""
    root = root_of(given)
    folder = PurePosixPath(remote.canonical(root))
    pattern = url_pattern(given, root)
    paths = (PurePosixPath(remote.canonical(output)) for output in outputs)
    return any(path.is_relative_to(folder) and is_included(path.relative_to(folder).parts, pattern) for path in paths)
