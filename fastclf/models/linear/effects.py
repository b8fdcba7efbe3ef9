"""The curves of an additive model: what each numeric column adds to the scores, as a function of its value."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fastclf.core.arrays import Floats
from fastclf.data.table import Table
from fastclf.models.linear.model import LinearModel
from fastclf.models.splines import Spline

POINTS_PER_INTERVAL = 16


class Effect(NamedTuple):
    """One column's curve."""

    values: Floats
    """Ascending values of the column, from the least in training to the greatest."""
    scores: Floats
    """``scores[value, score]``: what the column adds, compared with its average in training."""
    knots: Floats


def column_effect(model: LinearModel, basis: Spline, column: int) -> Effect:
    """Return the curve of one numeric column."""
    knots = basis.column_knots(column)
    steps = [np.linspace(low, high, POINTS_PER_INTERVAL, endpoint=False) for low, high in pairwise(knots)]
    values = np.concatenate([*steps, knots[-1:]])
    numbers = np.tile(basis.fills, (len(values), 1))
    numbers[:, column] = values
    own = slice(basis.term_starts[column], basis.term_starts[column + 1])
    expanded = basis.expand(Table(numbers, np.empty((len(values), 0), np.int32))).numbers[:, own]
    slopes = model.terms.in_input_units(model.coefs)[own] / model.temperature
    return Effect(values, (expanded - model.terms.column_stats.moments.mean[own]) @ slopes, knots)
