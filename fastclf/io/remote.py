"""Read and write files at URLs, through fsspec.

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

from fastclf.core.extras import requires_extra
from fastclf.errors import FastclfError, MissingExtraError, ParameterError, StorageError

MAX_READ_AHEAD = 1 << 24
"""A file that is read sequentially is fetched in pieces that double up to this many bytes."""

MAX_MERGE_DISTANCE = 1 << 18
"""Two ranges that are at most this many bytes apart are cheaper to fetch in one request."""

_URL = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+)(?:://|::.*://)")
_PASSWORD = re.compile(r"://(?:[^/@]*:(?![0-9]*(?:/|$))[^@]*|[^/@]*:[^/@]*)@|(?i:https?)://[^/@]*@")
_VERSION_KEYS = "ETag", "etag", "generation", "mtime", "LastModified", "last_modified", "created"


def is_url(path: str) -> bool:
    return _URL.match(path) is not None


def is_web_address(path: str) -> bool:
    """Tell whether a path is an HTTP or HTTPS URL. Such a URL is one file, and its query may be a signature."""
    return re.match(r"(?i)https?://", path) is not None


def is_object_store(url: str) -> bool:
    """Tell whether a URL is in object storage, which has no folders and shows a file only once it is committed."""
    return _protocol(url) in ("s3", "s3a", "gs", "gcs", "memory")


def check_url(url: str) -> None:
    """Raise an error for a chain of URLs, or for a URL that holds a password."""
    if re.match(r"[\w+.-]+::", url):  # a chain hides which file it names, so an input could be overwritten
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
def _reporting_failures(url: str) -> Iterator[None]:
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
        problem = f"The storage failed or did not answer ({cause}). Check the address, and try again"
        raise StorageError(errno.EIO, problem, name) from None


@contextmanager
def storage(url: str) -> Iterator[tuple[Any, str]]:
    """Yield a URL's fsspec file system, with its cache cleared, and the URL's path within it."""
    import fsspec

    check_url(url)
    protocol = _protocol(url)
    if protocol in ("s3", "s3a"):
        with requires_extra("s3", "A file on S3"):
            import s3fs  # noqa: F401
    try:
        fsspec.get_filesystem_class(protocol)
    except ImportError as error:
        raise MissingExtraError(f"A {protocol}:// URL needs another package. {error}") from None
    except ValueError:
        raise ParameterError(f"{protocol}:// is not a known URL scheme. For object storage, try s3://.") from None
    with _reporting_failures(url):
        url = protocol + url[len(protocol) :]
        file_system, _ = fsspec.core.url_to_fs(url.partition("::")[0])  # fsspec would see a chain of URLs
        file_system.invalidate_cache()
        yield file_system, fsspec.core.strip_protocol(url)


def canonical(url: str) -> str:
    """Return one spelling for all the URLs of a file, such as those with s3:// and s3a://."""
    with storage(url) as (file_system, path):
        return file_system.unstrip_protocol(path)


def _size_and_version(details: Mapping[str, Any]) -> tuple[int | None, str]:
    return details.get("size"), str(next((details[key] for key in _VERSION_KEYS if key in details), ""))


def details_of(url: str) -> tuple[int | None, str] | None:
    """Return a file's size, if it is known, and a version that changes with its content. Return None for a folder."""
    with storage(url) as (file_system, path):
        details = file_system.info(path)
    return None if details["type"] == "directory" else _size_and_version(details)


def files_below(url: str) -> dict[str, tuple[int | None, str]]:
    """Return the size and version of every file in a folder and its subfolders, by relative path."""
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
    """Fetch whole files from one storage at the same time, given the size of each by URL.

    A file that fails is left out, so that its reader will report the error.
    """
    if not sizes:
        return {}
    with storage(next(iter(sizes))) as (file_system, _):
        found = file_system.cat_ranges(list(sizes), [0] * len(sizes), list(sizes.values()), on_error="return")
    return {url: data for url, data in zip(sizes, found, strict=True) if isinstance(data, bytes)}


class RemoteFile(io.RawIOBase):
    """A seekable, read-only remote file, which makes as few requests as the pattern of reads allows."""

    def __init__(self, url: str, size: int | None, content: bytes | None = None) -> None:
        self._url = url
        self._position = 0
        with storage(url) as (self._file_system, self._path):
            if content is None and size is None:
                content = self._file_system.cat_file(self._path)
        self.size = (size or 0) if content is None else len(content)
        self._pieces = [(0, content or b"")]
        """The fetched ranges, in order, each as its offset and its bytes."""

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self.size)[whence])
        return self._position

    def prefetch(self, ranges: Sequence[tuple[int, int]]) -> None:
        """Fetch these ranges of bytes at the same time. They replace all that was fetched before."""
        merged: list[tuple[int, int]] = []
        for start, stop in sorted((max(0, start), min(stop, self.size)) for start, stop in ranges):
            if merged and start <= merged[-1][1] + MAX_MERGE_DISTANCE:
                merged[-1] = merged[-1][0], max(merged[-1][1], stop)
            elif start < stop:
                merged.append((start, stop))
        if not merged or len(self._pieces[0][1]) == self.size:
            return
        self._pieces = [(0, b"")]
        starts, stops = map(list, zip(*merged, strict=True))
        with _reporting_failures(self._url):
            found = self._file_system.cat_ranges([self._path] * len(merged), starts, stops, on_error="return")
            failures = [each for each in found if isinstance(each, Exception)]
            if failures:
                raise failures[0]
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
        with _reporting_failures(self._url):
            self._file.write(data)
        return memoryview(data).nbytes


@contextmanager
def uploading(url: str) -> Iterator[BinaryIO]:
    """Yield a stream for a remote file, which gets its name only if the `with` block succeeds.

    An existing file stays intact until then.
    """
    if is_web_address(url):
        raise ParameterError(f"{without_query(url)} can only be read. Write to a file, or to object storage.")
    has_commits = is_object_store(url)
    with storage(url) as (file_system, path):
        folder, _, name = path.rpartition("/")
        if not name or (not folder and has_commits) or url.endswith("/"):
            raise ParameterError(f"{url} is a folder or a bucket. Add the name of a file.")
        partial = path if has_commits else f"{folder}/.{name[:100]}.{uuid.uuid4().hex[:8]}.partial"
        file = file_system.open(partial, "wb", autocommit=not has_commits)
    try:
        yield cast(BinaryIO, _Upload(file, url))
        with _reporting_failures(url):
            file.close()
            if has_commits:
                file.commit()
            else:
                file_system.mv(partial, path)
    except BaseException:
        with suppress(Exception):
            if has_commits:
                _abandon(file)
            else:
                file.close()
                file_system.rm_file(partial)
        raise


def _abandon(file: Any) -> None:
    """Discard an upload that has not been committed."""
    with suppress(AttributeError):
        file.closed = True  # or it would send the rest of its buffer when it is collected
    file.discard()
