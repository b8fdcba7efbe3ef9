"""The words of a document, and their counts."""

import unicodedata
from collections import Counter
from collections.abc import Collection


def split(text: str) -> list[str]:
    """Return the unbroken sequences of letters, digits, and the combining marks that follow those."""
    runs = [""]
    for character in text:
        category = unicodedata.category(character)[0]
        if category in "LN" or (category == "M" and runs[-1]):
            runs[-1] += character
        else:
            runs.append("")
    return [run for run in runs if run]


INVISIBLE_RANGES = [
    (0xAD, 0xAD), (0x34F, 0x34F), (0x61C, 0x61C), (0x180B, 0x180F), (0x200C, 0x200F), (0x202A, 0x202E),
    (0x2060, 0x206F), (0xFE00, 0xFE0F), (0xFEFF, 0xFEFF), (0xE0100, 0xE01EF),
]  # fmt: skip


def cleaned(text: str) -> str:
    """Return a text without invisible characters, and with a plain i for each i or I that has a dot of its own."""
    visible = "".join(each for each in text if not any(low <= ord(each) <= high for low, high in INVISIBLE_RANGES))
    return visible.replace("İ", "i").replace("i\u0307", "i").replace("I\u0307", "i")


def fold(text: str) -> str:
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())


def character_ngram_counts(text: str, lengths: Collection[int]) -> Counter[str]:
    """Count the n-grams of each run between spaces, with a space at each end. A run that is too short counts once."""
    counts = Counter[str]()
    for run in fold(cleaned(text)).replace("\u200b", " ").split():
        padded = f" {run} "
        for n in {min(n, len(padded)) for n in lengths}:
            counts.update(padded[i : i + n] for i in range(len(padded) - n + 1))
    return counts


def words(text: str) -> list[str]:
    """Return the words of a text, normalised (NFKC) and case-folded."""
    folded = map(fold, split(cleaned(text)))
    return [word for run in folded for word in split(run)]


def term_counts(text: str, lengths: Collection[int] = (1,), stop_words: Collection[str] = ()) -> Counter[str]:
    """Count the n-grams of these lengths, after removing the stop words."""
    kept = [word for word in words(text) if word not in stop_words]
    return Counter(" ".join(kept[i : i + n]) for n in lengths for i in range(len(kept) - n + 1))
