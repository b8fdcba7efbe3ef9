"""A list that spills to disk when it grows large."""

import os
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
"""The number of bytes that one spool keeps in memory before it spills to disk."""


class Spool(Generic[Item]):
    """An append-only list that can be read many times, and that spills to disk when it grows large.

    Once the items exceed MEMORY_BYTES, all of them move to an anonymous file in TMPDIR. Keeping the first ones in
    memory would save little on a large table, and they would stop the heap around them from being released.
    """

    def __init__(self, memory_fraction: float = 1) -> None:
        """Create an empty spool that keeps up to `memory_fraction` times MEMORY_BYTES in memory."""
        self.n_bytes = 0
        self._max_bytes_in_memory = memory_fraction * MEMORY_BYTES
        self._in_memory = deque[Item]()
        self._offsets: list[int] = []
        self._lock = threading.Lock()

    @cached_property
    def _file(self) -> IO[bytes]:
        file = TemporaryFile()  # noqa: SIM115  # it lives as long as the spool
        weakref.finalize(self, file.close)
        return file

    def append(self, item: Item, n_bytes: int) -> None:
        self.n_bytes += n_bytes
        self._in_memory.append(item)
        while self.n_bytes > self._max_bytes_in_memory and self._in_memory:
            self._offsets.append(self._file.seek(0, os.SEEK_END))
            pickle.dump(self._in_memory.popleft(), self._file, protocol=5)

    def __len__(self) -> int:
        return len(self._in_memory) + len(self._offsets)

    def __getitem__(self, index: int) -> Item:
        if self._in_memory:
            return self._in_memory[index]
        with self._lock:
            self._file.seek(self._offsets[index])
            return pickle.load(self._file)

    def __iter__(self) -> Iterator[Item]:
        return map(self.__getitem__, range(len(self)))
