"""Prediction: each row's scores (linear predictors), or the probabilities that they give."""

import numpy as np

from fastclf.core.arrays import Floats
from fastclf.kernels.compiler import kernel
from fastclf.kernels.linear.design import Design, Workspace, padded_copy, score_strip
from fastclf.kernels.linear.gradient import pass_work
from fastclf.kernels.simd import LANES, full_row, pointer_to, store
from fastclf.kernels.strips import RAW, write_scores
from fastclf.kernels.threads import map_row_blocks


def predict(
    design: Design, coefs: Floats, offsets: Floats, form: int = RAW, temperature: float = 1.0, rows: slice | None = None
) -> Floats:
    """Return ``out[row, score]``. `form` is `RAW`, `PROBABILITIES` or `LOG_PROBABILITIES`.

    A single score is the log-odds of a second class, so as probabilities it gives two columns.
    """
    start, stop, _ = (rows or slice(None)).indices(design.n_rows)
    n_scores = coefs.shape[1]
    coefs = padded_copy(coefs)
    out = np.empty((stop - start, n_scores if form == RAW else max(2, n_scores)))

    def fill(part: slice) -> None:
        space = Workspace.of(design, n_scores)
        # With one score and two columns, the first class's score stays 0 and the model's goes after it.
        model_scores = space.scores[out.shape[1] - n_scores :]
        _predict(design, coefs, offsets, start + part.start, form, float(temperature), space, model_scores, out[part])

    map_row_blocks(fill, len(out), pass_work(design, n_scores) / 2)
    return out


@kernel
def _predict(
    design: Design,
    coefs: Floats,
    offsets: Floats,
    start: int,
    form: int,
    temperature: float,
    space: Workspace,
    model_scores: Floats,
    out: Floats,
) -> None:
    for first in range(0, len(out), len(space.strip)):
        n_rows = min(len(space.strip), len(out) - first)
        for i in range(0, n_rows, LANES):
            store(pointer_to(space.scores[0], i), full_row(0.0))
        score_strip(design, coefs, offsets, start + first, n_rows, space, model_scores)
        write_scores(space.scores, n_rows, form, temperature, out, first)
