"""Read the bytes of a file, a URL or standard input, decompressed.

The compression is detected from the first bytes, and not from the name.
"""

import bz2
import gzip
import lzma
import os
import re
import stat
import sys
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from fastclf.errors import DataError, StorageError, listing
from fastclf.io.chunks import Span
from fastclf.io.paths import STANDARD_STREAM, FileState, name_of
from fastclf.io.remote import RemoteFile, is_url

if sys.version_info >= (3, 14):
    from compression import zstd as zstd
else:
    from backports import zstd as zstd

START_BYTES = 1 << 16
"""The number of bytes at the start of a file from which its format is detected."""

_COMPRESSIONS: dict[str, tuple[tuple[bytes, ...], Any]] = {
    "gzip": ((b"\x1f\x8b",), gzip.open),
    "zstd": ((b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18"), zstd.open),
    "bzip2": (tuple(b"BZh%d1AY&SY" % level for level in range(1, 10)), bz2.open),
    "xz": ((b"\xfd7zXZ\0",), lzma.open),
}

_DAMAGE_ERRORS = EOFError, OSError, zlib.error, lzma.LZMAError, zstd.ZstdError, zipfile.BadZipFile

_ZIP_MAGIC = b"PK\x03\x04"
_HIDDEN_MEMBER = re.compile(r"(^|/)(\.|__MACOSX/)")


class _Peeked:
    """A stream whose first bytes are available as `start`, and are still returned by `read`."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self.start = self._unread = stream.read(START_BYTES)

    def read(self, size: int) -> bytes:
        taken, self._unread = self._unread[:size], self._unread[size:]
        return taken or self._stream.read(size)


class Stream:
    """The decompressed content of one file. `start` holds its first bytes, and `name` is its name for messages."""

    def __init__(
        self, path: str, stack: ExitStack, state: FileState | None = None, content: bytes | None = None
    ) -> None:
        """Open a file until `stack` is closed. A URL's `state` and `content`, if known, save requests."""
        self.name = name_of(path)
        self._stack = stack
        self._file: Any
        if path == STANDARD_STREAM:
            self._file = sys.stdin.buffer
            self._size = 0
        elif is_url(path):
            state = state or FileState.of(path)
            self._file = RemoteFile(path, state and state.size, content)
            self._size = self._file.size
        else:
            self._file = stack.enter_context(Path(path).open("rb"))  # noqa: SIM115
            status = os.fstat(self._file.fileno())
            self._size = status.st_size if stat.S_ISREG(status.st_mode) else 0
        self._content = _Peeked(self._file)
        self._compression = next(
            (name for name, (magics, _) in _COMPRESSIONS.items() if self._content.start.startswith(magics)), None
        )
        if self._compression:
            with self._decompressing():
                self._content = _Peeked(stack.enter_context(_COMPRESSIONS[self._compression][1](self._content)))
        self.start: bytes = self._content.start
        self.is_seekable = bool(self._size) and not self._compression
        self._fraction_read = 0.0
        self._copy: Path | None = None
        if self.start.startswith(_ZIP_MAGIC):
            self._open_zip_member()

    def _open_zip_member(self) -> None:
        """Switch to reading the only file in a zip archive. A workbook is a zip archive too, and is left as it is."""
        try:
            archive = self._stack.enter_context(zipfile.ZipFile(self._file if self.is_seekable else self.on_disk()))
        except StorageError:
            raise
        except (*_DAMAGE_ERRORS, NotImplementedError, ValueError):
            return  # the reader of workbooks says what may be wrong
        names = [name for name in archive.namelist() if not (name.endswith("/") or _HIDDEN_MEMBER.search(name))]
        if any(name in ("[Content_Types].xml", "mimetype") or name.startswith("xl/") for name in names):
            return
        if len(names) != 1:
            problem = f"this zip file holds {len(names):,} files ({listing(names, most=3)}), but must hold one."
            advice = "Unpack it, and name the file or the folder to read."
            if names and all(name.endswith(".npy") for name in names):
                advice = "Read its arrays with numpy.load, and pass them to fastclf in Python."
            raise DataError(f"{problem} {advice}", place=self.name)
        self._compression = "zip"
        self.is_seekable = False
        self._copy = None
        try:
            with self._decompressing():
                self._content = _Peeked(self._stack.enter_context(archive.open(names[0])))
        except RuntimeError:
            raise DataError("this zip file has a password or a rare compression. Unpack it.", place=self.name) from None
        self.start = self._content.start

    @contextmanager
    def _decompressing(self) -> Iterator[None]:
        try:
            yield
        except _DAMAGE_ERRORS as error:
            if getattr(error, "errno", None):
                raise
            problem = f"the {self._compression} data is damaged or truncated. Copy or export the file again."
            raise DataError(problem, place=self.name) from None

    def reads(self, size: int) -> Iterator[bytes]:
        """Yield all the content, in parts of up to `size` bytes."""
        with self._decompressing():
            yield from iter(lambda: self._content.read(size), b"")

    def span_reads(self, span: Span, size: int) -> Iterator[bytes]:
        """Yield the bytes of a span, in parts of up to `size`. The stream must be seekable."""
        self._file.seek(span.start)
        return (self._file.read(min(size, span.stop - start)) for start in range(span.start, span.stop, size))

    def fraction_newly_read(self) -> float | None:
        """Return the fraction of the file that was read since the last call, or None if its size is unknown."""
        if not self._size:
            return None
        before = self._fraction_read
        self._fraction_read = self._file.tell() / self._size
        return self._fraction_read - before

    def keep_open(self, file: Any) -> Any:
        """Return another open file, which will now be closed together with this one."""
        return self._stack.enter_context(file)

    def random_access(self) -> Path | RemoteFile:
        """Return a local path or a seekable remote file, for formats of which only parts are read."""
        if self.is_seekable and isinstance(self._file, RemoteFile):
            self._file.seek(0)
            return self._file
        return self.on_disk()

    def on_disk(self) -> Path:
        """Return a local path to the content, for formats that are read from the end.

        A pipe, a URL or compressed content is first copied to a temporary file.
        """
        if self.is_seekable and not isinstance(self._file, RemoteFile):
            return Path(self.name).absolute()
        if self._copy is None:
            self._copy = Path(self._stack.enter_context(TemporaryDirectory()), "input")
            with self._copy.open("wb") as file:
                file.writelines(
                    self.span_reads(Span(0, self._size), 1 << 20) if self.is_seekable else self.reads(1 << 20)
                )
        return self._copy
