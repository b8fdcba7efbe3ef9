"""Statistics by class, and log-densities. NaN is a missing value."""

import math
from collections.abc import Sequence

Vector = Sequence[float]
Matrix = Sequence[Vector]


def mean_and_scatter(rows: Matrix, weights: Vector) -> tuple[list[float], list[list[float]]]:
    """Return the weighted mean, and the scatter matrix Σ weight (x - mean)(x - mean)'."""
    pairs = list(zip(rows, weights, strict=True))
    columns = range(len(rows[0]))
    mean = [math.fsum(weight * row[j] for row, weight in pairs) / math.fsum(weights) for j in columns]
    return mean, [
        [math.fsum(w * (x[a] - mean[a]) * (x[b] - mean[b]) for x, w in pairs) for b in columns] for a in columns
    ]


def gaussian(x: Vector, mean: Vector, covariance: Matrix) -> float:
    """Return log N(x | mean, covariance) by the chain rule: the first coordinate, then the others given the first."""
    if not x:
        return 0.0
    variance = covariance[0][0]
    difference = x[0] - mean[0]
    others = range(1, len(x))
    conditional_mean = [mean[a] + covariance[a][0] / variance * difference for a in others]
    conditional_covariance = [
        [covariance[a][b] - covariance[a][0] * covariance[0][b] / variance for b in others] for a in others
    ]
    return -(math.log(2 * math.pi * variance) + difference * difference / variance) / 2 + gaussian(
        x[1:], conditional_mean, conditional_covariance
    )


def _times_log(x: float, p: float) -> float:
    """Return x log p, where 0 log 0 is 0."""
    return 0.0 if x == 0 else x * math.log(p) if p else -math.inf


def naive_bayes(
    row: Vector,
    families: Sequence[str],
    rows: Matrix,
    weights: Vector,
    all_classes: tuple[Matrix, Vector],
    alpha: float,
) -> float:
    """Return log p(row | class), from the class's own rows and weights, and from those of `all_classes`."""

    def column(j: int, rows: Matrix, weights: Vector) -> tuple[float, float, float]:
        """Return Σ weight, Σ weight · x, and the variance, over column j's non-missing values."""
        present = [([x[j]], weight) for x, weight in zip(rows, weights, strict=True) if not math.isnan(x[j])]
        [mean], [[scatter]] = mean_and_scatter([x for x, _ in present], [weight for _, weight in present])
        count = math.fsum(weight for _, weight in present)
        return count, mean * count, scatter / count

    words = [j for j, family in enumerate(families) if family == "multinomial"]
    n_words = math.fsum(column(j, rows, weights)[1] + alpha for j in words)
    log = math.lgamma(1 + math.fsum(row[j] for j in words if not math.isnan(row[j])))
    for j, (x, family) in enumerate(zip(row, families, strict=True)):
        if math.isnan(x):
            continue
        count, total, variance = column(j, rows, weights)
        all_count, all_total, all_variance = column(j, *all_classes)
        if family == "gaussian":
            log += gaussian([x], [total / count], [[variance + 1e-9 * all_variance]])
        elif family == "poisson":
            rate = (total + alpha * all_total / all_count) / (count + alpha)
            log += _times_log(x, rate) - rate - math.lgamma(x + 1)
        elif family == "multinomial":
            log += _times_log(x, (total + alpha) / n_words) - math.lgamma(x + 1)
        else:
            n_levels = 2 if family == "bernoulli" else len({other[j] for other in all_classes[0]})
            matching_weight = math.fsum(weight for other, weight in zip(rows, weights, strict=True) if other[j] == x)
            log += _times_log(1, (matching_weight + alpha) / (count + alpha * n_levels))
    return log
