"""The statistics of a fit, and the warnings that they call for."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import compress
from typing import NamedTuple

import numpy as np

from fastclf.aliases import released_names
from fastclf.core.arrays import Booleans, Floats
from fastclf.core.pickling import PicklesFieldsOnly
from fastclf.errors import ConvergenceWarning, FitWarning, RedundancyWarning, SeparationWarning, listing
from fastclf.models.base import expect, expect_array
from fastclf.models.column_stats import ColumnStats

COV_TYPES = "nonrobust", "HC1", "cluster"
WEIGHT_TYPES = "frequency", "precision"


class OnlineState(NamedTuple):
    """What `partial_fit` remembers from one call to the next."""

    steps: int = 0
    step_curvature: float = 0.0
    """The running mean of the loss's second derivative along recent steps."""


@dataclass(frozen=True, eq=False)
class FitReport(PicklesFieldsOnly):
    """What a fit found besides its coefficients. A statistic is None if the fit did not compute it."""

    C: float
    l1_ratio: float
    has_weights: bool
    has_offsets: bool
    iterations: int
    collinear: Booleans
    """Which terms (columns of the design matrix) were left out as constant or collinear."""
    separated: Booleans
    """Which terms have coefficients that run to infinity, because they separate the classes."""
    error: float = 0.0
    """About how many standard errors a coefficient may still be from the optimum, or 0 if the fit converged."""
    online_state: OnlineState = field(default_factory=OnlineState)
    n_parameters: int | None = None
    deviance: float | None = None
    log_likelihood: float | None = None
    null_deviance: float | None = None
    dispersion: float | None = None
    standard_errors: Floats | None = None
    """The standard errors in the input's units, shaped like the coefficients."""
    covariance_root: Floats | None = None
    """``F[term, score, :]``, for which F F' is the covariance of the coefficients in their scaled units."""
    cov_type: str = "nonrobust"
    n_clusters: int | None = None
    weight_type: str = "frequency"
    has_class_weights: bool = False

    def weights_are_counts(self, family_name: str) -> bool:
        """Tell whether a row of weight w counts as w rows. A binomial row counts once, whatever its trials."""
        return self.weight_type == "frequency" and family_name != "binomial"

    def n_observations(self, column_stats: ColumnStats, family_name: str) -> float:
        return column_stats.weight if self.weights_are_counts(family_name) else column_stats.rows

    def without_statistics(self) -> "FitReport":
        """Return the report without what depends on the coefficients' values."""
        none = np.zeros_like(self.collinear)
        settings = self.C, self.l1_ratio, self.has_weights, self.has_offsets
        return FitReport(*settings, self.iterations, collinear=none, separated=none, online_state=self.online_state)

    def problems(self, term_names: Callable[[], list[str]]) -> list[FitWarning]:
        """Return a warning for each of collinearity, separation and non-convergence that occurred."""
        found: list[FitWarning] = []
        names = term_names() if self.collinear.any() or self.separated.any() else []
        if self.collinear.any():
            message = (
                f"Left out {listing(compress(names, self.collinear))}: constant, or a combination of "
                "earlier columns. Drop such columns, or use a penalty (a finite C)."
            )
            found.append(RedundancyWarning(message))
        if self.separated.any():
            message = (
                f"Separation: some rows are predicted with certainty by {listing(compress(names, self.separated))}, "
                "so those coefficients are not identifiable and have no standard errors. Merge or drop them, "
                "or use a penalty (a finite C)."
            )
            found.append(SeparationWarning(message))
        if self.error:
            message = (
                f"The fit did not converge in {self.iterations:,} iteration(s): a coefficient may still be "
                f"{self.error:.2g} standard errors from the optimum. "
                "Where the model has these parameters, raise max_iter or try another solver."
            )
            found.append(ConvergenceWarning(message))
        return found

    def check(self, shape: tuple[int, ...]) -> None:
        """Validate a report that was loaded from a file, given the shape of the coefficients."""
        for terms in (self.collinear, self.separated):
            expect_array(terms, shape[:1], "list of terms", bool)
        if self.standard_errors is not None:
            expect_array(self.standard_errors, shape, "list of standard errors")
        if self.covariance_root is not None:
            expect_array(self.covariance_root, (*shape, self.covariance_root.shape[-1]), "covariance")
            expect(self.standard_errors is not None and self.covariance_root.size > 0, "covariance")
        expect(self.cov_type in COV_TYPES and self.weight_type in WEIGHT_TYPES, "report")
        expect(isinstance(self.n_clusters, int | None), "report")
        statistics = self.n_parameters, self.deviance, self.log_likelihood, self.null_deviance, self.dispersion
        expect(all(isinstance(statistic, int | float | None) for statistic in statistics), "report")
        expect(np.array([self.C, self.l1_ratio, self.iterations, self.error, *self.online_state]).min() >= 0, "report")


__getattr__ = released_names(__name__)  # for pickles from earlier releases
