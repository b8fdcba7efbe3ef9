"""The distance metrics. Each is one class, which knows the columns that it takes, its formula, and how to scan for it.

A scan reads a quantised (rounded) copy of the training rows. See `fastclf.kernels.knn`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np

from fastclf.core.arrays import Booleans, Floats
from fastclf.data.table import MISSING, Table
from fastclf.kernels.columns import Moments
from fastclf.kernels.knn import distance, scorers
from fastclf.kernels.knn.distance import Columns, Formula
from fastclf.kernels.knn.scorers import Margin, Scorer
from fastclf.kernels.threads import blocks
from fastclf.models.knn.coordinates import Coordinates
from fastclf.models.knn.quantisers import CodeQuantiser, FloatQuantiser, ManhattanQuantiser, Quantiser

NO_CODE = -1

MIN_SCANNED_POWER = 0.1
"""Under a lower Minkowski power, rounding errors have no useful bound, and every row gets an exact distance."""


@dataclass(frozen=True, eq=False)
class Metric:
    """A distance, with what it learned from the training rows."""

    name: ClassVar[str]
    takes_categories: ClassVar[bool] = False
    """Otherwise, booleans are read as numbers and other categories are refused."""
    takes_numbers: ClassVar[bool] = True
    """Otherwise, numbers are read as categories."""
    takes_sparse: ClassVar[bool] = False
    standardises_by_default: ClassVar[bool] = False
    is_euclidean: ClassVar[bool] = False
    """Whether it orders rows as the Euclidean distance between their coordinates does, so dot products can find it."""
    has_tree: ClassVar[bool] = True
    """Whether a k-d tree can search a table of numbers."""

    weights: Floats
    """The weight of each numeric column."""
    scales: Floats
    """What each numeric column's differences are divided by."""
    means: Floats
    """Each numeric column's mean, which is imputed for its missing values."""
    code_weights: Floats
    """The weight of each categorical column."""
    p: float = 2.0

    @classmethod
    def column_scales(cls, moments: Moments, standardise: bool) -> Floats:
        return moments.std if standardise else np.ones(len(moments.mean))

    @cached_property
    def formula(self) -> Formula:
        """The exact distance, as the kernels take it."""
        raise NotImplementedError

    def coordinates(self, table: Table) -> Coordinates:
        """Return the map from rows to points that quantisers round."""
        return Coordinates.of(self.means, self.weights / self.scales).centred(table)

    def float_scorer(self, margin: Margin, weights: Floats) -> Scorer:
        """Return the scorer of rows that are rounded to floats. `weights` has every column's, in the same type."""
        raise NotImplementedError

    def float_quantiser(self, table: Table, dtype: type[np.floating[Any]]) -> FloatQuantiser:
        return FloatQuantiser(self.coordinates(table), self._all_weights.astype(dtype), self.float_scorer)

    def float_types(self, table: Table) -> list[type[np.floating[Any]]]:
        """Return the types to round to, from coarse to fine. float32 must hold the codes, and suit the weights."""
        weights = self._all_weights
        fits_float32 = weights.min() > 1e-9 and weights.max() < 1e9 and table.codes.max(initial=0) < 1 << 24
        return [np.float32, np.float64] if fits_float32 else [np.float64]

    def integer_quantiser(self, table: Table) -> Callable[[], Quantiser] | None:
        """Return a builder of a quantiser that is tried before the floats. Dot products are left to the index."""
        return None

    def counts_codes(self) -> bool:
        """Tell whether the distance is in proportion to the number of categories that differ, so nothing is rounded."""
        return False

    def points_nowhere(self, table: Table) -> Booleans | None:
        """Flag the rows that have no coordinates, and are at distance 1 from every row. Return None if none is."""
        return None

    @property
    def _all_weights(self) -> Floats:
        return np.concatenate([self.weights, self.code_weights])

    def _columns(self, weights: Floats | None = None, skipped_code: int = NO_CODE) -> Columns:
        arrays = self.weights if weights is None else weights, self.scales, self.means, self.code_weights
        return Columns(*(array.copy() for array in arrays), skipped_code)  # type: ignore[call-arg, arg-type]


class Euclidean(Metric):
    name = "euclidean"
    takes_sparse = True
    is_euclidean = True

    @property
    def factors(self) -> Floats:
        """What each number is multiplied by, so that no weights or scales remain."""
        return np.sqrt(self.weights) / self.scales

    @cached_property
    def formula(self) -> Formula:
        is_plain = (self.weights == 1).all() and (self.scales == 1).all()
        return (distance.PlainEuclidean if is_plain else distance.Euclidean)(self._columns())

    def coordinates(self, table: Table) -> Coordinates:
        return Coordinates.of(self.means, self.factors).centred(table)

    def float_scorer(self, margin: Margin, weights: Floats) -> Scorer:
        return scorers.EuclideanScorer(margin)


class Cosine(Euclidean):
    """Between rows of length 1, the cosine distance is half the squared Euclidean distance."""

    name = "cosine"

    @cached_property
    def _norm_weights(self) -> Floats:
        """The `factors`, with none above 1 so that no product overflows. A common factor changes no angle."""
        return self.factors / self.factors.max()

    @cached_property
    def formula(self) -> Formula:
        return distance.Cosine(self._columns(self._norm_weights))

    def coordinates(self, table: Table) -> Coordinates:
        # The formula rounds a cosine by under (columns + 8) eps, and so its chord by under the root of twice that.
        error = np.sqrt(4 * (len(self.means) + 8) * np.finfo(np.float64).eps)
        return Coordinates.of(self.means, np.ones(len(self.means)), self._norm_weights, error).centred(table)

    def points_nowhere(self, table: Table) -> Booleans | None:
        def are_zero(numbers: Floats) -> Booleans:
            n = numbers.shape[1]
            return (np.where(np.isnan(numbers), self.means[:n], numbers) * self._norm_weights[:n] == 0).all(axis=1)

        is_zero = are_zero(table.stored_numbers[:, :2])  # which rules out nearly every dense row
        suspects = np.flatnonzero(is_zero)
        for rows in blocks(len(suspects), 4096):
            is_zero[suspects[rows]] = are_zero(table.stored_numbers[suspects[rows]])
        return is_zero if is_zero.any() else None


class Manhattan(Metric):
    name = "manhattan"

    @cached_property
    def formula(self) -> Formula:
        return distance.Manhattan(self._columns())

    def float_scorer(self, margin: Margin, weights: Floats) -> Scorer:
        return scorers.ManhattanScorer(margin, weights, len(self.weights))

    def integer_quantiser(self, table: Table) -> Callable[[], Quantiser] | None:
        if self.counts_codes():
            return partial(CodeQuantiser, table)
        if not ManhattanQuantiser.fits(table):
            return None
        return lambda: ManhattanQuantiser(self.coordinates(table), self.code_weights, table)

    def counts_codes(self) -> bool:
        return not len(self.weights) and not np.ptp(self.code_weights)


class Mixed(Manhattan):
    name = "mixed"
    takes_categories = True
    standardises_by_default = True


class Hamming(Manhattan):
    name = "hamming"
    takes_categories = True
    takes_numbers = False


class Gower(Metric):
    name = "gower"
    takes_categories = True
    has_tree = False

    @classmethod
    def column_scales(cls, moments: Moments, standardise: bool) -> Floats:
        with np.errstate(over="ignore"):
            return np.maximum(moments.high - moments.low, 0)

    @cached_property
    def formula(self) -> Formula:
        return distance.Gower(self._columns(skipped_code=MISSING))

    def coordinates(self, table: Table) -> Coordinates:
        return Coordinates.of(np.full(len(self.means), np.nan), self.weights / self.scales).centred(table)

    def float_scorer(self, margin: Margin, weights: Floats) -> Scorer:
        return scorers.GowerScorer(margin, weights, len(self.weights))

    def float_quantiser(self, table: Table, dtype: type[np.floating[Any]]) -> FloatQuantiser:
        weights = self._all_weights.astype(dtype)
        # The sum is divided by the weight of the shared columns, and its error with it.
        return FloatQuantiser(self.coordinates(table), weights, self.float_scorer, MISSING, 1 / float(weights.min()))


class Chebyshev(Metric):
    name = "chebyshev"

    @cached_property
    def formula(self) -> Formula:
        return distance.Chebyshev(self._columns())

    def float_scorer(self, margin: Margin, weights: Floats) -> Scorer:
        return scorers.ChebyshevScorer(margin)


class Minkowski(Metric):
    """Below a power of 1 there is no triangle inequality to bound the effect of rounding a coordinate. So none is
    rounded: the coordinates are float64, not centred, and scaled by powers of two.
    """

    name = "minkowski"

    @cached_property
    def formula(self) -> Formula:
        return distance.Minkowski(self._columns(), float(self.p))

    @cached_property
    def _factors(self) -> Floats:
        with np.errstate(over="ignore", under="ignore"):
            return np.clip(self.weights ** (1 / self.p) / self.scales, 1e-300, 1e300)

    def coordinates(self, table: Table) -> Coordinates:
        return Coordinates.of(self.means, np.ldexp(1.0, np.frexp(self._factors)[1]))

    def float_types(self, table: Table) -> list[type[np.floating[Any]]]:
        return [np.float64]

    def float_scorer(self, margin: Margin, weights: Floats) -> Scorer:
        is_bounded = self.p >= MIN_SCANNED_POWER and 1e-300 < self._factors.min() <= self._factors.max() < 1e300
        tolerance = 64 * margin.tolerance / min(max(self.p, MIN_SCANNED_POWER), 1)
        margin = Margin(margin.slacks, tolerance, margin.max_reliable if is_bounded else 0.0)
        return scorers.MinkowskiScorer(margin, np.frexp(self._factors)[0], float(self.p))


class Precomputed(Metric):
    """Each row holds its distances to the training rows."""

    name = "precomputed"
    takes_sparse = True


METRICS: dict[str, type[Metric]] = {
    metric.name: metric
    for metric in (Euclidean, Manhattan, Hamming, Mixed, Gower, Cosine, Chebyshev, Minkowski, Precomputed)
}
