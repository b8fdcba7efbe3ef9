"""The most that fastclf takes of each thing. Past these, input is far more likely a mistake than a need."""

from contextlib import suppress
from pathlib import Path

from fastclf.errors import DataError

MAX_CLASSES = 5_000
"""A confusion matrix then takes 200 MB."""

MAX_LEVELS = 2_000_000
"""Of one column, be they categories or words. Their names then take some 300 MB."""

MAX_DOCUMENT_LENGTH = 1 << 26
"""Characters. Splitting one takes some twenty bytes for each."""

MAX_SENTENCE_LENGTH = 100_000
"""Tokens. With 17 tags, such a sentence takes up to 500 MB."""

MAX_TAGS = 1_000
"""A token costs their square."""

MAX_PIXELS = 150_000_000
"""Of a picture, which then takes some 2 GB to scan."""

MAX_COLUMNS = 100_000
"""Of a file. A sparse matrix may have any number."""


def refuse_many_classes(count: int, argument: str) -> None:
    if count > MAX_CLASSES:
        raise DataError(
            f"{argument} has {count:,} or more distinct labels; the limit is {MAX_CLASSES:,} classes. "
            "If it is an identifier or a measurement, choose another target; or merge the rare classes."
        )


def refuse_many_levels(count: int, column: str) -> None:
    if count > MAX_LEVELS:
        problem = f"has over {MAX_LEVELS:,} levels, which is the limit. If it is an identifier, drop it."
        raise DataError(f"{problem} Otherwise merge its rare levels.", column)


def refuse_many_words(count: int, column: str) -> None:
    if count > MAX_LEVELS:
        problem = f"has over {MAX_LEVELS:,} distinct words, which is the limit."
        raise DataError(f"{problem} Learn from fewer rows, or count them with BagOfWords(min_df=2).", column)


def refuse_many_columns(count: int, file: str) -> None:
    if count > MAX_COLUMNS:
        problem = f"there are {count:,} columns; the limit is {MAX_COLUMNS:,}. Check that its lines are rows."
        raise DataError(f"{problem} So wide a table can go to the library as a sparse matrix.", place=file)


def memory_bytes() -> float:
    """The machine's memory, or its container's."""
    import psutil

    limits = [psutil.virtual_memory().total]
    with suppress(OSError, ValueError):
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return min(limits)
