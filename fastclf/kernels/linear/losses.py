"""The loss of each GLM family, computed for one SIMD tile of rows at a time.

η is a row's *score*, or linear predictor. ``respond(scores, i, y, weight)`` returns the losses of the rows from i on,
given ``scores[score, row]``. It overwrites those scores with the weighted derivatives of the loss: the residuals.
"""

from typing import Any, NamedTuple

from fastclf.core.arrays import Floats
from fastclf.kernels.compiler import record
from fastclf.kernels.simd import exp, full_row, load_row, log1p, magnitude, maximum, pointer_to, store, where
from fastclf.kernels.strips import highest


@record
class SquaredLoss(NamedTuple):
    """(η - y)² / 2"""

    n_scores: int = 1

    def respond(self, scores: Floats, i: int, y: Any, weight: Any) -> Any:
        residual = load_row(pointer_to(scores[0], i)) - y
        store(pointer_to(scores[0], i), weight * residual)
        return 0.5 * residual * residual


@record
class LogisticLoss(NamedTuple):
    """log(1 + e^η) - y η, arranged so that a confident, correct row keeps its small loss and residual."""

    n_scores: int = 1

    def respond(self, scores: Floats, i: int, y: Any, weight: Any) -> Any:
        log_odds = load_row(pointer_to(scores[0], i))
        odds = exp(0.0 - magnitude(log_odds))
        smaller_probability = odds / (1.0 + odds)
        store(
            pointer_to(scores[0], i),
            weight * where(log_odds > 0.0, (1.0 - y) - smaller_probability, smaller_probability - y),
        )
        return log1p(odds) + (maximum(log_odds, 0.0) - y * log_odds)


@record
class SoftmaxLoss(NamedTuple):
    """log Σ e^η - η_y"""

    n_scores: int

    def respond(self, scores: Floats, i: int, y: Any, weight: Any) -> Any:
        top = highest(scores, self.n_scores, i)
        others = full_row(0.0)  # Σ e^(η - top) over the classes other than y
        own = full_row(0.0)  # η_y - top
        for k in range(self.n_scores):
            shifted = load_row(pointer_to(scores[k], i)) - top
            power = exp(shifted)
            others = others + where(y == k, 0.0, power)
            own = where(y == k, shifted, own)
            store(pointer_to(scores[k], i), power)
        own_power = exp(own)
        factor = weight / (others + own_power)
        for k in range(self.n_scores):  # p - 1 would lose a small residual; minus the others' sum keeps it
            store(pointer_to(scores[k], i), where(y == k, 0.0 - others, load_row(pointer_to(scores[k], i))) * factor)
        return log1p(maximum(others + (own_power - 1.0), 0.0)) - own


@record
class PoissonLoss(NamedTuple):
    """e^η - y η"""

    n_scores: int = 1

    def respond(self, scores: Floats, i: int, y: Any, weight: Any) -> Any:
        log_mean = load_row(pointer_to(scores[0], i))
        mean = exp(log_mean)
        store(pointer_to(scores[0], i), weight * (mean - y))
        return mean - y * log_mean


@record
class GammaLoss(NamedTuple):
    """y / e^η + η"""

    n_scores: int = 1

    def respond(self, scores: Floats, i: int, y: Any, weight: Any) -> Any:
        log_mean = load_row(pointer_to(scores[0], i))
        ratio = y * exp(0.0 - log_mean)
        store(pointer_to(scores[0], i), weight * (1.0 - ratio))
        return ratio + log_mean


Loss = SquaredLoss | LogisticLoss | SoftmaxLoss | PoissonLoss | GammaLoss
