"""From a file, a folder or a pattern to the files that it stands for."""

import errno
import glob
import re
from pathlib import Path
from urllib.parse import unquote

from fastclf.io.formats import refuse_table_format

STANDARD_STREAM = "-"
_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def expand(path: str) -> list[str]:
    """In natural order, so that part 2 comes before part 10. Hidden files and the likes of _SUCCESS are no parts."""
    if path == STANDARD_STREAM or not (Path(path).is_dir() or is_pattern(path)):
        return [path]
    roots = [Path(path)]
    if is_pattern(path):
        matches, depth = map(Path, glob.glob(path, recursive=True)), len(_root(path).parts)  # noqa: PTH207  # it may be absolute
        roots = [match for match in matches if not any(map(_is_skipped, match.parts[depth:]))]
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


def _root(given: str) -> Path:
    """Of a pattern, the folder before its first wildcard."""
    return Path(re.split(r"[^/\\]*[*?[]", given)[0] if is_pattern(given) else given)


def _is_skipped(name: str) -> bool:
    is_partition = name.startswith("_") and "=" in name
    return name.startswith((".", "_", "~$")) and not is_partition


def _files_under(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    return [file for entry in path.iterdir() if not _is_skipped(entry.name) for file in _files_under(entry)]


def partition_columns(file: str, given: str) -> dict[str, str | None]:
    """The values that folders such as ``year=2024`` give a file, below the folder or pattern that was given."""
    pairs = (folder.partition("=") for folder in Path(file).parts[len(_root(given).parts) : -1])
    return {unquote(key): None if text == _NO_PARTITION else unquote(text) for key, mark, text in pairs if key and mark}


def would_read(given: str, other: str) -> bool:
    """Whether a file, folder or pattern stands for another path, or would once that exists."""
    if STANDARD_STREAM in (given, other):
        return False
    path = Path(other).resolve()
    if is_pattern(given):
        return path.match(str(Path(given).resolve()))
    if Path(given).is_dir() and path.is_relative_to(folder := Path(given).resolve()):
        return not any(map(_is_skipped, path.relative_to(folder).parts))
    return Path(given).is_file() and path.exists() and path.samefile(given)
