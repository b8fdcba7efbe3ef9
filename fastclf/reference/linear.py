"""Plain-Python versions of the linear models' kernels, one row at a time.

A row is a list of *terms*, the columns of the design matrix. A *score* is a linear predictor, of which softmax has one
per class. The coefficients are ``coefs[term][score]``.
"""

import math
from collections.abc import Sequence

Vector = Sequence[float]
Matrix = Sequence[Vector]


def terms(
    numbers: Vector, centres: Vector, factors: Vector, means: Vector, indicator_columns: Sequence[int]
) -> list[float]:
    """Return a row's dense terms: its scaled, mean-imputed numbers, the constant, and missing-value indicators."""
    filled = [mean if math.isnan(x) else x for x, mean in zip(numbers, means, strict=True)]
    scaled = [(x - centre) * factor for x, centre, factor in zip(filled, centres, factors, strict=True)]
    return [*scaled, 1.0, *(float(math.isnan(numbers[j])) for j in indicator_columns)]


def one_hot(code: int, n_codes: int) -> list[float]:
    return [float(code == k) for k in range(n_codes)]


def scores(row: Vector, coefs: Matrix, offsets: Vector) -> list[float]:
    return [offset + math.fsum(x * w[k] for x, w in zip(row, coefs, strict=True)) for k, offset in enumerate(offsets)]


def log_softmax(scores: Vector, temperature: float = 1.0) -> list[float]:
    differences = [(score - max(scores)) / temperature for score in scores]
    return [difference - math.log1p(math.fsum([-1.0, *map(math.exp, differences)])) for difference in differences]


def loss(family: str, scores: Vector, y: float) -> tuple[float, list[float]]:
    """Return one row's loss, and its derivative with respect to each score."""
    score = scores[0]
    if family == "gaussian":
        return (score - y) ** 2 / 2, [score - y]
    if family == "poisson":
        return math.exp(score) - y * score, [math.exp(score) - y]
    if family == "gamma":
        return y / math.exp(score) + score, [1 - y / math.exp(score)]
    if family == "softmax":
        logs = log_softmax(scores)
        return -logs[int(y)], [math.exp(log) - (k == y) for k, log in enumerate(logs)]
    no, yes = log_softmax([0, score])
    return -y * yes - (1 - y) * no, [math.exp(yes) - y]


def second_derivatives(family: str, scores: Vector, y: float) -> list[list[float]]:
    """Return the second derivatives of one row's loss with respect to each pair of scores."""
    if family in ("gaussian", "poisson", "gamma"):
        return [[{"gaussian": 1, "poisson": math.exp(scores[0]), "gamma": y / math.exp(scores[0])}[family]]]
    p = [math.exp(log) for log in log_softmax(scores if family == "softmax" else [*scores, 0])][: len(scores)]
    return [[p[a] * ((a == b) - p[b]) for b in range(len(p))] for a in range(len(p))]


def loss_and_gradient(
    family: str, rows: Matrix, targets: Vector, weights: Vector, offsets: Matrix, coefs: Matrix
) -> tuple[float, list[list[float]]]:
    """Return the total loss, Σ weight · loss, and its gradient, Σ weight · derivative · term."""
    total = 0.0
    gradient = [[0.0] * len(term_coefs) for term_coefs in coefs]
    for row, y, weight, offset in zip(rows, targets, weights, offsets, strict=True):
        value, derivatives = loss(family, scores(row, coefs, offset), y)
        total += weight * value
        for j, x in enumerate(row):
            for k, derivative in enumerate(derivatives):
                gradient[j][k] += weight * derivative * x
    return total, gradient


def hessian(
    family: str, rows: Matrix, targets: Vector, weights: Vector, offsets: Matrix, coefs: Matrix
) -> list[list[float]]:
    """Return Σ weight · second derivative · term · term, with the coefficients in one list, term by term."""
    indices = [(j, k) for j, term_coefs in enumerate(coefs) for k in range(len(term_coefs))]
    matrix = [[0.0] * len(indices) for _ in indices]
    for row, y, weight, offset in zip(rows, targets, weights, offsets, strict=True):
        second = second_derivatives(family, scores(row, coefs, offset), y)
        for (i, a), hessian_row in zip(indices, matrix, strict=True):
            for column, (j, b) in enumerate(indices if row[i] else ()):
                hessian_row[column] += weight * second[a][b] * row[i] * row[j]
    return matrix


def lasso_sweep(hessian: Matrix, linear: Vector, lasso: Vector, coefs: Vector) -> list[float]:
    """Minimise w'Hw / 2 + linear'w + Σ lasso |w| over each coefficient in turn."""
    coefs = list(coefs)
    for j, hessian_row in enumerate(hessian):
        target = -linear[j] - math.fsum(
            h * w for i, (h, w) in enumerate(zip(hessian_row, coefs, strict=True)) if i != j
        )
        coefs[j] = math.copysign(max(abs(target) - lasso[j], 0), target) / hessian_row[j]
    return coefs


def cluster_sums(rows: Matrix, residuals: Matrix, clusters: Sequence[int], cluster: int) -> list[list[float]]:
    """Return Σ residual · term over one cluster's rows, for each score and term. `residuals` has a row per score."""
    members = [i for i, each in enumerate(clusters) if each == cluster]
    return [[math.fsum(own[i] * rows[i][j] for i in members) for j in range(len(rows[0]))] for own in residuals]


def contribution(row: Vector, averages: Vector, slopes: Vector, own_terms: Sequence[int]) -> float:
    """Return what one column's terms add to a score, compared with the average row."""
    return math.fsum(slopes[j] * (row[j] - averages[j]) for j in own_terms)
