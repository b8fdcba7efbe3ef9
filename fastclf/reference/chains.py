"""A linear-chain conditional random field, computed by enumerating every labelling of one sentence."""

import math
from collections.abc import Sequence
from itertools import pairwise, product

Matrix = Sequence[Sequence[float]]


def labelling_scores(scores: Matrix, transitions: Matrix) -> dict[tuple[int, ...], float]:
    """Return each labelling's score: the sum of ``scores[token][tag]`` and ``transitions[tag][next tag]`` along it."""
    return {
        tags: sum(scores[t][tag] for t, tag in enumerate(tags)) + sum(transitions[a][b] for a, b in pairwise(tags))
        for tags in product(range(len(transitions)), repeat=len(scores))
    }


def log_sum(scores: Matrix, transitions: Matrix) -> float:
    """Return the log partition function: log Σ exp(score), over all labellings."""
    totals = labelling_scores(scores, transitions).values()
    top = max(totals)
    return top + math.log(sum(math.exp(total - top) for total in totals))


def expectations(scores: Matrix, transitions: Matrix) -> tuple[Matrix, Matrix]:
    """Return the marginal probability of each tag at each token, and the expected count of each transition."""
    marginals, counts = ([[0.0] * len(transitions) for _ in rows] for rows in (scores, transitions))
    normaliser = log_sum(scores, transitions)
    for tags, total in labelling_scores(scores, transitions).items():
        for t, tag in enumerate(tags):
            marginals[t][tag] += math.exp(total - normaliser)
        for a, b in pairwise(tags):
            counts[a][b] += math.exp(total - normaliser)
    return marginals, counts


def best_labelling(scores: Matrix, transitions: Matrix) -> tuple[int, ...]:
    """Return the labelling with the highest score. Ties go to the lowest tag, from the last token back."""
    totals = labelling_scores(scores, transitions)
    return min(totals, key=lambda tags: (-totals[tags], tags[::-1]))


def sparse_product(rows: Sequence[dict[int, float]], dense: Matrix) -> Matrix:
    """Return the product of a sparse matrix, whose rows are dicts from column to value, and a dense one."""
    return [[sum(value * dense[j][k] for j, value in row.items()) for k in range(len(dense[0]))] for row in rows]
