"""Labelled rows from a file."""

import warnings
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass

import polars as pl

from fastclf.data.spelling import fold
from fastclf.data.values import Kind
from fastclf.errors import DataError, DataWarning, listing, quote
from fastclf.io.cells import tidy
from fastclf.io.delimited import Chunk
from fastclf.io.tables import TableFile

LONGEST_CODE = 2
"""A column with no longer value holds codes, among which "a" and "A" may well be two."""


def labelled(chunk: Chunk, target: str) -> tuple[Chunk, pl.Series]:
    """The rows of a chunk that have a label, and their labels."""
    labels = chunk.frame[target]
    labels = tidy(labels) if labels.dtype == pl.String else labels.fill_nan(None) if labels.dtype.is_float() else labels
    if not labels.has_nulls():
        return chunk, labels
    rows = labels.is_not_null().arg_true()
    return Chunk(chunk.frame[rows], lambda row: chunk.place(rows[row])), labels[rows]


def report_unlabelled(file: TableFile, target: str, n_read: int, n_labelled: int) -> None:
    if not n_labelled:
        raise DataError("has no label in any row.", target, place=file.name)
    if n_labelled < n_read:
        message = f"{file.name}: left out {n_read - n_labelled:,} row(s) with no value in {quote(target)}."
        warnings.warn(message, DataWarning, stacklevel=2)


@dataclass(frozen=True)
class TrainingRows:
    chunk: Chunk
    """The feature columns, typed."""
    labels: pl.Series
    categorical: list[str]
    """The columns that were asked to be categories."""


def read_training(
    file: TableFile, target: str | None, drop: Collection[str], categorical: Collection[str]
) -> TrainingRows:
    """Read a whole file, and settle what each column holds."""
    target = target and file.column(target, "to use as the target")
    left_out = {target, *(file.column(name, "to drop") for name in drop)}
    forced = {file.column(name, "to make categorical") for name in categorical}
    whole = file.whole()
    chunk, labels = labelled(whole, target) if target else (whole, pl.Series(["0"] * whole.frame.height))
    report_unlabelled(file, target or "", whole.frame.height, len(labels))

    unnamed = [name for name in file.names if file.is_text and name.startswith(" ")]
    if filled := [int(name) for name in unnamed if chunk.frame[name].null_count() < len(labels)]:
        warnings.warn(
            f"{file.name}: left out column(s) {listing(filled)}, which have no name.", DataWarning, stacklevel=2
        )
    features = [name for name in file.names if name not in left_out and name not in unnamed]
    if not features:
        raise DataError("there is no column to learn from besides the target.", place=file.name)
    kinds = {
        name: file.cells.kind_of(chunk.frame[name]) if file.is_text and name not in forced else Kind.CATEGORY
        for name in features
    }
    with file.placing_errors(chunk):
        try:
            frame = file.cells.typed(chunk.frame, kinds)
        except DataError as error:
            advice = f"Correct it, or pass --categorical {quote(error.column)}."
            raise DataError(error.problem.replace("Correct it.", advice), error.column, error.row) from None
    if file.is_text:
        words = [name for name in features if kinds[name] is Kind.CATEGORY and name not in forced]
        frame = frame.with_columns(_one_spelling(file, frame[name]) for name in words)
        labels = _typed_labels(labels if target in forced else _one_spelling(file, labels))
    _report_lone_label(chunk, labels)
    return TrainingRows(Chunk(frame, chunk.place), labels, [name for name in features if name in forced])


def _one_spelling(file: TableFile, cells: pl.Series) -> pl.Series:
    """Give words that differ only in case their commonest spelling. Short codes may differ on purpose."""
    spellings = defaultdict(list)
    for word, _ in sorted(cells.drop_nulls().rename("").value_counts().rows(), key=lambda n: (-n[1], n[0])):
        spellings[fold(word)].append(word)
    groups = [group for group in spellings.values() if len(group) > 1]
    if not groups:
        return cells
    merged = len(max(spellings, key=len)) > LONGEST_CODE
    outcome = (
        f"were read as one. To keep them apart, pass --categorical {quote(cells.name)}"
        if merged
        else "were kept apart. If they are one, correct the file"
    )
    message = f"{file.name}, column {quote(cells.name)}: spellings such as {listing(groups[0])} {outcome}."
    warnings.warn(message, DataWarning, stacklevel=2)
    return cells.replace({word: group[0] for group in groups for word in group}) if merged else cells


def _report_lone_label(chunk: Chunk, labels: pl.Series) -> None:
    """Among labels that otherwise repeat, one that does not is usually a total, a unit or a typing error."""
    lone = labels.is_unique().arg_true()
    if 0 < len(lone) <= min(3, len(labels) // 10):
        message = (
            f"{chunk.place(lone[0])}: no other row has the label {quote(labels[lone[0]])}. "
            "If it is a total, a unit or a typing error, correct it."
        )
        warnings.warn(message, DataWarning, stacklevel=2)


def _typed_labels(labels: pl.Series) -> pl.Series:
    """Whole numbers if that is how every label is written, so that they sort and print as numbers."""
    digits = labels.str.replace(r"[.,]00?$", "")
    integers = digits.cast(pl.Int64, strict=False)
    if integers.cast(pl.String).equals(digits):
        return integers
    numbers = labels.cast(pl.Float64, strict=False)
    if not numbers.has_nulls() and numbers.n_unique() > max(20, len(labels) // 10) and (numbers % 1 != 0).any():
        return numbers  # a measurement, not classes: the fit will say so
    return labels
