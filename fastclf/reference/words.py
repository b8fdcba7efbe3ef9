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


def words(text: str) -> list[str]:
    """Return the words of a text, normalised (NFKC) and case-folded."""
    folded = (unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", run).casefold()) for run in split(text))
    return [word for run in folded for word in split(run)]


def term_counts(text: str, lengths: Collection[int] = (1,), stop_words: Collection[str] = ()) -> Counter[str]:
    """Count the n-grams of these lengths, after removing the stop words."""
    kept = [word for word in words(text) if word not in stop_words]
    return Counter(" ".join(kept[i : i + n]) for n in lengths for i in range(len(kept) - n + 1))
