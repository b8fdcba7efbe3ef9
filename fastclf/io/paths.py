"""From a file, a folder or a pattern to the files that it stands for."""

import errno
import glob
import re
import stat
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from fastclf.errors import DataError
from fastclf.io.formats import refuse_table_format

STANDARD_STREAM = "-"
_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"


class FileState(NamedTuple):
    """What shows that a file has changed, on any machine that mounts it."""

    size: int
    modified_ns: int

    @classmethod
    def of(cls, path: str) -> "FileState | None":
        """Return None for a pipe or a device."""
        status = None if path == STANDARD_STREAM else Path(path).stat()
        return cls(status.st_size, status.st_mtime_ns) if status and stat.S_ISREG(status.st_mode) else None


def refuse_change(path: str, state: FileState | None) -> None:
    """Raise an error if a file is not as it was, since rows may then have been missed or read twice."""
    if state is not None and not (Path(path).exists() and FileState.of(path) == state):
        raise DataError("the file changed while it was being read. Run the command again once it is whole.", place=path)


def expand(path: str) -> list[str]:
    """In natural order, so that part 2 comes before part 10. Hidden files and the likes of _SUCCESS are no parts."""
    if path == STANDARD_STREAM or not (Path(path).is_dir() or is_pattern(path)):
        return [path]
    roots = [Path(path)]
    if is_pattern(path):
        matches, depth = map(Path, glob.glob(path, recursive=True)), len(root_of(path).parts)  # noqa: PTH207  # it may be absolute
        roots = [match for match in matches if not any(map(is_skipped, match.parts[depth:]))]
    found = {str(file) for root in roots for file in _files_under(root)}
    for folder in _folders_above(found):
        refuse_table_format(folder)
    if not found:
        raise FileNotFoundError(errno.ENOENT, "There are no data files here", path)
    return sorted(found, key=lambda name: (re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), name))


def _folders_above(files: set[str]) -> list[Path]:
    """Return the files' folders and, above any partition folders or Iceberg's data folder, those of their tables."""
    folders = {Path(file).absolute().parent for file in files}
    for folder in list(folders):
        while ("=" in folder.name or folder.name == "data") and (folder := folder.parent) not in folders:
            folders.add(folder)
    return sorted(folders)


def is_pattern(path: str) -> bool:
    return glob.has_magic(path) and not Path(path).exists()


def root_of(given: str) -> Path:
    """Of a pattern, the folder before its first wildcard."""
    return Path(re.split(r"[^/\\]*[*?[]", given)[0] if is_pattern(given) else given)


def is_skipped(name: str) -> bool:
    is_partition = name.startswith("_") and "=" in name
    return name.startswith((".", "_", "~$")) and not is_partition


def _files_under(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    return [file for entry in path.iterdir() if not is_skipped(entry.name) for file in _files_under(entry)]


def partition_columns(file: str, given: str) -> dict[str, str | None]:
    """The values that folders such as ``year=2024`` give a file, below the folder or pattern that was given."""
    pairs = (folder.partition("=") for folder in Path(file).parts[len(root_of(given).parts) : -1])
    return {unquote(key): None if text == _NO_PARTITION else unquote(text) for key, mark, text in pairs if key and mark}
