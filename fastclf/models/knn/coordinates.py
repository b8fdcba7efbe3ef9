"""The rows of a table as points, whose plain differences are a metric's weighted and scaled differences."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastclf.core.arrays import Floats, Integers, kernel_ready
from fastclf.data.table import Table
from fastclf.kernels.knn.coordinates import Transform, coordinates

CENTRE_SAMPLE = 255
"""How many rows are sampled for the median that centres the columns. Any centre is correct, but one amid the rows keeps
the most digits.
"""


def every_row(table: Table) -> Integers:
    return np.arange(len(table), dtype=np.int32)


@dataclass(frozen=True, eq=False)
class Coordinates:
    """A function from rows to points."""

    transform: Transform
    error: float = 0.0
    """How far the distance between two points may be from what the metric's own formula gives, for its rounding."""

    @classmethod
    def of(
        cls, fills: Floats, factors: Floats, norm_weights: Floats | None = None, error: float = 0.0
    ) -> "Coordinates":
        """Return coordinates that are not centred. The arrays are those of a `Transform`."""
        arrays = fills, np.zeros(len(fills)), factors, np.empty(0) if norm_weights is None else norm_weights
        return cls(Transform(*map(kernel_ready, arrays)), error)

    def centred(self, table: Table) -> "Coordinates":
        """Return these coordinates, centred on the median of a sample of the table's rows."""
        unscaled = Coordinates(self.transform._replace(factors=kernel_ready(np.ones(len(self.transform.fills)))))
        sample = unscaled(table, every_row(table)[:: -(-len(table) // CENTRE_SAMPLE)].copy(), np.float64, np.inf)
        sample.sort(axis=0)  # NaN sorts last
        middle = np.maximum((sample == sample).sum(axis=0) - 1, 0) // 2
        centres = np.nan_to_num(sample[middle, np.arange(len(middle))])
        return replace(self, transform=self.transform._replace(centres=kernel_ready(centres)))

    def scaled(self, factor: float) -> "Coordinates":
        factors = kernel_ready(self.transform.factors * factor)
        return Coordinates(self.transform._replace(factors=factors), self.error * factor)

    def moved(self, origin: Floats) -> "Coordinates":
        """Return these coordinates with another point as their origin."""
        centres = kernel_ready(self.transform.centres + origin / self.transform.factors)
        return replace(self, transform=self.transform._replace(centres=centres))

    def __call__(self, table: Table, rows: Integers, dtype: Any, bound: float) -> Floats:
        """Return the points of some rows, with each coordinate clipped to ±bound."""
        if table.is_narrow:
            table = table[rows]
            rows = every_row(table)
        out = np.empty((len(rows), len(self.transform.fills)), dtype)
        coordinates(table.numbers, kernel_ready(rows.astype(np.int32, copy=False)), self.transform, float(bound), out)
        return out
