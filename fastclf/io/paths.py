"""Expand a file, a folder or a glob pattern, local or at a URL, into the files that it stands for."""

import errno
import glob
import os
import re
import stat
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from urllib.parse import unquote

from fastclf.errors import DataError
from fastclf.io import remote
from fastclf.io.formats import refuse_table_format
from fastclf.io.remote import is_url

STANDARD_STREAM = "-"
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"

_LOG_FOLDER = re.compile(r"/([._][^/=]*|metadata)/")
"""Matches a folder that could be the log of a Delta Lake, Iceberg or Hudi table."""


def as_path(given: str | os.PathLike[str]) -> str:
    """Return a path as a string, after checking it if it is a URL.

    A file:// URL becomes a local path, so that it is compared and written as any other local file is.
    """
    path = os.fspath(given)
    if is_url(path):
        remote.check_url(path)
    if re.match(r"(?i)(file|local)://", path):
        from fsspec.core import strip_protocol

        return strip_protocol("file:" + path.partition(":")[2])
    return path


def name_of(path: str | os.PathLike[str]) -> str:
    """Return a file's name for messages. A web address loses its query, which may hold a signature."""
    return "standard input" if path == STANDARD_STREAM else remote.without_query(os.fspath(path))


class FileState(NamedTuple):
    """A file's size and version, which show on any machine whether it has changed."""

    size: int | None
    version: int | str
    """The time of its last change, or the storage's own tag."""

    @classmethod
    def of(cls, path: str) -> "FileState | None":
        """Return a file's current state, or None for a folder, a pipe or a device."""
        if is_url(path):
            details = remote.details_of(path)
            return details and cls(*details)
        status = None if path == STANDARD_STREAM else os.stat(path)  # noqa: PTH116  # much faster than pathlib
        return cls(status.st_size, status.st_mtime_ns) if status and stat.S_ISREG(status.st_mode) else None


def refuse_changes(states: Mapping[str, FileState | None], given: str | None = None) -> None:
    """Raise an error if a file is not as it was, since rows may then have been missed or read twice.

    `given` is the folder or pattern that they came from. One listing of that saves a request for each URL.
    """
    listed: Mapping[str, FileState | None] = {}
    if given is not None and is_url(given) and len(states) > 1:
        with suppress(FileNotFoundError):
            listed = file_states(given)
    for path, state in states.items():
        with suppress(FileNotFoundError):
            if state is None or state == (listed.get(path) or FileState.of(path)):
                continue
        problem = "the file changed while it was being read. Try again once it is completely written."
        raise DataError(problem, place=name_of(path))


def expand(path: str) -> list[str]:
    """Return the data files that a path stands for, in natural order, so that part 2 comes before part 10.

    Hidden files and markers such as _SUCCESS are left out.
    """
    path = as_path(path)
    return list(file_states(path)) if is_url(path) else _expand_local(path)


def file_states(path: str) -> dict[str, FileState | None]:
    """Return the same files as `expand`, each with its current state."""
    path = as_path(path)
    return _expand_url(path) if is_url(path) else {file: FileState.of(file) for file in _expand_local(path)}


def _expand_local(path: str) -> list[str]:
    if path == STANDARD_STREAM or not (Path(path).is_dir() or is_pattern(path)):
        return [path]
    roots = [Path(path)]
    if is_pattern(path):
        matches = map(Path, glob.glob(path, recursive=True))  # noqa: PTH207  # the pattern may be absolute
        depth = len(Path(root_of(path)).parts)
        roots = [match for match in matches if not any(map(is_skipped, match.parts[depth:]))]
    found = {file for root in roots for file in _files_under(root)}
    for folder in _possible_table_folders(folder.absolute().as_posix() for folder in {file.parent for file in found}):
        refuse_table_format(folder, partial(_has_match, Path(folder)))
    return _in_natural_order(map(str, found), path)


def _has_match(folder: Path, pattern: str) -> bool:
    return any(folder.glob(pattern))


def _files_under(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    return [file for entry in path.iterdir() if not is_skipped(entry.name) for file in _files_under(entry)]


def _expand_url(url: str) -> dict[str, FileState | None]:
    root = root_of(url).rstrip("/")
    state = None if root != url else FileState.of(url)
    if state and (state.size != 0 or remote.is_web_address(url)):  # some programs equals a folder with an empty file
        return {url: state}
    below = remote.files_below(root)
    pattern = url_pattern(url, root)
    if state and not below:
        return {url: state}
    found = {f"{root}/{name}": FileState(*below[name]) for name in below if is_included(name.split("/"), pattern)}
    # The listing shows which folders within the root could hold a table's log. Only the others need a request.
    with_logs = {
        f"{root}/{name}"[: log.start() + len(root)] for name in below if (log := _LOG_FOLDER.search(f"/{name}"))
    }
    for folder in _possible_table_folders({file.rpartition("/")[0] for file in found}):
        if folder in with_logs or len(folder) < len(root):
            refuse_table_format(folder, partial(remote.has_match, folder))
    return {file: found[file] for file in _in_natural_order(found, url)}


def _in_natural_order(files: Iterable[str], given: str) -> list[str]:
    """Sort file names, comparing runs of digits as numbers. Raise an error if there are no files."""
    ordered = sorted(files, key=lambda name: (re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), name))
    if not ordered:
        raise FileNotFoundError(errno.ENOENT, "There are no data files here", given)
    return ordered


def _possible_table_folders(data_folders: Iterable[str]) -> list[str]:
    """Return these folders and, above any partition folders or Iceberg's data folder, those of their tables."""
    folders = set(data_folders)
    for folder in list(folders):
        parent, _, name = folder.rpartition("/")
        while ("=" in name or name == "data") and parent and not parent.endswith(":/") and parent not in folders:
            folders.add(parent)
            parent, _, name = parent.rpartition("/")
    return sorted(folders)


def is_pattern(path: str) -> bool:
    """Tell whether a path is a glob pattern: it has wildcards, and no file or folder has that exact name."""
    if not glob.has_magic(path) or remote.is_web_address(path):
        return False
    if not is_url(path):
        return not Path(path).exists()
    with remote.storage(path) as (file_system, remote_path):
        return not file_system.exists(remote_path)


def root_of(given: str) -> str:
    """Return the folder before a pattern's first wildcard. Any other path is returned as it is."""
    return re.split(r"[^/\\]*[*?[]", given)[0] if is_pattern(given) else given


def url_pattern(url: str, root: str) -> Sequence[str]:
    """Return the parts of a pattern below its root. With a slash at its end, it matches only folders."""
    parts = PurePosixPath(url[len(root) :].lstrip("/")).parts
    return (*parts, "*") if parts and url.endswith("/") else parts


def is_skipped(name: str) -> bool:
    """Tell whether a file or folder is hidden, a marker such as _SUCCESS, or a lock file of Excel."""
    is_partition = name.startswith("_") and "=" in name
    return name.startswith((".", "_", "~$")) and not is_partition


def is_included(names: Sequence[str], pattern: Sequence[str]) -> bool:
    """Tell whether a pattern stands for a file. Both are given by their parts below the pattern's root."""
    return not any(map(is_skipped, names)) and _matches(names, pattern)


def _matches(names: Sequence[str], pattern: Sequence[str]) -> bool:
    """Match a path as `glob` does. A folder that matches stands for everything in it."""
    if not pattern:
        return True
    if pattern[0] == "**":
        return any(_matches(names[depth:], pattern[1:]) for depth in range(len(names) + 1))
    is_match = bool(names) and fnmatchcase(os.path.normcase(names[0]), os.path.normcase(pattern[0]))
    return is_match and _matches(names[1:], pattern[1:])


def partition_columns(file: str, root: str) -> dict[str, str | None]:
    """Return the column values that Hive partition folders, such as ``year=2024``, below `root` give a file."""
    if "=" not in file:
        return {}
    pairs = (folder.partition("=") for folder in Path(file).parts[len(Path(root).parts) : -1])
    return {
        unquote(key): None if text == _NULL_PARTITION else unquote(text)
        for key, equals, text in pairs
        if key and equals
    }
