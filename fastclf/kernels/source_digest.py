"""A digest of the source code that a kernel is compiled from: its module, and every kernel module that this imports.

The digest must describe the code that this process runs, but the files can change under it, as in an upgrade. So the
state of each file is recorded before any kernel module is imported, and a file that has changed since has no digest.
"""

import hashlib
import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple

PACKAGE = "fastclf.kernels"

# Parsing the modules with `ast` would add some 40 ms to the start of every command. Ruff forbids relative imports.
IMPORT_STATEMENT = re.compile(r"^[ \t]*(?:from|import) (fastclf[\w.]*)(?: import (\([^)]*\)|.*))?", re.MULTILINE)


class SourceFile(NamedTuple):
    path: Path
    state: tuple[int, ...]


def _file_state(path: Path) -> tuple[int, ...]:
    """Return values that change whenever the file is written or replaced, or nothing if it is gone."""
    try:
        status = path.stat()
    except OSError:
        return ()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _find_source_files() -> dict[str, SourceFile]:
    root = Path(__file__).parent
    files = {}
    for path in root.rglob("*.py"):
        parts = path.relative_to(root).with_suffix("").parts
        module = ".".join([PACKAGE, *parts]).removesuffix(".__init__")
        files[module] = SourceFile(path, _file_state(path))
    return files


_SOURCE_FILES = _find_source_files()


@cache
def _read_source(module: str) -> str:
    return _SOURCE_FILES[module].path.read_text(encoding="utf-8")


@cache
def _direct_imports(module: str) -> frozenset[str]:
    found = set()
    for imported, names in IMPORT_STATEMENT.findall(_read_source(module)):
        found.add(imported)
        found.update(f"{imported}.{name}" for name in re.findall(r"\w+", names))  # a name may be a submodule
    return frozenset(found & _SOURCE_FILES.keys())


def dependencies(modules: Iterable[str]) -> set[str]:
    """Return these kernel modules and all those that they import, directly or not."""
    found = set(modules)
    unvisited = list(found)
    while unvisited:
        new = _direct_imports(unvisited.pop()) - found
        found |= new
        unvisited.extend(new)
    return found


def source_digest(modules: Iterable[str]) -> str | None:
    """Return a digest of these modules and their dependencies, or None if it might not match the running code."""
    modules = set(modules)
    if not modules <= _SOURCE_FILES.keys():
        return None
    try:
        needed = sorted(dependencies(modules))
    except (OSError, UnicodeDecodeError):  # a file was removed, or is half written
        return None
    # The files have been read by now, so one that is still unchanged was unchanged when it was read.
    files = [_SOURCE_FILES[module] for module in needed]
    if any(_file_state(file.path) != file.state for file in files):
        return None
    sources = [(module, _read_source(module)) for module in needed]
    return hashlib.sha256(repr(sources).encode()).hexdigest()
