"""A list that moves to disk when it grows large."""

import pickle
import threading
import weakref
from collections import deque
from collections.abc import Iterator
from functools import cached_property
from tempfile import TemporaryFile
from typing import IO, Generic, TypeVar

Item = TypeVar("Item")

MEMORY_BYTES = 1 << 27
"""What one spool keeps in memory."""


class Spool(Generic[Item]):
    """Items that can be read again and again. Once they exceed MEMORY_BYTES, all go to a nameless file in TMPDIR.

    To keep the first ones in memory would spare a large table little, and they would pin the heap around them.
    """

    def __init__(self, memory_fraction: float = 1) -> None:
        """It holds up to this fraction of the usual bytes in memory."""
        self.n_bytes = 0
        self._max_held_bytes = memory_fraction * MEMORY_BYTES
        self._held = deque[Item]()
        self._offsets: list[int] = []
        self._lock = threading.Lock()

    @cached_property
    def _file(self) -> IO[bytes]:
        file = TemporaryFile()  # noqa: SIM115  # it lives as long as the spool
        weakref.finalize(self, file.close)
        return file

    def append(self, item: Item, n_bytes: int) -> None:
        self.n_bytes += n_bytes
        self._held.append(item)
        while self.n_bytes > self._max_held_bytes and self._held:
            self._offsets.append(self._file.seek(0, 2))
            pickle.dump(self._held.popleft(), self._file, protocol=5)

    def __len__(self) -> int:
        return len(self._held) + len(self._offsets)

    def __getitem__(self, index: int) -> Item:
        if self._held:
            return self._held[index]
        with self._lock:
            self._file.seek(self._offsets[index])
            return pickle.load(self._file)

    def __iter__(self) -> Iterator[Item]:
        return map(self.__getitem__, range(len(self)))
