"""The names, types, levels and parse rules of a table's columns, which a fit learns and applies to all later rows.

A level is one of the distinct values of a categorical column.
"""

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
from fastclf.data.frames import MAX_INTERLEAVE_WIDTH, Frame, is_stored_matrix
from fastclf.data.inference import factorized, infer_columns, requested_types
from fastclf.data.matrices import sparse_table
from fastclf.data.record_encoder import RecordEncoder
from fastclf.data.scan import ReadOptions
from fastclf.data.spelling import Lookup
from fastclf.data.table import UNSEEN, Table
from fastclf.data.text import Corpus, TermCounts, as_documents, side_by_side
from fastclf.data.values import NUMERIC_TYPES, ONE_VALUE_EXPECTED, ColumnType, Factors, factorize
from fastclf.data.vectors import is_one_vector
from fastclf.errors import DataError, DataWarning, ParameterError, UnseenCategoryWarning, listing, quote
from fastclf.kernels.columns import all_finite
from fastclf.kernels.interleave import interleave_codes
from fastclf.kernels.threads import map_blocks

_MAX_COLUMNS_LISTED = 10
"""The warning about unseen categories names at most this many columns, so that it stays readable."""


@dataclass(frozen=True)
class Schema(PicklesFieldsOnly):
    """The training columns, and the encoding of rows into a `Table` that they define."""

    columns: tuple[Column, ...]
    named: bool
    """Whether training had column names. Without them, columns are x0, x1, ..."""
    matrix_width: int = 0
    """The number of columns if training was on a sparse matrix, in which case `columns` is empty. Otherwise 0."""

    @classmethod
    def learn(
        cls, X: Rows, categorical_features: Any = None, text_features: Any = None, **options: Any
    ) -> tuple["Schema", Table]:
        """Infer the schema of training rows, and encode them. The arguments are those of `infer_columns`."""
        frame = Frame.of(X)
        shape = len(frame), frame.width
        for size, noun in zip(shape, ("sample", "feature"), strict=True):
            if size == 0:
                raise DataError(f"X is empty: 0 {noun}(s) (shape={shape}) while a minimum of 1 is required.")
        if frame.is_sparse:
            if requested_types(frame, categorical_features, text_features, options.get("all_categorical", False)):
                raise DataError("A sparse matrix cannot have categorical_features or text_features. Pass a table.")
            schema = cls((), named=False, matrix_width=frame.width)
            return schema, schema.encode(frame)
        columns, frame = infer_columns(frame, categorical_features, text_features, **options)
        factors = []
        corpora = []
        for j, column in enumerate(columns):
            if column.type is ColumnType.CATEGORY:
                factors.append(factorize(frame.values(j)))
                declared_order = factors[-1].distinct if factors[-1].is_ordered else ()
                columns[j] = column.with_levels(levels_present(factors[-1]), declared_order)
                refuse_many_levels(len(columns[j].levels), column.name)
            elif column.type is ColumnType.TEXT:
                corpora.append(corpus_of(frame, j, column))
                columns[j] = column.with_vocabulary(options.get("text_settings"), corpora[-1].frequencies(), len(frame))
        schema = cls(tuple(columns), named=frame.names is not None)
        table = schema._table(frame, schema.positions, factors, corpora)
        moments = table.moments()  # Nearly every fit needs these, and their ranges reveal infinities at no extra cost.
        if (moments.low == -np.inf).any() or (moments.high == np.inf).any():
            schema._refuse_infinity(table.stored_numbers)
        return schema, replace(table, known_moments=moments)

    @cached_property
    def _numeric_columns(self) -> tuple[Column, ...]:
        return tuple(column for column in self.columns if column.type in NUMERIC_TYPES)

    @cached_property
    def numbers(self) -> tuple[Column, ...]:
        """The columns of `Table.numbers`. A vector has one for each of its elements."""
        return tuple(element for column in self._numeric_columns for element in column.elements)

    @cached_property
    def number_positions(self) -> list[int]:
        """For each of the `numbers`, the position of the training column that it comes from."""
        return [self.positions[column.name] for column in self._numeric_columns for _ in column.elements]

    @cached_property
    def table_positions(self) -> list[int]:
        """The same, followed by the positions of the `categories`."""
        return self.number_positions + [self.positions[column.name] for column in self.categories]

    @cached_property
    def vectors(self) -> tuple[Column, ...]:
        return tuple(column for column in self.columns if column.type is ColumnType.VECTOR)

    def owner_of(self, term: str) -> str:
        """Return the name of the vector that a term such as ``emb[3]`` or ``z(emb[3])^2`` is of, or else the term."""
        if term in self.positions:
            return term
        names = (vector.name for vector in self.vectors)
        return next((name for name in names if term.startswith((f"{name}[", f"z({name}["))), term)

    @cached_property
    def _flat(self) -> "Schema":
        """The schema with a column for each element of a vector. It encodes to the same table."""
        elements = tuple(element for column in self.columns for element in column.elements)
        return replace(self, columns=elements) if self.vectors else self

    def for_table(self, names: Sequence[str] | None) -> "Schema":
        """Return the schema by which to read a table, which may have a vector's elements as separate columns."""
        if not self.vectors:
            return self
        if names is None:
            return self._flat
        is_flat = all(vector.name not in names and vector.elements[0].name in names for vector in self.vectors)
        for vector in self.vectors if is_flat else ():
            if (extra := f"{vector.name}[{len(vector.elements)}]") in names:
                raise DataError(f"{quote(vector.name)} had only {len(vector.elements):,} numbers in training.", extra)
        return self._flat if is_flat else self

    def _is_record_with_vector(self, X: Rows) -> bool:
        """Tell whether X is a dict that has one vector, and not a list of them, under the name of a vector column."""
        if not (self.vectors and isinstance(X, Mapping)):
            return False
        lookup = Lookup([vector.name for vector in self.vectors])
        return any(lookup.find(str(name)) is not None and is_one_vector(value) for name, value in X.items())

    @cached_property
    def categories(self) -> tuple[Column, ...]:
        """The columns of `Table.codes`."""
        return tuple(column for column in self.columns if column.type is ColumnType.CATEGORY)

    @cached_property
    def texts(self) -> tuple[Column, ...]:
        """The text columns. Their word counts, side by side, form `Table.sparse`."""
        return tuple(column for column in self.columns if column.type is ColumnType.TEXT)

    @cached_property
    def _parsed_columns(self) -> tuple[Column, ...]:
        """The columns whose values are converted to numbers, dates or vectors."""
        return tuple(column for column in self.columns if column.value_type in NUMERIC_TYPES)

    def column(self, name: str) -> Column:
        return self.columns[self.positions[name]]

    @cached_property
    def word_spans(self) -> list[slice]:
        """For each text column, the slice of the sparse block's columns that holds its words."""
        return [slice(*ends) for ends in pairwise(accumulate((len(text.levels) for text in self.texts), initial=0))]

    @cached_property
    def sparse_width(self) -> int:
        return self.matrix_width + sum(len(text.levels) for text in self.texts)

    @cached_property
    def sparse_names(self) -> list[str]:
        words = [f"{text.name}: {text.term_label(j)}" for text in self.texts for j in range(len(text.levels))]
        return words or [f"x{j}" for j in range(self.matrix_width)]

    @property
    def column_names(self) -> list[str]:
        """The name of each input column, in the order of training."""
        return self.sparse_names if self.matrix_width else [column.name for column in self.columns]

    @cached_property
    def positions(self) -> Mapping[str, int]:
        """The position in training of each column that is not ignored, by name."""
        return {column.name: j for j, column in enumerate(self.columns) if column.type is not ColumnType.IGNORED}

    @property
    def width(self) -> int:
        return len(self.columns) + self.matrix_width

    @cached_property
    def _block_width(self) -> int | None:
        """The number of columns if all are numbers and have no `na_values`, and otherwise None.

        A finite matrix of this width needs no conversion.
        """
        columns = self._flat.columns
        is_plain = all(column.type is ColumnType.NUMBER and not column.rules.na_values for column in columns)
        return len(columns) if is_plain and columns else None

    @cached_property
    def _record_encoder(self) -> RecordEncoder | None:
        is_supported = (
            self.named
            and not (self.texts or self.vectors)
            and all(column.rules.value_type is None for column in self.columns)
        )
        return RecordEncoder(self.numbers, self.categories) if is_supported else None

    def encode(self, X: Rows, unseen: Counter[str] | None = None, reader: str = "the model") -> Table:
        """Encode rows as the training rows were encoded.

        Values of a category that training did not see are counted by column into `unseen` or, if that is None, give a
        warning. `reader` names the estimator in the error about a wrong number of columns.
        """
        if is_stored_matrix(X) and X.shape[1] == self._block_width and all_finite(X := kernel_ready(X)):
            # The general path below gives the same table, but its overhead would dominate for a single row.
            return Table(X, np.empty((len(X), 0), np.int32))
        if type(X) is dict and self._record_encoder and (table := self._record_encoder.encode(X)) is not None:
            return table
        frame = Frame.of([X] if self._is_record_with_vector(X) else X)
        if (schema := self.for_table(frame.names)) is not self:
            return schema.encode(frame, unseen, reader)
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
            factors = [without_markers(values, frame.options.typed_markers) for values in factors]
        corpora = [corpus_of(frame, positions[text.name], text) for text in self.texts]
        table = self._table(frame, positions, factors, corpora)
        are_integers = frame.are_integers([positions[column.name] for column in self._numeric_columns])
        if not are_integers and not all_finite(table.stored_numbers):
            self._refuse_infinity(table.stored_numbers)
        if table.codes.size and table.codes.min() == UNSEEN:
            self._refuse_collections(frame, positions, table.codes)
            counts = (table.codes == UNSEEN).sum(axis=0).tolist()
            by_column = Counter({column.name: n for column, n in zip(self.categories, counts, strict=True) if n})
            if unseen is None:
                warn_of_unseen(by_column)
            else:
                unseen.update(by_column)
        return table

    def check_forced_types(self, options: ReadOptions, names: Sequence[str], positions: Mapping[str, int]) -> None:
        """Raise `ParameterError` if an option would give a column a different type than it had in training."""
        if not (options.numeric or options.date_formats):
            return
        for name, position in positions.items():
            forced = options.forced_type(names[position])
            trained = self.column(name).value_type
            if forced not in (None, trained):
                raise ParameterError(
                    f"Column {quote(name)} was a {trained} in training, so it cannot be a {forced} now. "
                    "Fit the model again with that option."
                )

    def extended(self, frame: Frame, reader: str) -> "Schema":
        """Return the schema with the levels and words that further rows add. They follow the others, unsorted."""
        if not (self.categories or self.texts):
            return self
        positions = self.locate(frame.names, frame.width, reader)
        frame = converted(frame, {positions[column.name]: column for column in self._parsed_columns})

        def extend(column: Column) -> Column:
            if column.type is ColumnType.CATEGORY:
                factors = without_markers(factorize(frame.values(positions[column.name])), frame.options.typed_markers)
                new = [level for level in levels_present(factors) if column.code(level) == UNSEEN]
                refuse_many_levels(len(column.levels) + len(new), column.name)
            elif column.type is ColumnType.TEXT and column.encoding.can_grow:
                new = [
                    word
                    for word in corpus_of(frame, positions[column.name], column).terms()
                    if word not in column.vocabulary
                ]
                refuse_many_words(len(column.levels) + len(new), column.name)
            else:
                return column
            return replace(column, levels=(*column.levels, *new)) if new else column

        return replace(self, columns=tuple(map(extend, self.columns)))

    def warn_of_new_words(self, frame: Frame) -> None:
        """Warn if further training rows have words outside the vocabulary, which the first rows fixed."""
        for text in self.texts:
            corpus = corpus_of(frame, self.locate(frame.names, frame.width)[text.name], text)
            if new := [word for word in corpus.terms() if word not in text.vocabulary]:
                message = (
                    f"{len(new):,} term(s) of {quote(text.name)} are left out, as the first rows fixed the vocabulary."
                )
                advice = "To learn every word, call fit on all the rows. Pass a file if they do not fit in memory."
                warnings.warn(f"{message} {advice}", DataWarning, stacklevel=5)

    def decode(self, table: Table, row: int) -> dict[str, Any]:
        """Return one encoded row as plain Python values, by column name.

        A missing value is None, and a vector is a list. From the sparse block, only the non-zero entries are included.
        """
        dense: dict[str, Any] = {}
        numbers = iter(table[row : row + 1].numbers[0])
        for column in self._numeric_columns:
            elements = [element.value(next(numbers)) for element in column.elements]
            dense[column.name] = elements if column.type is ColumnType.VECTOR else elements[0]
        own_codes = table.codes[row, : len(self.categories)]  # naive Bayes may have added codes for its numbers
        for column, code in zip(self.categories, own_codes, strict=True):
            dense[column.name] = column.value(code)
        values, columns, _ = table[row : row + 1].csr
        sparse = {self.sparse_names[j]: value for j, value in zip(columns.tolist(), values.tolist(), strict=True)}
        return {name: dense[name] for name in self.positions if name in dense} | sparse

    def term_counts(self, table: Table) -> list[TermCounts]:
        """Split the table's sparse block into the word counts of each text column."""
        if not self.texts:
            return []
        from scipy.sparse import csc_array

        matrix = csc_array((len(table), 0) if table.sparse is None else table.sparse)
        return [
            TermCounts(text.levels, matrix[:, span]) for text, span in zip(self.texts, self.word_spans, strict=True)
        ]

    def locate(self, names: Sequence[str] | None, width: int, reader: str = "the model") -> Mapping[str, int]:
        """Return the position of each training column in a new table that has these names and this width.

        Columns are matched by name, or by position if either table has no names.
        """
        if names is None or not (self.named or set(names) >= set(self.positions)):
            self._check_width(width, reader)
            return self.positions
        # A name that exactly matches one training column cannot also be a loose match for another.
        exact = {name: j for j, name in enumerate(names) if name in self.positions}
        lookup = Lookup([None if name in exact else name for name in names])
        positions = {name: exact[name] if name in exact else lookup.find(name) for name in self.positions}
        found = {name: position for name, position in positions.items() if position is not None}
        n_matches = Counter(found.values())
        if missing := [name for name in positions if name not in found or n_matches[found[name]] > 1]:
            subject = "column {} is" if len(missing) == 1 else "columns {} are"
            is_headerless = missing[0].startswith("column_") and missing[0].removeprefix("column_").isdecimal()
            advice = "Add or rename columns to match."
            if is_headerless:
                advice += " For a file with no header, pass --no-header (header=False in fastclf.scan)."
            raise DataError(f"the training {subject.format(listing(missing))} missing. {advice}")
        return found

    def _check_width(self, width: int, reader: str) -> None:
        if width != self.width:
            problem = f"X has {width} features, but {reader} is expecting {self.width} features as input."
            advice = " If its one column holds vectors, pass them as a matrix, or fit on such a column too."
            raise DataError(problem + advice if width == 1 and not self.vectors else problem)

    def _table(
        self, frame: Frame, positions: Mapping[str, int], factors: Sequence[Factors], corpora: Sequence[Corpus]
    ) -> Table:
        """Assemble a table from the frame's converted numbers, its factorized categories and its word counts."""
        numbers = frame.numbers([positions[column.name] for column in self._numeric_columns])
        markers = None if frame.options.na_values is None else ()  # The user's markers have been applied already.
        codes = np.empty((len(frame), len(factors)), np.int32)
        code_tables = [
            np.array([column.code(value, markers) for value in values.distinct], np.int32)
            for column, values in zip(self.categories, factors, strict=True)
        ]

        def recode(rows: slice) -> None:
            interleave_codes([values.indices[rows] for values in factors], code_tables, codes[rows])

        if factors:
            map_blocks(recode, n_rows=len(codes), width=min(len(factors), MAX_INTERLEAVE_WIDTH))
        counts = [
            text.encoding.matrix(corpus, text.vocabulary) for text, corpus in zip(self.texts, corpora, strict=True)
        ]
        return Table(numbers, codes, side_by_side(counts))

    def _refuse_collections(self, frame: Frame, positions: Mapping[str, int], codes: Integers) -> None:
        """Raise `DataError` if a categorical cell holds a list, a dict or an array.

        Such a cell was most likely meant as several rows, so it is not treated as an unseen level.
        """
        for column, column_codes in zip(self.categories, codes.T, strict=True):
            values = frame.values(positions[column.name])
            if isinstance(values, np.ndarray) and values.dtype.kind == "O":
                for row in np.flatnonzero(column_codes == UNSEEN).tolist():
                    if isinstance(values[row], list | dict | np.ndarray):
                        raise DataError(
                            f"the cell is a {type(values[row]).__name__}, {ONE_VALUE_EXPECTED}", column.name, row
                        )

    def _refuse_infinity(self, numbers: Floats) -> None:
        """Raise `DataError` for the first infinite value, if there is one."""
        n_rows, width = numbers.shape

        def first_infinity(rows: slice) -> tuple[int, int] | None:
            is_infinite = np.isinf(numbers[rows])
            if not is_infinite.any():
                return None
            return divmod(rows.start * width + int(is_infinite.argmax()), width)

        infinite_cells = [cell for cell in map_blocks(first_infinity, n_rows, width) if cell is not None]
        if infinite_cells:
            row, j = infinite_cells[0]
            problem = f"{numbers[row, j]} is not a finite number. Correct it, or make it a missing value."
            raise DataError(problem, self.numbers[j].name, row)


def warn_of_unseen(counts: Mapping[str, int]) -> None:
    """Give one warning for all the categorical values that training did not see, given their counts by column."""
    if counts:
        where = ", ".join(f"{n:,} in {quote(name)}" for name, n in Counter(counts).most_common(_MAX_COLUMNS_LISTED))
        ellipsis = ", ..." if len(counts) > _MAX_COLUMNS_LISTED else ""
        message = f"Categories not seen in training: {where}{ellipsis}."
        warnings.warn(message, UnseenCategoryWarning, stacklevel=2)


def corpus_of(frame: Frame, position: int, column: Column) -> Corpus:
    """Return the word counts of a text column. A streamed fit has counted them already."""
    values: Any = frame.values(position)
    if isinstance(values, Corpus):
        return values
    return Corpus.of(as_documents(values, frame.name(position)), column.encoding.analyzer, frame.name(position))
