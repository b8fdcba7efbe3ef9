"""The names, types, levels and parse rules of a table's columns: learned at fit, and applied to all later rows."""

import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from fastclf.core.arrays import Floats, Integers, Rows, kernel_ready
from fastclf.core.limits import refuse_many_levels, refuse_many_words
from fastclf.core.pickling import PicklesFieldsOnly
from fastclf.data.column import Column, levels_present, without_markers
from fastclf.data.conversion import converted
from fastclf.data.frames import MAX_INTERLEAVE_WIDTH, Frame, is_block
from fastclf.data.inference import factorized, infer_columns, requested_types
from fastclf.data.matrices import sparse_table
from fastclf.data.record_encoder import RecordEncoder
from fastclf.data.scan import ReadOptions
from fastclf.data.spelling import Lookup
from fastclf.data.table import UNSEEN, Table
from fastclf.data.text import Corpus, TermCounts, as_documents, side_by_side
from fastclf.data.values import ONE_VALUE_EXPECTED, ColumnType, Factors, factorize
from fastclf.errors import DataError, DataWarning, ParameterError, UnseenCategoryWarning, listing, quote
from fastclf.kernels.columns import all_finite
from fastclf.kernels.interleave import interleave_codes
from fastclf.kernels.threads import map_blocks


@dataclass(frozen=True)
class Schema(PicklesFieldsOnly):
    """How to turn rows into a `Table`."""

    columns: tuple[Column, ...]
    named: bool
    """Whether training had column names. Without them, columns are x0, x1, ..."""
    matrix_width: int = 0
    """Of a sparse matrix, which has no `columns`."""

    @classmethod
    def learn(
        cls, X: Rows, categorical_features: Any = None, text_features: Any = None, **options: Any
    ) -> tuple["Schema", Table]:
        """Infer the schema of training rows, and encode them. The arguments are those of `infer_columns`."""
        frame = Frame.of(X)
        shape = len(frame), frame.width
        for size, what in zip(shape, ("sample", "feature"), strict=True):
            if size == 0:
                raise DataError(f"X is empty: 0 {what}(s) (shape={shape}) while a minimum of 1 is required.")
        if frame.is_sparse:
            if requested_types(frame, categorical_features, text_features, options.get("all_categorical", False)):
                raise DataError("A sparse matrix cannot have categorical_features or text_features. Pass a table.")
            schema = cls((), named=False, matrix_width=frame.width)
            return schema, schema.encode(frame)
        columns, frame = infer_columns(frame, categorical_features, text_features, **options)
        factors, corpora = [], []
        for j, column in enumerate(columns):
            if column.type is ColumnType.CATEGORY:
                factors.append(factorize(frame.values(j)))
                columns[j] = replace(column, levels=levels_present(factors[-1]))
                refuse_many_levels(len(columns[j].levels), column.name)
            elif column.type is ColumnType.TEXT:
                corpora.append(corpus_of(frame, j))
                columns[j] = replace(column, levels=tuple(corpora[-1].terms()))
                refuse_many_words(len(columns[j].levels), column.name)
        schema = cls(tuple(columns), named=frame.names is not None)
        table = schema._table(frame, schema.positions, factors, corpora)
        found = table.moments()  # nearly every fit needs them, and they show an infinity at no more cost
        if (found.low == -np.inf).any() or (found.high == np.inf).any():
            schema._refuse_infinity(table.numbers)
        return schema, replace(table, known_moments=found)

    @cached_property
    def numbers(self) -> tuple[Column, ...]:
        """The columns of `Table.numbers`."""
        return tuple(column for column in self.columns if column.type in (ColumnType.NUMBER, ColumnType.DATE))

    @cached_property
    def categories(self) -> tuple[Column, ...]:
        """The columns of `Table.codes`."""
        return tuple(column for column in self.columns if column.type is ColumnType.CATEGORY)

    @cached_property
    def texts(self) -> tuple[Column, ...]:
        """The columns whose words, side by side, are `Table.sparse`."""
        return tuple(column for column in self.columns if column.type is ColumnType.TEXT)

    @cached_property
    def _parsed_columns(self) -> tuple[Column, ...]:
        return tuple(column for column in self.columns if column.value_type in (ColumnType.NUMBER, ColumnType.DATE))

    def column(self, name: str) -> Column:
        return self.columns[self.positions[name]]

    @cached_property
    def word_spans(self) -> list[slice]:
        """Where each text's words are among the sparse columns."""
        return [slice(*ends) for ends in pairwise(accumulate((len(text.levels) for text in self.texts), initial=0))]

    @cached_property
    def sparse_width(self) -> int:
        return self.matrix_width + sum(len(text.levels) for text in self.texts)

    @cached_property
    def sparse_names(self) -> list[str]:
        words = [f"{text.name}: {word}" for text in self.texts for word in text.levels]
        return words or [f"x{j}" for j in range(self.matrix_width)]

    @cached_property
    def positions(self) -> Mapping[str, int]:
        """Where each column that is read stood in training."""
        return {column.name: j for j, column in enumerate(self.columns) if column.type is not ColumnType.IGNORED}

    @property
    def width(self) -> int:
        return len(self.columns) + self.matrix_width

    @cached_property
    def _block_width(self) -> int | None:
        """If every column is a plain number."""
        is_plain = all(column.type is ColumnType.NUMBER and not column.rules.na_values for column in self.columns)
        return len(self.columns) if is_plain and self.columns else None

    @cached_property
    def _record_encoder(self) -> RecordEncoder | None:
        is_supported = self.named and not self.texts and all(column.rules.value_type is None for column in self.columns)
        return RecordEncoder(self.numbers, self.categories) if is_supported else None

    def encode(self, X: Rows, unseen: Counter[str] | None = None, reader: str = "the model") -> Table:
        """Encode later rows. Unseen categories are counted into `unseen` by column, or else warned of."""
        if is_block(X) and X.shape[1] == self._block_width and all_finite(X := kernel_ready(X)):
            return Table(X, np.empty((len(X), 0), np.int32))  # as below, but a single row cannot spare the time
        if type(X) is dict and self._record_encoder and (table := self._record_encoder.encode(X)) is not None:
            return table
        frame = Frame.of(X)
        if frame.is_sparse and not self.matrix_width:
            self._check_width(frame.width, reader)
            frame = Frame.of(frame.content.toarray())
        if self.matrix_width:
            self._check_width(frame.width, reader)
            return sparse_table(frame)
        positions = self.locate(frame.names, frame.width, reader)
        self.check_forced_types(frame.options, frame.all_names, positions)
        frame = converted(frame, {positions[column.name]: column for column in self._parsed_columns})
        factors = list(factorized(frame, [positions[column.name] for column in self.categories]).values())
        if frame.options.na_values is not None:
            factors = [without_markers(own, frame.options.typed_markers) for own in factors]
        corpora = [corpus_of(frame, positions[text.name]) for text in self.texts]
        table = self._table(frame, positions, factors, corpora)
        if not frame.are_integers([positions[column.name] for column in self.numbers]) and not all_finite(
            table.numbers
        ):
            self._refuse_infinity(table.numbers)
        if table.codes.size and table.codes.min() == UNSEEN:
            self._refuse_collections(frame, positions, table.codes)
            counts = (table.codes == UNSEEN).sum(axis=0).tolist()
            found = Counter({column.name: n for column, n in zip(self.categories, counts, strict=True) if n})
            warn_of_unseen(found) if unseen is None else unseen.update(found)
        return table

    def check_forced_types(self, options: ReadOptions, names: Sequence[str], positions: Mapping[str, int]) -> None:
        """Refuse an option that would read one of the model's columns as another type than in training."""
        if not (options.numeric or options.date_formats):
            return
        for name, position in positions.items():
            forced, trained = options.forced_type(names[position]), self.column(name).value_type
            if forced not in (None, trained):
                raise ParameterError(
                    f"Column {quote(name)} was a {trained} in training, so it cannot be a {forced} now. "
                    "Fit the model again with that option."
                )

    def warn_of_new_words(self, frame: Frame) -> None:
        """For more training rows, of which those cannot be learned."""
        for text in self.texts:
            corpus = corpus_of(frame, self.locate(frame.names, frame.width)[text.name])
            if new := [word for word in corpus.terms() if word not in text.vocabulary]:
                message = f"{len(new):,} word(s) of {quote(text.name)} were not in the first rows, and are left out."
                warnings.warn(f"{message} To learn all, call fit, with a file if need be.", DataWarning, stacklevel=5)

    def decode(self, table: Table, row: int) -> dict[str, Any]:
        """An encoded row as plain values, by column. A gap is None. Of the sparse columns, those that are not 0."""
        found = {c.name: c.value(x) for c, x in zip(self.numbers, table.numbers[row], strict=True)}
        found |= {c.name: c.value(x) for c, x in zip(self.categories, table.codes[row], strict=True)}
        values, columns, _ = table[row : row + 1].csr
        entries = {self.sparse_names[j]: value for j, value in zip(columns.tolist(), values.tolist(), strict=True)}
        return {name: found[name] for name in self.positions if name in found} | entries

    def term_counts(self, table: Table) -> list[TermCounts]:
        """The sparse block, text by text."""
        if not self.texts:
            return []
        from scipy.sparse import csc_array

        matrix = csc_array((len(table), 0) if table.sparse is None else table.sparse)
        return [TermCounts(text.levels, matrix[:, own]) for text, own in zip(self.texts, self.word_spans, strict=True)]

    def locate(self, names: Sequence[str] | None, width: int, reader: str = "the model") -> Mapping[str, int]:
        """Where each column is among others: by name, or in order where either side has no names."""
        if names is None or not (self.named or set(names) >= set(self.positions)):
            self._check_width(width, reader)
            return self.positions
        # A column that has the very name of one of ours can stand for no other.
        exact = {name: j for j, name in enumerate(names) if name in self.positions}
        lookup = Lookup([None if name in exact else name for name in names])
        positions = {name: exact[name] if name in exact else lookup.find(name) for name in self.positions}
        found = {name: position for name, position in positions.items() if position is not None}
        claims = Counter(found.values())
        if missing := [name for name in positions if name not in found or claims[found[name]] > 1]:
            subject = "column {} is" if len(missing) == 1 else "columns {} are"
            is_headerless = missing[0].startswith("column_") and missing[0][7:].isdecimal()
            advice = "If the file has no header, pass --no-header." if is_headerless else "Add or rename to match."
            raise DataError(f"the training {subject.format(listing(missing))} missing. {advice}")
        return found

    def _check_width(self, width: int, reader: str) -> None:
        if width != self.width:
            raise DataError(f"X has {width} features, but {reader} is expecting {self.width} features as input.")

    def _table(
        self, frame: Frame, positions: Mapping[str, int], factors: Sequence[Factors], corpora: Sequence[Corpus]
    ) -> Table:
        numbers = frame.numbers([positions[column.name] for column in self.numbers])
        markers = None if frame.options.na_values is None else ()  # the user's own have been applied already
        codes = np.empty((len(frame), len(factors)), np.int32)
        code_tables = [
            np.array([column.code(value, markers) for value in own.distinct], np.int32)
            for column, own in zip(self.categories, factors, strict=True)
        ]

        def recode(rows: slice) -> None:
            interleave_codes([own.indices[rows] for own in factors], code_tables, codes[rows])

        if factors:
            map_blocks(recode, len(codes), min(len(factors), MAX_INTERLEAVE_WIDTH))
        counts = [corpus.over(text.vocabulary) for text, corpus in zip(self.texts, corpora, strict=True)]
        return Table(numbers, codes, side_by_side(counts))

    def _refuse_collections(self, frame: Frame, positions: Mapping[str, int], codes: Integers) -> None:
        """A list in a category's cell is no unseen level, but most likely several rows that were meant as such."""
        for column, own_codes in zip(self.categories, codes.T, strict=True):
            values = frame.values(positions[column.name])
            if isinstance(values, np.ndarray) and values.dtype.kind == "O":
                for row in np.flatnonzero(own_codes == UNSEEN).tolist():
                    if isinstance(values[row], list | dict | np.ndarray):
                        raise DataError(
                            f"the cell is a {type(values[row]).__name__}, {ONE_VALUE_EXPECTED}", column.name, row
                        )

    def _refuse_infinity(self, numbers: Floats) -> None:
        def check(rows: slice) -> tuple[int, int] | None:
            infinite = np.isinf(numbers[rows])
            return (
                divmod(rows.start * numbers.shape[1] + int(infinite.argmax()), numbers.shape[1])
                if infinite.any()
                else None
            )

        for row, j in filter(None, map_blocks(check, *numbers.shape)):
            problem = f"{numbers[row, j]} is not a finite number. Correct it, or make it a missing value."
            raise DataError(problem, self.numbers[j].name, row)


def warn_of_unseen(counts: Mapping[str, int]) -> None:
    """One warning for all the values that training never saw, counted by column."""
    if counts:
        where = ", ".join(f"{n:,} in {quote(name)}" for name, n in Counter(counts).most_common(10))
        message = f"Categories not seen in training: {where}{', ...' * (len(counts) > 10)}."
        warnings.warn(message, UnseenCategoryWarning, stacklevel=2)


def corpus_of(frame: Frame, position: int) -> Corpus:
    """Return the word counts of a text column. A streamed fit has counted them already."""
    values: Any = frame.values(position)
    if isinstance(values, Corpus):
        return values
    return Corpus.of(as_documents(values, frame.name(position)), frame.name(position))
