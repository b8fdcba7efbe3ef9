"""Compute each column's contribution to the predictions of many rows, and the explanation of one."""

from typing import Any, NamedTuple

import numpy as np

from fastclf.core.arrays import Floats, Integers
from fastclf.data.labels import find_class
from fastclf.data.schema import Schema
from fastclf.data.table import Table
from fastclf.errors import ParameterError
from fastclf.kernels.largest import largest_columns
from fastclf.kernels.threads import blocks, parallel_map, serial_blas
from fastclf.models.base import Fitted
from fastclf.models.explanation import Contributions, Explanation, Question, for_each_entry, sum_by_column

BLOCK_CELLS = 1 << 18
"""The number of cells that a model explains at a time, so that its temporary arrays stay in the cache."""

MIN_BLOCK_ROWS = 256


class ColumnContributions(NamedTuple):
    """The contributions of many rows, by input column."""

    columns: Any
    """``columns[row, position]``. It is a CSR array if the model was trained on a sparse matrix."""
    base_values: Floats
    entries: Floats
    """The contribution of each value that the rows' sparse block stores, such as a word."""

    def as_matrix(self) -> Any:
        """Return the columns, with the base values as a last one."""
        if isinstance(self.columns, np.ndarray):
            return np.column_stack([self.columns, self.base_values])
        from scipy.sparse import csr_array, hstack

        return hstack([self.columns, csr_array(self.base_values[:, None])], "csr")


def question_for(
    fitted: Fitted, table: Table, offsets: Floats | None, outputs: Floats, favoured: Any, against: int | None = None
) -> Question:
    """Ask why rows have a class, given as one index or one for each row. By default, against the runner-up."""
    if not len(fitted.classes):
        ones = np.ones(len(table), np.int64)
        return Question(table, fitted.schema, fitted.classes, ones, ones - 1, offsets)
    favoured = np.broadcast_to(favoured, len(table))
    others = _most_probable_other(outputs, favoured) if against is None else np.full(len(table), against)
    return Question(table, fitted.schema, fitted.classes, favoured, others, offsets)


def _most_probable_other(probabilities: Floats, excluded: Integers | int) -> Integers:
    if probabilities.shape[1] == 2:
        return np.broadcast_to(1 - excluded, len(probabilities))
    first, second = largest_columns(probabilities, 2)
    return np.where(first == excluded, second, first)


def users_question(
    fitted: Fitted, table: Table, offsets: Floats | None, outputs: Floats, positive: Any, against: Any
) -> Question:
    """Choose the two classes to compare in each row, as `Classifier.explain` documents."""
    classes = fitted.classes.tolist()
    if not classes:
        if positive is not None or against is not None:
            raise ParameterError("A regression has no classes, so it takes neither positive nor against.")
        return question_for(fitted, table, offsets, outputs, favoured=None)
    other = None if against is None else find_class(classes, against, "against")
    favoured: Any = fitted.decision.positive_among(classes)
    if positive is not None:
        favoured = find_class(classes, positive, "positive")
        if favoured == other:
            raise ParameterError("positive and against must be two different classes.")
    elif favoured is None or favoured == other:
        favoured = fitted.decision.decide(outputs)
        if other is not None:
            favoured = np.where(favoured == other, _most_probable_other(outputs, other), favoured)
    return question_for(fitted, table, offsets, outputs, favoured, other)


def refuse_against(fitted: Fitted, against: Any) -> None:
    if fitted.model.explains_probability and against is not None and len(fitted.classes) > 2:
        raise ParameterError("Trees explain one class's probability, so they take positive but not against.")


def _contributions(fitted: Fitted, question: Question, outputs: Floats) -> Contributions:
    """Return the model's contributions, with the change that any calibration makes as a part of the baseline."""
    found = fitted.model.contributions(question)
    if fitted.calibrator is None:
        return found
    each_row = np.arange(len(outputs))
    calibrated = outputs[each_row, question.favoured]
    entries = np.bincount(for_each_entry(question.rows, each_row), found.entries, len(outputs))
    with np.errstate(divide="ignore", invalid="ignore"):
        if not fitted.model.explains_probability:
            calibrated = np.log(calibrated) - np.log(outputs[each_row, question.against])
        change = calibrated - found.amounts.sum(axis=1) - entries - sum(found.baseline.values())
    return found._replace(baseline={**found.baseline, "calibration": np.where(np.isfinite(change), change, 0.0)})


def column_contributions(fitted: Fitted, question: Question, outputs: Floats) -> ColumnContributions:
    """Return each input column's contribution to each row. `outputs` are the rows' probabilities or means."""
    schema, table = question.schema, question.rows
    by_column = np.zeros((len(table), len(schema.columns)))
    base_values = np.empty(len(table))

    def fill(rows: slice) -> Floats:
        part = question.part(rows)
        found = _contributions(fitted, part, outputs[rows])
        _sum_by_input_column(schema, part.rows, found, by_column[rows])
        base_values[rows] = sum(found.baseline.values())
        return found.entries

    width = max(len(schema.table_positions), fitted.model.explained_width, 1)
    with serial_blas:
        parts = parallel_map(fill, blocks(len(table), max(MIN_BLOCK_ROWS, BLOCK_CELLS // width)))
    entries = np.concatenate([np.empty(0), *parts])
    if not schema.matrix_width:
        return ColumnContributions(by_column, base_values, entries)
    matrix = type(table.sparse)((entries, table.sparse.indices, table.sparse.indptr), table.sparse.shape, copy=True)
    return ColumnContributions(matrix, base_values, entries)


def _sum_by_input_column(schema: Schema, table: Table, found: Contributions, out: Floats) -> None:
    """Write each input column's contribution. That of a vector is its elements', and that of a text is its words'."""
    positions = np.array(schema.table_positions, np.intp)
    if schema.vectors:
        starts = np.flatnonzero(np.diff(positions, prepend=-1))
        out[:, positions[starts]] = np.add.reduceat(found.amounts, starts, axis=1)
    elif len(positions) == out.shape[1]:
        found.amounts.take(positions.argsort(), axis=1, out=out, mode="clip")  # three times as fast as assignment
    else:
        out[:, positions] = found.amounts
    if schema.texts:
        rows, words = for_each_entry(table, np.arange(len(table))), table.sparse.indices
        for text, span in zip(schema.texts, schema.word_spans, strict=True):
            own = (words >= span.start) & (words < span.stop)
            out[:, schema.positions[text.name]] = np.bincount(rows[own], found.entries[own], len(table))


def explain(fitted: Fitted, row: Table, number: int, positive: Any = None, against: Any = None) -> Explanation:
    """Explain the prediction for one encoded row. `number` is the row number to report."""
    classes = fitted.classes.tolist()
    schema = fitted.schema
    probabilities = fitted.outputs(row)
    question = users_question(fitted, row, None, probabilities, positive, against)._replace(lists_basis_terms=True)
    evidence = fitted.model.evidence(question)
    if not evidence.path:
        refuse_against(fitted, against)
    by_name: dict[str, float] = {}
    baseline: dict[str, float] = {}
    if fitted.model.has_contributions:
        found = _contributions(fitted, question, probabilities)
        names = found.names or [column.name for column in (*schema.numbers, *schema.categories)]
        owners = [*map(schema.owner_of, names), *(schema.sparse_names[j] for j in row.csr[1])]
        by_name = sum_by_column(owners, np.r_[found.amounts[0], found.entries])
        baseline = {name: float(amounts[0]) for name, amounts in found.baseline.items()}
    return Explanation(
        row=number,
        prediction=classes[fitted.decision.decide(probabilities)[0]],
        probabilities=dict(zip(classes, probabilities[0].tolist(), strict=True)),
        favoured=classes[question.favoured[0]],
        against=classes[question.against[0]],
        values=schema.decode(row, 0),
        shares=dict(sorted(by_name.items(), key=lambda pair: -abs(pair[1]))),
        baseline=baseline,
        neighbours=evidence.neighbours,
        path=evidence.path,
        explains_probability=fitted.model.explains_probability,
        rule=None if fitted.decision.is_most_probable else fitted.decision.describe(classes),
    )
