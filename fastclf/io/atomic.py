"""Write a file atomically, so that a reader never finds a partly written file under its name."""

import os
import re
import shutil
import threading
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from fastclf.io.paths import as_path
from fastclf.io.remote import is_url, uploading

_STANDARD_DESCRIPTORS = {"/dev/stdout": 1, "/dev/stderr": 2}

SYNC_SECONDS = 0.1
"""The interval at which a file is flushed to the disk while it is being written."""


@contextmanager
def _syncing(stream: BinaryIO) -> Iterator[None]:
    """Make sure that a file is on the disk when the `with` block ends.

    A background thread calls fsync while the file is being written, so that the last call has little left to do.
    """
    has_ended = threading.Event()

    def sync_until_the_end() -> None:
        while not has_ended.wait(SYNC_SECONDS):
            os.fsync(stream.fileno())

    with ThreadPoolExecutor(1) as pool:
        syncs = pool.submit(sync_until_the_end)
        try:
            yield
        finally:
            has_ended.set()
    syncs.result()  # the system reports a failed write to only one call of fsync
    stream.flush()
    os.fsync(stream.fileno())


def _descriptor_named_by(path: str | os.PathLike[str]) -> int | None:
    """Return the file descriptor that a name such as /dev/stdout or /dev/fd/3 stands for."""
    name = os.path.normpath(path)
    numbered = re.fullmatch(r"/(?:dev|proc/self)/fd/([0-9]{1,9})", name)
    return int(numbered[1]) if numbered else _STANDARD_DESCRIPTORS.get(name)


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a stream that writes under a temporary name, and rename the file if the `with` block succeeds.

    An existing file stays intact until then. Devices, pipes and open descriptors are written directly.
    """
    path = as_path(path)
    if is_url(path):
        with uploading(path) as stream:
            yield stream
        return
    if (descriptor := _descriptor_named_by(path)) is not None:  # the shell has opened it, perhaps to append
        with os.fdopen(os.dup(descriptor), "wb") as stream:
            yield stream
        return
    if Path(path).exists() and not Path(path).is_file():  # a device or a pipe cannot be replaced
        with Path(path).open("wb") as stream:
            yield stream
        return
    final = Path(path).resolve()
    partial = final.with_name(f".{final.name[:100]}.{uuid.uuid4().hex[:8]}.partial")
    try:
        with partial.open("xb") as stream, _syncing(stream):
            if final.exists():
                shutil.copymode(final, partial)
            yield stream
        partial.replace(final)
    except OSError as error:
        if error.filename == str(partial):
            error.filename = path
        raise
    finally:
        partial.unlink(missing_ok=True)
