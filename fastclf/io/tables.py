"""Read a file, a folder or a pattern of files as one table. Each file's format is detected from its content."""

import glob
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from fastclf.core.forking import claim_polars
from fastclf.core.pickling import PicklesFieldsOnly
from fastclf.data import npy
from fastclf.data.frames import is_stored_index
from fastclf.data.scan import Scan
from fastclf.data.spelling import Lookup
from fastclf.errors import DataError, ParameterError, listing
from fastclf.io import remote, small_files, workbook
from fastclf.io.chunks import (
    ALL_COLUMNS,
    Block,
    Chunk,
    Columns,
    EmptyFileError,
    Reader,
    ReadRequest,
    Span,
)
from fastclf.io.delimited import read_delimited
from fastclf.io.formats import refuse_other_binary_format
from fastclf.io.header import is_nameless
from fastclf.io.json_lines import read_json_lines
from fastclf.io.lines import Lines
from fastclf.io.npy_files import read_npy
from fastclf.io.paths import (
    STANDARD_STREAM,
    FileState,
    as_path,
    file_states,
    is_pattern,
    name_of,
    partition_columns,
    refuse_changes,
    root_of,
)
from fastclf.io.streams import Stream

N_FETCHED_FILES = 64
"""The number of small remote files that are fetched at the same time."""

MAX_FETCHED_BYTES = 1 << 20
"""A remote file up to this size counts as small, and is fetched whole."""

ReadBlocks = Callable[[Columns], Iterator[Block]]


class Part(NamedTuple):
    """A file, or a span of one."""

    path: str
    state: FileState | None
    """The file's size and version when the job began."""
    span: Span | None = None


@dataclass(frozen=True)
class Header:
    """The columns of a table: those of its first file."""

    names: Sequence[str]
    request: ReadRequest
    """The request that found these names, which is used again for the other files."""
    partition_values: Mapping[str, Sequence[str | None]] = field(default_factory=dict)
    """The distinct values of each column that folders such as ``year=2024`` give."""
    has_names: bool = True

    @cached_property
    def positions(self) -> Mapping[str, int]:
        return {name: j for j, name in enumerate(self.names)}


@dataclass(frozen=True)
class Files(PicklesFieldsOnly):
    """The files that a scan of a path stands for."""

    scan: Scan

    @classmethod
    def of(cls, X: object) -> "Files":
        return cls(Scan.of(X))

    @cached_property
    def path(self) -> str:
        return as_path(self.scan.source)

    @cached_property
    def _root(self) -> str:
        return root_of(self.path)

    @property
    def name(self) -> str:
        return name_of(self.path)

    def for_workers(self) -> "Files":
        """Return the same files by an absolute path, since worker processes have another working directory.

        They cannot read this process's standard input, so that is refused.
        """
        if self.path == STANDARD_STREAM:
            raise ParameterError("Workers cannot read standard input. Give a path that they all can see.")
        if remote.is_url(self.path):
            return self
        folder = glob.escape(str(Path.cwd())) if is_pattern(self.path) else Path.cwd()
        return Files(replace(self.scan, source=str(Path(folder, self.path))))

    @contextmanager
    def open(self, wanted: Sequence[str], result_width: int = 1) -> Iterator[tuple[Header, ReadBlocks]]:
        """Yield the header, and a function that reads the blocks once.

        The `wanted` names help to find the header of a text file or a workbook. `result_width` is the number of values
        that will be computed for each row.
        """
        files = [Part(*each) for each in file_states(self.path).items()]
        paths = [file.path for file in files]
        request = ReadRequest(wanted, self.scan.options, result_width=result_width)
        for first, file in enumerate(files):
            with self._reader(file, request) as reader:
                if reader is not None:
                    header = Header(
                        reader.names, request, self._partition_values(paths, reader.names), reader.has_names
                    )
                    yield header, partial(self._all_blocks, reader, header, files[first:])
                    return
        raise EmptyFileError("the file is empty." if len(paths) == 1 else "every file is empty.", place=self.name)

    def _all_blocks(self, first: Reader, header: Header, files: list[Part], columns: Columns) -> Iterator[Block]:
        """Yield the blocks of all the files, joining small ones. `first` is the open reader of the first file."""
        sizes = [(file.state and file.state.size) or 1 for file in files]
        total = sum(sizes)

        def blocks_of_each_file() -> Iterator[Block]:
            later = (self._blocks(file, header, columns, content) for file, content in _with_contents(files[1:]))
            for size, blocks in zip(
                sizes, chain([_aligned(first, header, files[0].path, columns)], later), strict=True
            ):
                for block in blocks:
                    yield block._replace(fraction=block.fraction and block.fraction * size / total)

        with _refusing_changes(files, self.path):
            yield from small_files.joined(blocks_of_each_file())

    def _partition_values(self, paths: list[str], names: Sequence[str]) -> dict[str, Sequence[str | None]]:
        values = defaultdict[str, dict[str | None, None]](dict)
        for path in paths:
            for name, text in partition_columns(path, self._root).items():
                values[name][text] = None
        return {name: list(values[name]) for name in names if name in values}

    def parts(self, header: Header, n_bytes: int) -> list[Part]:
        """Return the table as parts of about `n_bytes` each, which `blocks` can read independently."""
        parts = []
        for path, state in file_states(self.path).items():
            with self._reader(Part(path, state), header.request) as reader:
                parts += [Part(path, state, span) for span in (reader.spans(n_bytes) if reader else ())]
        return parts

    def blocks(self, part: Part, header: Header, columns: Columns = ALL_COLUMNS) -> Iterator[Block]:
        """Yield the blocks of one part, checking before and after that its file has not changed."""
        refuse_changes({part.path: part.state})
        with _refusing_changes([part]):
            yield from self._blocks(part, header, columns)

    def _blocks(self, part: Part, header: Header, columns: Columns, content: bytes | None = None) -> Iterator[Block]:
        with self._reader(part, header.request._replace(span=part.span), content) as reader:
            yield from _aligned(reader, header, part.path, columns) if reader else ()

    @contextmanager
    def _reader(self, file: Part, request: ReadRequest, content: bytes | None = None) -> Iterator[Reader | None]:
        """Yield one file's reader, with the columns that its partition folders add, or None if it is empty."""
        claim_polars()
        with ExitStack() as stack:
            try:
                reader = _open_reader(Stream(file.path, stack, file.state, content), request)
            except EmptyFileError:
                reader = None
            partitions = partition_columns(file.path, self._root)
            if reader and (added := [name for name in partitions if name not in reader.names]):
                reader = _with_partition_columns(reader, added, self._root)
            yield reader


@contextmanager
def _refusing_changes(files: Sequence[Part], given: str | None = None) -> Iterator[None]:
    """Raise an error at the end of the `with` block if any of the files has changed.

    The check also follows an error, as a change explains a file that seems damaged or is gone.
    """
    states = {file.path: file.state for file in files}
    try:
        yield
    except (DataError, FileNotFoundError):
        refuse_changes(states, given)
        raise
    refuse_changes(states, given)


def _with_contents(files: Sequence[Part]) -> Iterator[tuple[Part, bytes | None]]:
    """Yield each file, with its content if it is small and at a URL. Several such are fetched at the same time."""
    for start in range(0, len(files), N_FETCHED_FILES):
        group = files[start : start + N_FETCHED_FILES]
        sizes = {path: state.size for path, state, _ in group if remote.is_url(path) and state and state.size}
        contents = remote.contents({url: size for url, size in sizes.items() if size <= MAX_FETCHED_BYTES})
        yield from ((file, contents.pop(file.path, None)) for file in group)


def _open_reader(stream: Stream, request: ReadRequest) -> Reader:
    """Detect a file's format from its first bytes, and return a reader for it."""
    if stream.start.startswith((b"PAR1", b"ARROW1\0", b"\xff\xff\xff\xff")):
        from fastclf.io.columnar import read_columnar  # imported late, as PyArrow is slow to import

        return read_columnar(stream, request)
    if stream.start.startswith(workbook.MAGIC_BYTES):
        return workbook.read_workbook(stream, request)
    if stream.start.startswith(npy.MAGIC_BYTES):
        return read_npy(stream, request)
    refuse_other_binary_format(stream.start, stream.name)
    text = Lines(stream, request)
    starts_like_json = re.match(rb'[\s\[]*\{\s*["}]', text.start)
    return read_json_lines(text, request) if starts_like_json else read_delimited(text, request)


def _with_partition_columns(reader: Reader, names: list[str], root: str) -> Reader:
    """Return a reader that also has the named columns, whose values come from folders such as ``year=2024``."""

    def add_columns(chunk: Chunk) -> Chunk:
        locations = chunk.locations
        by_file = [partition_columns(file, root) for file in locations.joined_files or [locations.file]]
        files = np.zeros(len(locations), np.uint32) if locations.file_indices is None else locations.file_indices
        columns = [pl.Series(name, [values[name] for values in by_file], pl.String).gather(files) for name in names]
        return replace(chunk, cells=chunk.cells.with_columns(columns))

    def blocks(columns: Columns) -> Iterator[Block]:
        return (block.then(add_columns, tuple(names)) for block in reader.blocks(columns))

    return reader._replace(names=[*reader.names, *names], blocks=blocks)


def _aligned(reader: Reader, header: Header, path: str, columns: Columns) -> Iterator[Block]:
    """Return a file's blocks, whose chunks have the header's columns, spelled as there, and perhaps others."""
    if list(reader.names) == list(header.names) and not reader.omits_missing_values:
        return reader.blocks(columns)
    if not (reader.has_names and header.has_names) and len(reader.names) != len(header.names):
        problem = f"it has {len(reader.names):,} columns, but the first file has {len(header.names):,}."
        raise DataError(f"{problem} Choose files that belong together.", place=name_of(path))
    lookup = Lookup(header.names)
    names_in_file = set(reader.names)
    found = {name: header.names[j] for name in reader.names if (j := lookup.find(name)) is not None}
    renames = {name: spelled for name, spelled in found.items() if spelled not in names_in_file}
    present = names_in_file.union(renames.values())
    missing = [name for name in header.names if not (name in present or is_nameless(name) or is_stored_index(name))]
    may_lack_columns = reader.omits_missing_values and 2 * len(found) > len(names_in_file)
    if len(set(renames.values())) < len(renames) or (missing and not may_lack_columns):
        problem = f"its columns are not those of the first file: {listing(missing or renames)}."
        raise DataError(
            f"{problem} Choose files that belong together, with a pattern such as 'folder/*.csv'.", place=name_of(path)
        )

    spellings = {spelled: name for name, spelled in renames.items()}
    file_columns = Columns(*({spellings.get(name, name) for name in names} for names in columns))

    def align(chunk: Chunk) -> Chunk:
        chunk = chunk.renamed(renames)
        present = {*chunk.cells.columns, *columns.skipped}
        absent = [name for name in header.names if name not in present]
        nulls = [pl.Series(name, dtype=pl.String).extend_constant(None, chunk.cells.height) for name in absent]
        return replace(chunk, cells=chunk.cells.with_columns(nulls), absent_columns=absent)

    return (block.then(align, "aligned") for block in reader.blocks(file_columns))
