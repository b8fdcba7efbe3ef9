"""Read a file, a folder or a pattern of files as one table. The content tells each file's format."""

import glob
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

import polars as pl

from fastclf.data.spelling import Lookup
from fastclf.errors import DataError, ParameterError, listing, quote, suggestion
from fastclf.io import workbook
from fastclf.io.cells import DATES, NUMBERS
from fastclf.io.chunks import NO_HINTS, Ask, Chunk, Dialect, Hints, Piece, Reader, Span, checked_encoding
from fastclf.io.delimited import read_delimited
from fastclf.io.header import is_nameless
from fastclf.io.json_lines import read_json_lines
from fastclf.io.lines import Lines
from fastclf.io.paths import STANDARD_STREAM, expand, is_pattern, partition_columns
from fastclf.io.streams import Stream, name_of
from fastclf.parameters import choice


class Part(NamedTuple):
    """A file, or a span of one."""

    path: str
    span: Span | None = None


@dataclass(frozen=True)
class Header:
    """The columns of a table: those of its first file."""

    name: str
    names: Sequence[str]
    typed: frozenset[str] = frozenset()
    """The columns whose format tells text from numbers and from gaps."""
    ask: Ask = field(default_factory=lambda: Ask((), Dialect()))
    """How it was found, and so how to find that of any other file."""

    @cached_property
    def positions(self) -> Mapping[str, int]:
        return {name: j for j, name in enumerate(self.names)}

    def columns(self, given: Sequence[str], purpose: str) -> list[str]:
        """Commas separate names, unless a column is called just that."""
        names = (name for each in given for name in ([each] if each in self.positions else each.split(",")) if name)
        return list(dict.fromkeys(self.column(name, purpose) for name in names))

    def column(self, name: str, purpose: str) -> str:
        """The table's own spelling of a column's name."""
        position = self.positions[name] if name in self.positions else Lookup(self.names).find(name)
        if position is None:
            problem = f"there is no column {quote(name)} {purpose}. {suggestion(name, self.names)}"
            raise DataError(problem, place=self.name)
        return self.names[position]


@dataclass(frozen=True)
class Files:
    """Where a table is, and how to read it. `fastclf.scan` makes one."""

    path: str
    dialect: Dialect = field(default_factory=Dialect)
    rejects: str | None = None
    """Where to write the rows that cannot be used; without it, the first is an error."""
    drop: Sequence[str] = ()

    @property
    def name(self) -> str:
        return name_of(self.path)

    def for_workers(self) -> "Files":
        """Other processes have another working folder, and no standard input of ours."""
        if self.path == STANDARD_STREAM:
            raise ParameterError("Workers cannot read standard input. Give a path that they all can see.")
        folder = glob.escape(str(Path.cwd())) if is_pattern(self.path) else Path.cwd()
        return replace(self, path=str(Path(folder, self.path)))

    @contextmanager
    def open(self, wanted: Sequence[str], result_width: int = 1) -> Iterator[tuple[Header, Iterator[Piece]]]:
        """The pieces can be read once. In text, the header is the line with the `wanted` names."""
        first, *others = paths = expand(self.path)
        sizes = [Path(path).stat().st_size for path in paths] if others else [1]
        ask = Ask(wanted, self.dialect, None, result_width)
        with self._reader(first, ask) as reader:
            header = Header(self.name, reader.names, reader.typed, ask)

            def pieces() -> Iterator[Piece]:
                total = sum(sizes)
                for i, path in enumerate(paths):
                    weight = sizes[i] / total
                    for parse, share in self.pieces(Part(path), header) if i else _aligned(reader, header, path):
                        yield Piece(parse, None if share is None else share * weight)

            yield header, pieces()

    def parts(self, header: Header, n_bytes: int) -> list[Part]:
        """The table in parts of about this size, which `pieces` can read apart."""
        parts = []
        for path in expand(self.path):
            with self._reader(path, header.ask) as reader:
                parts += [Part(path, span) for span in reader.spans(n_bytes)]
        return parts

    def pieces(self, part: Part, header: Header) -> Iterator[Piece]:
        with self._reader(part.path, header.ask._replace(span=part.span)) as reader:
            yield from _aligned(reader, header, part.path)

    @contextmanager
    def _reader(self, path: str, ask: Ask) -> Iterator[Reader]:
        with ExitStack() as stack:
            reader = _read(Stream(path, stack), ask)
            columns = {
                name: text for name, text in partition_columns(path, self.path).items() if name not in reader.names
            }
            pieces = (piece._replace(parse=partial(_with_columns, piece, columns)) for piece in reader.pieces)
            yield reader._replace(names=[*reader.names, *columns], pieces=pieces) if columns else reader


def scan(
    path: str | os.PathLike[str],
    *,
    drop: Sequence[str] = (),
    rejects: str | os.PathLike[str] | None = None,
    encoding: str = "utf-8",
    quoted: bool = True,
    decimal: str | None = None,
    dates: str | None = None,
    sheet: str | None = None,
    rename_duplicates: bool = False,
) -> Files:
    """A table in files, to pass as `X`. Nothing is read yet. Where the defaults will do, pass the path itself.

    Parameters
    ----------
    path : file, folder or pattern
    drop : list of names
        Columns not to learn from.
    rejects : path, optional
        Where to write the rows that cannot be read. Without it, the first is an error.
    encoding, quoted, decimal, dates, sheet, rename_duplicates
        As the command line's options of those names.

    Examples
    --------
    >>> import fastclf, pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = pathlib.Path(folder, "a.csv").write_text("id;size;kind\\n1;0,5;small\\n2;9,5;large\\n")
    ...     model = fastclf.LogisticRegression().fit(fastclf.scan(folder, drop=["id"]), "kind")
    >>> model.predict([[1]]).tolist()
    ['small']
    """
    decimal = decimal and choice("decimal", decimal, NUMBERS.readings)
    dates = dates and choice("dates", dates, DATES.readings)
    dialect = Dialect(checked_encoding(encoding), quoted, decimal, dates, sheet, rename_duplicates)
    names = [drop] if isinstance(drop, str) else drop
    return Files(os.fspath(path), dialect, None if rejects is None else os.fspath(rejects), tuple(names))


def _read(stream: Stream, ask: Ask) -> Reader:
    if stream.start.startswith((b"PAR1", b"ARROW1\0", b"\xff\xff\xff\xff")):
        from fastclf.io.columnar import read_columnar  # only now, as PyArrow would slow every start

        return read_columnar(stream, ask)
    if stream.start.startswith(workbook.MARKS):
        return workbook.read_workbook(stream, ask)
    text = Lines(stream, ask)
    return (read_json_lines if re.match(rb'[\s\[]*\{\s*["}]', text.start) else read_delimited)(text, ask)


def _with_columns(piece: Piece, columns: Mapping[str, str | None], hints: Hints = NO_HINTS) -> Chunk:
    values = [pl.lit(text, pl.String).alias(name) for name, text in columns.items()]
    chunk = piece.parse(hints)
    return replace(chunk, frame=chunk.frame.with_columns(values))


def _aligned(reader: Reader, header: Header, path: str) -> Iterator[Piece]:
    """Pieces whose chunks have the header's columns, by its spelling, and perhaps others."""
    if list(reader.names) == list(header.names) and not reader.omits_gaps:
        return reader.pieces
    lookup, own = Lookup(header.names), set(reader.names)
    found = {name: header.names[j] for name in reader.names if (j := lookup.find(name)) is not None}
    renames = {name: spelled for name, spelled in found.items() if spelled not in own}
    missing = [name for name in header.names if not (name in own or name in renames.values() or is_nameless(name))]
    if len(set(renames.values())) < len(renames) or (missing and not (reader.omits_gaps and 2 * len(found) > len(own))):
        problem = f"its columns are not those of the first file: {listing(missing or renames)}."
        raise DataError(
            f"{problem} Choose files that belong together, with a pattern such as 'folder/*.csv'.", place=path
        )

    def parse(piece: Piece, hints: Hints = NO_HINTS) -> Chunk:
        chunk = piece.parse(hints)
        frame = chunk.frame.rename(renames, strict=False)
        present = set(frame.columns)
        gaps = [
            pl.Series(n, dtype=pl.String).extend_constant(None, frame.height) for n in header.names if n not in present
        ]
        return replace(chunk, frame=frame.with_columns(gaps))

    return (piece._replace(parse=partial(parse, piece)) for piece in reader.pieces)
