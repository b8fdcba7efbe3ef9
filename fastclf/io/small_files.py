"""Read many small files as one chunk, since a chunk costs some milliseconds however few rows it has.

Each file must still be read as it would be alone. So wherever joined files hold anything that needs a decision or a
message, the attempt ends with a `DataError`, and they are read one by one.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import TypeVar

from fastclf.errors import DataError
from fastclf.io.chunks import NO_HINTS, Block, Chunk, ColumnTypeHints
from fastclf.kernels.threads import stream_map

Result = TypeVar("Result")

MAX_JOINED_FILES = 128
"""The limit on files in one block. One irregular file makes all that were joined with it slow to read."""


def joined(blocks: Iterable[Block]) -> Iterator[Block]:
    """Join each run of small files that have the same layout, up to the size of a chunk."""
    run: list[Block] = []
    size = 0.0
    try:
        for block in blocks:
            file = block.small_file
            if run and not (file and _can_join(run, file.layout, size + file.size)):
                yield _as_one(run)
                run = []
                size = 0.0
            if file is None:
                yield block
            else:
                run.append(block)
                size += file.size
    except (DataError, OSError):
        if run:  # an error in an earlier file is reported first
            yield _as_one(run)
        raise
    if run:
        yield _as_one(run)


def _can_join(run: list[Block], layout: object, size: float) -> bool:
    first = run[0].small_file
    return first is not None and first.layout == layout and size <= 1 and len(run) < MAX_JOINED_FILES


def _as_one(run: list[Block]) -> Block:
    if len(run) == 1:
        return run[0]
    files = [block.small_file for block in run if block.small_file]

    def split(hints: ColumnTypeHints = NO_HINTS) -> Chunk:
        return files[0].split_joined(files, hints)

    return Block(split, sum(block.fraction or 0 for block in run), parts=run)


def apply_with_fallback(function: Callable[[Block], Result], block: Block) -> list[tuple[Block, Result]]:
    """Apply a function to a block, and return a list of each block that was used with its result.

    If the block joins small files and the function raises a `DataError`, it is applied to each file instead.
    """
    if block.parts:
        with suppress(DataError):
            return [(block, function(block))]
    return [(part, function(part)) for part in block.parts or [block]]


def stream_blocks(function: Callable[[Block], Result], blocks: Iterable[Block]) -> Iterator[Result]:
    """Apply a function to each block, on other threads, and yield the results in order."""
    return (result for _, result in chain.from_iterable(stream_map(partial(apply_with_fallback, function), blocks)))
