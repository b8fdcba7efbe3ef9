"""Plain-Python reference versions of the ranking metrics and their kernels."""

from collections.abc import Sequence
from statistics import fmean, variance


def roc_auc(is_positive: Sequence[bool], scores: Sequence[float]) -> float:
    """Return the fraction of (positive, negative) pairs in which the positive scores higher. A tie counts as half."""
    positives, negatives = sorted_by_class(is_positive, scores)
    wins = sum((p > n) + (p == n) / 2 for p in positives for n in negatives)
    return wins / (len(positives) * len(negatives))


def auc_variance(is_positive: Sequence[bool], scores: Sequence[float]) -> float:
    """Return DeLong's estimate of the variance of the AUC.

    Each row has a fraction of its pairs in which the positive scores higher. Each class contributes the variance of its
    rows' fractions, divided by its number of rows.
    """
    positives, negatives = sorted_by_class(is_positive, scores)
    wins = [[(p > n) + (p == n) / 2 for n in negatives] for p in positives]
    by_positive, by_negative = list(map(fmean, wins)), list(map(fmean, zip(*wins, strict=True)))
    return variance(by_positive) / len(positives) + variance(by_negative) / len(negatives)


def sorted_by_class(is_positive: Sequence[bool], scores: Sequence[float]) -> tuple[list[float], list[float]]:
    """Return the scores of the positive rows and those of the negative rows, each in ascending order."""
    rows = list(zip(scores, is_positive, strict=True))
    return sorted(s for s, positive in rows if positive), sorted(s for s, positive in rows if not positive)


def ranks_among(keys: Sequence[float], others: Sequence[float]) -> tuple[list[int], list[int]]:
    """Return, for each key, how many of `others` are below it, and how many are at or below it."""
    return [sum(x < key for x in others) for key in keys], [sum(x <= key for x in others) for key in keys]
