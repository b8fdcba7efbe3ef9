"""The on-disk cache of compiled kernels.

Numba's own cache raises at import when no folder is writable, never reads a folder that it cannot write, runs a
damaged file, and keeps stale code when a callee in another file changes. This one has a file for each compiled
signature, named by a digest of all that the machine code depends on, and treats any failure as a miss.
"""

import errno
import hashlib
import os
import uuid
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

CHECKSUM_BYTES = hashlib.sha256().digest_size


def _candidate_folders() -> Iterator[Path]:
    """Yield the folders that may hold kernels, in order of preference."""
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        yield Path(chosen, "fastclf")
    yield Path(__file__).with_name("__pycache__")

    from platformdirs import user_cache_path

    yield user_cache_path("fastclf", appauthor=False)


def _is_writable(folder: Path) -> bool:
    probe = folder / f"{uuid.uuid4().hex}.probe"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        probe.touch()
        probe.unlink()
    except OSError:
        return False
    return True


def cache_folder() -> Path:
    """Return the folder to which kernels are written. Raises `OSError` if there is none that can be written."""
    for folder in _candidate_folders():
        if _is_writable(folder):
            return folder
    raise OSError(errno.EACCES, "No folder for the kernels can be written. Set NUMBA_CACHE_DIR to a writable one")


def _checksum(file_name: str, content: bytes) -> bytes:
    """Return a checksum of an entry's content and name, so that an intact file under another name is also a miss."""
    return hashlib.sha256(file_name.encode() + content).digest()


def read_entry(file_name: str) -> bytes | None:
    """Return what `write_entry` stored under this name, or None if it is absent or damaged.

    Read-only folders are searched too. The search ends at the first writable folder, so that this one
    gets every kernel that the folders before it lack, so that `fastclf warmup` leaves it complete.
    """
    for folder in _candidate_folders():
        with suppress(OSError):
            stored = (folder / file_name).read_bytes()
            content = stored[CHECKSUM_BYTES:]
            if stored[:CHECKSUM_BYTES] == _checksum(file_name, content):
                return content
        if _is_writable(folder):
            break
    return None


def write_entry(file_name: str, content: bytes) -> None:
    """Store the content if some folder can take it. Other processes see either the whole file or none."""
    with suppress(OSError):
        folder = cache_folder()
        partial = folder / f"{uuid.uuid4().hex}.partial"
        try:
            partial.write_bytes(_checksum(file_name, content) + content)
            partial.replace(folder / file_name)
        finally:
            partial.unlink(missing_ok=True)
