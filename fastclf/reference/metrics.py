"""Scores of predictions."""

from collections.abc import Sequence


def roc_auc(is_positive: Sequence[bool], scores: Sequence[float]) -> float:
    """The share of (positive, negative) pairs in which the positive scores higher, a tie counting half."""
    positives = [score for score, positive in zip(scores, is_positive, strict=True) if positive]
    negatives = [score for score, positive in zip(scores, is_positive, strict=True) if not positive]
    wins = sum((p > n) + (p == n) / 2 for p in positives for n in negatives)
    return wins / (len(positives) * len(negatives))
