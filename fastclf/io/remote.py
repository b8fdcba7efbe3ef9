"""Files at URLs, through fsspec.

A storage library's own messages may quote a key or a signed request, so none of them is passed on.
"""

import errno
import io
import re
import uuid
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO, cast

from fastclf.core.extras import needing
from fastclf.errors import FastclfError, MissingExtraError, ParameterError, StorageError

MAX_READ_AHEAD = 1 << 24
"""Bytes. A file that is read in order is fetched in pieces that double up to this size."""

MAX_GAP = 1 << 18
"""Bytes. Two ranges that are closer cost less to fetch as one."""

_URL = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+)(?:://|::.*://)")
_PASSWORD = re.compile(r"://(?:[^/@]*:(?![0-9]*(?:/|$))[^@]*|[^/@]*:[^/@]*)@|(?i:https?)://[^/@]*@")
_VERSION_KEYS = "ETag", "etag", "generation", "mtime", "LastModified", "last_modified", "created"


def is_url(path: str) -> bool:
    return _URL.match(path) is not None


def is_web_address(path: str) -> bool:
    """Such a URL is one file, and its query may be a signature."""
    return re.match(r"(?i)https?://", path) is not None


def is_object_store(url: str) -> bool:
    """Such storage has no folders of its own, and shows a new file only once it is committed."""
    return _protocol(url) in ("s3", "s3a", "gs", "gcs", "memory")


def check_url(url: str) -> None:
    if re.match(r"[\w+.-]+::", url):  # which file it names could not be told, nor an input kept from being replaced
        raise ParameterError(f"fastclf takes no chain of URLs, such as {_protocol(url)}::. Give the file's own URL.")
    if _PASSWORD.search(url):
        raise ParameterError(
            "A URL must not hold a password or a key, since names of files are shown and stored. "
            "Put it in the environment, or in the configuration of fsspec."
        )


def without_query(url: str) -> str:
    return url.partition("?")[0] if is_web_address(url) else url


def _protocol(url: str) -> str:
    return url.partition(":")[0].lower()


@contextmanager
def _reporting(url: str) -> Iterator[None]:
    """Turn any failure of the storage into a `StorageError`, or into a plain `FileNotFoundError`."""
    name = without_query(url)
    try:
        yield
    except (FastclfError, MemoryError):
        raise
    except FileNotFoundError:
        raise FileNotFoundError(errno.ENOENT, "No such file, folder or bucket", name) from None
    except Exception as error:
        cause = type(error).__name__
        if isinstance(error, PermissionError) or re.search("Credential|Token|Profile", cause):
            problem = "The credentials are missing, or do not allow this. Check those of the environment or profile"
            raise StorageError(errno.EACCES, problem, name) from None
        problem = f"The storage failed or did not answer ({cause}). Check the address, and run the command again"
        raise StorageError(errno.EIO, problem, name) from None


@contextmanager
def storage(url: str) -> Iterator[tuple[Any, str]]:
    """Give a URL's fsspec file system, with nothing cached from earlier, and its path there."""
    import fsspec

    check_url(url)
    protocol = _protocol(url)
    if protocol in ("s3", "s3a"):
        with needing("s3", "A file on S3"):
            import s3fs  # noqa: F401
    try:
        fsspec.get_filesystem_class(protocol)
    except ImportError as error:
        raise MissingExtraError(f"A {protocol}:// URL needs another package. {error}") from None
    except ValueError:
        raise ParameterError(f"{protocol}:// is no known kind of URL. For object storage, try s3://.") from None
    with _reporting(url):
        url = protocol + url[len(protocol) :]
        file_system, _ = fsspec.core.url_to_fs(url.partition("::")[0])  # it would take the rest for another URL
        file_system.invalidate_cache()
        yield file_system, fsspec.core.strip_protocol(url)


def canonical(url: str) -> str:
    """Return one spelling for all the URLs of a file, such as those with s3:// and s3a://."""
    with storage(url) as (file_system, path):
        return file_system.unstrip_protocol(path)


def _size_and_version(details: Mapping[str, Any]) -> tuple[int | None, str]:
    return details.get("size"), str(next((details[key] for key in _VERSION_KEYS if key in details), ""))


def details_of(url: str) -> tuple[int | None, str] | None:
    """Return a file's size, if it is known, and what changes with its content. Return None for a folder."""
    with storage(url) as (file_system, path):
        details = file_system.info(path)
    return None if details["type"] == "directory" else _size_and_version(details)


def files_below(url: str) -> dict[str, tuple[int | None, str]]:
    """Return the details of every file in a folder and its subfolders, by its path from there."""
    with storage(url) as (file_system, path):
        found = file_system.find(path, detail=True)
    prefix = path.rstrip("/") + "/"
    return {
        key.removeprefix(prefix): _size_and_version(details)
        for key, details in found.items()
        if key.startswith(prefix) and details["type"] != "directory" and not key.endswith("/")
    }


def has_match(folder: str, pattern: str) -> bool:
    """Tell whether a folder has a file or folder that fits a pattern. One that may not be listed has none."""
    with storage(folder) as (file_system, path), suppress(PermissionError, FileNotFoundError):
        return bool(file_system.glob(f"{path.rstrip('/')}/{pattern}"))
    return False


def contents(sizes: Mapping[str, int]) -> dict[str, bytes]:
    """Fetch files of these sizes from one storage, all at once. One that fails is left for its reader to report."""
    if not sizes:
        return {}
    with storage(next(iter(sizes))) as (file_system, _):
        found = file_system.cat_ranges(list(sizes), [0] * len(sizes), list(sizes.values()), on_error="return")
    return {url: data for url, data in zip(sizes, found, strict=True) if isinstance(data, bytes)}


class RemoteFile(io.RawIOBase):
    """A file to read, with as few requests as its pattern of reads allows."""

    def __init__(self, url: str, size: int | None, content: bytes | None = None) -> None:
        self._url = url
        self._position = 0
        with storage(url) as (self._file_system, self._path):
            if content is None and size is None:
                content = self._file_system.cat_file(self._path)
        self.size = size or 0 if content is None else len(content)
        self._pieces = [(0, content or b"")]
        """Each with its start, in order."""

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self.size)[whence])
        return self._position

    def prefetch(self, ranges: Sequence[tuple[int, int]]) -> None:
        """Fetch these ranges of bytes at the same time, in the place of all that is held."""
        merged: list[tuple[int, int]] = []
        for start, stop in sorted((max(0, start), min(stop, self.size)) for start, stop in ranges):
            if merged and start <= merged[-1][1] + MAX_GAP:
                merged[-1] = merged[-1][0], max(merged[-1][1], stop)
            elif start < stop:
                merged.append((start, stop))
        if not merged or len(self._pieces[0][1]) == self.size:
            return
        self._pieces = [(0, b"")]
        starts, stops = map(list, zip(*merged, strict=True))
        with _reporting(self._url):
            found = self._file_system.cat_ranges([self._path] * len(merged), starts, stops, on_error="return")
            for failure in (each for each in found if isinstance(each, Exception)):
                raise failure
        if len(found[0]) == self.size:  # a plain web server ignores the range
            self._pieces = [(0, found[0])]
        elif any(len(data) != stop - start for data, (start, stop) in zip(found, merged, strict=True)):
            raise StorageError(errno.EIO, "The file changed while it was being read", without_query(self._url))
        else:
            self._pieces = list(zip(starts, found, strict=True))

    def read(self, size: int | None = -1) -> bytes:
        start = self._position
        stop = self.size if size is None or size < 0 else min(start + size, self.size)
        if start >= stop:
            return b""
        first, data = self._piece_at(start)
        if not first <= start < stop <= first + len(data):
            is_in_order = first <= start <= first + len(data)
            ahead = min(2 * len(data), MAX_READ_AHEAD) if is_in_order else 0
            self.prefetch([(start, max(stop, start + ahead))])
            first, data = self._piece_at(start)
        self._position = stop
        return data[start - first : stop - first]

    def _piece_at(self, position: int) -> tuple[int, bytes]:
        return self._pieces[max(0, bisect_right(self._pieces, position, key=lambda piece: piece[0]) - 1)]


class _Upload(io.RawIOBase):
    """Passes writes on to an fsspec file."""

    def __init__(self, file: Any, url: str) -> None:
        self._file = file
        self._url = url

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        with _reporting(self._url):
            self._file.write(data)
        return memoryview(data).nbytes


@contextmanager
def uploading(url: str) -> Iterator[BinaryIO]:
    """Write a file that gets its name only when the block ends well. An earlier file stays until then."""
    if is_web_address(url):
        raise ParameterError(f"{without_query(url)} can only be read. Write to a file, or to object storage.")
    commits = is_object_store(url)
    with storage(url) as (file_system, path):
        folder, _, name = path.rpartition("/")
        if not name or (not folder and commits) or url.endswith("/"):
            raise ParameterError(f"{url} is a folder or a bucket. Add the name of a file.")
        partial = path if commits else f"{folder}/.{name[:100]}.{uuid.uuid4().hex[:8]}.partial"
        file = file_system.open(partial, "wb", autocommit=not commits)
    try:
        yield cast(BinaryIO, _Upload(file, url))
        with _reporting(url):
            file.close()
            if commits:
                file.commit()
            else:
                file_system.mv(partial, path)
    except BaseException:
        with suppress(Exception):
            if commits:
                _abandon(file)
            else:
                file.close()
                file_system.rm_file(partial)
        raise


def _abandon(file: Any) -> None:
    with suppress(AttributeError):
        file.closed = True  # or it would send the rest of its buffer when it is collected
    file.discard()
