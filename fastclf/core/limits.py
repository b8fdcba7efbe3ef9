"""Limits on the size of the input. Input that exceeds them is far more likely a mistake than a real need."""

from contextlib import suppress
from pathlib import Path

from fastclf.errors import DataError

MAX_CLASSES = 5_000
"""The maximum number of classes. At this limit, a confusion matrix takes 200 MB."""

MAX_LEVELS = 2_000_000
"""The maximum number of distinct categories or words in one column. At this limit, their names take about 300 MB."""

MAX_COUNTED_TERMS = 8_000_000
"""The maximum number of distinct terms in a streamed text column, before the rare ones are dropped."""

MAX_DOCUMENT_LENGTH = 1 << 26
"""The maximum number of characters in a document. Tokenising takes about 20 bytes for each character."""

MAX_SENTENCE_LENGTH = 100_000
"""The maximum number of tokens in a sentence. With 17 tags, a sentence of this length takes up to 500 MB."""

MAX_TAGS = 1_000
"""The maximum number of distinct tags. The cost of tagging a token grows with the square of this number."""

MAX_PIXELS = 150_000_000
"""The maximum number of pixels in an image. An image of this size takes about 2 GB to scan."""

MAX_COLUMNS = 100_000
"""The maximum number of columns in a file, and of numbers in a vector. A sparse matrix may have any number."""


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
        problem = f"has over {MAX_LEVELS:,} distinct words or n-grams, which is the limit."
        advice = "Train on fewer rows, or pass --set text_encoder__min_df=3 (BagOfWords(min_df=3) in Python)."
        raise DataError(f"{problem} {advice}", column)


def refuse_many_counted_terms(count: int, column: str) -> None:
    if count > MAX_COUNTED_TERMS:
        problem = f"has over {MAX_COUNTED_TERMS:,} distinct terms, which is the most that a streamed fit counts."
        raise DataError(f"{problem} Use shorter n-grams, or a --sample.", column)


def refuse_many_columns(count: int, file: str) -> None:
    if count > MAX_COLUMNS:
        problem = f"there are {count:,} columns; the limit is {MAX_COLUMNS:,}. Check that each line is one row."
        raise DataError(f"{problem} In Python, a wider table can be passed as a sparse matrix.", place=file)


def memory_bytes() -> float:
    """Return the machine's total memory, or its container's limit if that is lower."""
    import psutil

    limits = [psutil.virtual_memory().total]
    with suppress(OSError, ValueError):
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return min(limits)
