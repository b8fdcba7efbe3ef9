"""What each column adds to the difference between two scores of a row.

A *term* is a column of the design matrix, and a *score* is a linear predictor (see `kernels.linear.design`).
"""

import numpy as np

from fastclf.core.arrays import Floats, Integers, kernel_ready
from fastclf.kernels.compiler import kernel
from fastclf.kernels.linear.design import Design, dense_terms
from fastclf.kernels.simd import aligned_zeros


def column_contributions(
    design: Design, coefs: Floats, averages: Floats, owners: Integers, scores: tuple[Integers, Integers], n_columns: int
) -> Floats:
    """Return ``out[row, column]``, the sum of slope * (term - average) over the column's terms.

    A row's slopes are the coefficients of its first score less those of its second. `owners` has each term's column, or
    -1. Only the dense terms have their `averages` subtracted, and the sparse terms are left out.
    """
    out = np.zeros((design.n_rows, n_columns))
    first, second = (kernel_ready(each.astype(np.int64, copy=False)) for each in scores)
    coefs, averages, owners = map(kernel_ready, (coefs, averages, owners))
    _add_up(design, coefs, averages, owners, first, second, aligned_zeros(design.width), out)
    return out


@kernel
def _add_up(
    design: Design,
    coefs: Floats,
    averages: Floats,
    owners: Integers,
    first: Integers,
    second: Integers,
    dense: Floats,
    out: Floats,
) -> None:
    for row in range(len(out)):
        a, b = first[row], second[row]
        dense_terms(design, row, dense)
        for term in range(design.n_dense):
            if owners[term] >= 0:
                out[row, owners[term]] += (coefs[term, a] - coefs[term, b]) * (dense[term] - averages[term])
        for index in range(len(design.levels.starts)):
            term, _ = design.levels.entry(row, index)
            out[row, owners[term]] += coefs[term, a] - coefs[term, b]
