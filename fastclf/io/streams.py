"""The bytes of a file or of standard input, decompressed. The content tells how, not the name."""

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

_COMPRESSIONS: dict[str, tuple[tuple[bytes, ...], Any]] = {
    "gzip": ((b"\x1f\x8b",), gzip.open),
    "zstd": ((b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18"), zstd.open),
    "bzip2": (tuple(b"BZh%d1AY&SY" % level for level in range(1, 10)), bz2.open),
    "xz": ((b"\xfd7zXZ\0",), lzma.open),
}

_DAMAGE = EOFError, OSError, zlib.error, lzma.LZMAError, zstd.ZstdError, zipfile.BadZipFile

_ZIP_MARK = b"PK\x03\x04"
_HIDDEN_MEMBER = re.compile(r"(^|/)(\.|__MACOSX/)")


class _Peeked:
    """A stream whose start has been looked at, and is still to be read."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self.start = self._unread = stream.read(START_BYTES)

    def read(self, size: int) -> bytes:
        taken, self._unread = self._unread[:size], self._unread[size:]
        return taken or self._stream.read(size)


class Stream:
    def __init__(
        self, path: str, stack: ExitStack, state: FileState | None = None, content: bytes | None = None
    ) -> None:
        """What is opened lasts as long as the stack. A URL's `state` and `content`, if known, save requests."""
        self.name, self._stack = name_of(path), stack
        self._file: Any
        if path == STANDARD_STREAM:
            self._file, self._size = sys.stdin.buffer, 0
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
            (name for name, (marks, _) in _COMPRESSIONS.items() if self._content.start.startswith(marks)), None
        )
        if self._compression:
            with self._decompressing():
                self._content = _Peeked(stack.enter_context(_COMPRESSIONS[self._compression][1](self._content)))
        self.start: bytes = self._content.start
        self.is_seekable = bool(self._size) and not self._compression
        self._share_read = 0.0
        self._copy: Path | None = None
        if self.start.startswith(_ZIP_MARK):
            self._open_zip_member()

    def _open_zip_member(self) -> None:
        """Read the one file in a zip archive instead of the archive. A workbook is such an archive too, and stays."""
        try:
            archive = self._stack.enter_context(zipfile.ZipFile(self._file if self.is_seekable else self.on_disk()))
        except StorageError:
            raise
        except (*_DAMAGE, NotImplementedError, ValueError):
            return  # the reader of workbooks says what may be wrong
        names = [name for name in archive.namelist() if not (name.endswith("/") or _HIDDEN_MEMBER.search(name))]
        if any(name in ("[Content_Types].xml", "mimetype") or name.startswith("xl/") for name in names):
            return
        if len(names) != 1:
            problem = f"this zip file holds {len(names):,} files ({listing(names, most=3)}), but must hold one."
            raise DataError(f"{problem} Unpack it, and name the file or the folder to read.", place=self.name)
        self._compression, self.is_seekable, self._copy = "zip", False, None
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
        except _DAMAGE as error:
            if getattr(error, "errno", None):
                raise
            raise DataError(f"the {self._compression} data is damaged or cut short.", place=self.name) from None

    def reads(self, size: int) -> Iterator[bytes]:
        """All the content, in parts of up to this size."""
        with self._decompressing():
            yield from iter(lambda: self._content.read(size), b"")

    def reads_of(self, span: Span, size: int) -> Iterator[bytes]:
        """The same for a span, if the stream is seekable."""
        self._file.seek(span.start)
        return (self._file.read(min(size, span.stop - start)) for start in range(span.start, span.stop, size))

    def newly_read(self) -> float | None:
        """The share of the file that was read since the last call."""
        if not self._size:
            return None
        before, self._share_read = self._share_read, self._file.tell() / self._size
        return self._share_read - before

    def keep_open(self, file: Any) -> Any:
        """Close another file with this one."""
        return self._stack.enter_context(file)

    def random_access(self) -> Path | RemoteFile:
        """For formats of which only parts are read."""
        if self.is_seekable and isinstance(self._file, RemoteFile):
            self._file.seek(0)
            return self._file
        return self.on_disk()

    def on_disk(self) -> Path:
        """For formats that are read from the end. A pipe, a URL or compressed content is copied first."""
        if self.is_seekable and not isinstance(self._file, RemoteFile):
            return Path(self.name).absolute()
        if self._copy is None:
            self._copy = Path(self._stack.enter_context(TemporaryDirectory()), "input")
            with self._copy.open("wb") as file:
                file.writelines(
                    self.reads_of(Span(0, self._size), 1 << 20) if self.is_seekable else self.reads(1 << 20)
                )
        return self._copy
