"""Predict on a cluster. Each task reads one part of the input, and writes one part file of the output.

Each finished part has a receipt: a JSON file with a hash of the model, input and options that it was made from. A rerun
skips the parts whose receipts are still valid, and removes all others, so a folder never mixes two runs.
"""

import hashlib
import json
import re
from collections import Counter
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

import fastclf
from fastclf.batch import cluster
from fastclf.batch.read_stats import ChunkStats, Progress, collecting_stats
from fastclf.batch.scoring import Output, Scorer, scorer_writing
from fastclf.errors import ParameterError
from fastclf.io.chunks import Block, Chunk, Locations
from fastclf.io.folders import Folder
from fastclf.io.model_file import digest, model_checksum
from fastclf.io.output import Format, Rendered, warn_of_escaped_formulas, writing
from fastclf.io.overwriting import would_overwrite_input
from fastclf.io.paths import name_of, refuse_changes
from fastclf.io.small_files import stream_blocks
from fastclf.io.tables import Files, Part
from fastclf.models.base import Fitted

RECEIPTS = "_receipts"
"""The subfolder that holds the receipts."""

SUCCESS = "_SUCCESS"
"""The file that is written last, and records that the whole job succeeded."""

STARTED = f"{RECEIPTS}/started"
"""An empty file that marks the folder as fastclf's output before any part has a receipt."""


class Receipt(NamedTuple):
    """The statistics of a finished part."""

    chunks: list[ChunkStats]
    n_escaped: int
    """The number of cells that were escaped so that a spreadsheet does not run them as formulas."""
    is_from_earlier_run: bool


@dataclass(frozen=True)
class OutputPart:
    """One part of the output."""

    folder: Folder
    name: str
    content_hash: str
    """A hash of everything that determines the part's content."""

    @property
    def path(self) -> str:
        return self.folder / self.name

    @property
    def receipt_name(self) -> str:
        return f"{RECEIPTS}/{self.name}.json"

    def receipt(self) -> Receipt | None:
        """Return the part's receipt, or None if it is absent, damaged or out of date.

        A failure of the storage itself is raised, as it is no reason to redo the part.
        """
        with suppress(FileNotFoundError, ValueError, LookupError, TypeError):
            saved = json.loads(self.folder.read(self.receipt_name))
            if (saved["stamp"], saved["size"]) == (self.content_hash, self.folder.size(self.name)):
                return Receipt(
                    list(map(ChunkStats.from_json, saved["chunks"])), saved["n_escaped"], is_from_earlier_run=True
                )
        return None

    def write_receipt(self, chunks: list[ChunkStats], n_escaped: int) -> Receipt:
        saved = {"stamp": self.content_hash, "size": self.folder.size(self.name), "chunks": list(map(vars, chunks))}
        self.folder.write(self.receipt_name, json.dumps(saved | {"n_escaped": n_escaped}).encode())
        return Receipt(chunks, n_escaped, is_from_earlier_run=False)


def _plan(
    fitted: Fitted, files: Files, offset: str | None, folder: Folder, job_output: Output, part_bytes: int
) -> tuple[Scorer, Rendered, list[tuple[Part, OutputPart]]]:
    """Split the input into parts, and remove from the folder any earlier output that is not valid for them.

    Return the scorer, an output with no rows, and each part of the input paired with its part of the output.
    """
    format = job_output.format
    earlier = _earlier_files(folder)
    if would_overwrite_input(files.path, [folder / name for name in (_part_name(0, format), SUCCESS, *earlier)]):
        problem = f"The parts in {folder.path} are inputs of this command, or would be."
        raise ParameterError(f"{problem} Choose another folder.")
    with scorer_writing(fitted, files, offset, job_output) as (scorer, blocks):
        parser = scorer.parser
        empty_output = _empty_output(fitted, scorer, job_output, next(blocks, None))
    read_settings = [
        asdict(parser.options),
        [asdict(column.rules) for column in parser.columns.values()],
        parser.collects_rejects,
    ]
    kept_types = [str(column.type) for column in empty_output.arrow_columns.values()]
    job = [
        digest(fitted),
        read_settings,
        kept_types,
        scorer.named,
        scorer.kept,
        asdict(format),
        repr(job_output.results),
    ]
    work = []
    for i, part in enumerate(files.parts(parser.header, part_bytes)):
        content_hash = hashlib.sha256(json.dumps([job, name_of(part.path), part.state, part.span]).encode()).hexdigest()
        work.append((part, OutputPart(folder, _part_name(i, format), content_hash)))
    finished = [output for _, output in work if output.receipt_name in earlier and output.receipt()]
    folder.make_subfolder(RECEIPTS)
    folder.write(STARTED, b"")
    stale = earlier - {name for output in finished for name in (output.name, output.receipt_name)}
    for name in sorted(stale, key=lambda name: name != SUCCESS):  # the success marker is removed first
        folder.remove(name)
    return scorer, empty_output, work


def _empty_output(fitted: Fitted, scorer: Scorer, job_output: Output, first: Block | None) -> Rendered:
    """Return an output with no rows, and the column types of the table's first rows. Every part starts with it."""
    no_rows = np.empty(0, np.intp)
    if first is None:
        cells = pl.DataFrame(schema=dict.fromkeys(scorer.parser.header.names, pl.String))
        chunk = Chunk(cells, Locations("", "", no_rows))
    else:
        chunk = first.split()
        chunk = Chunk(chunk.cells[no_rows], Locations("", "", no_rows), arrow_columns=chunk.take(no_rows).arrow_columns)
    return scorer.rendered(fitted, job_output, lambda *_: None, Block.of(chunk, None))[0]


def _earlier_files(folder: Folder) -> set[str]:
    """Return the files that earlier runs left in the folder. Refuse a folder that has files but is not our output."""
    names = [] if folder.is_file() else folder.names()
    if folder.is_file() or (names and not any(name.startswith(f"{RECEIPTS}/") for name in names)):
        raise ParameterError(
            f"With --scheduler the output is a folder of parts, and {folder.path} holds something else."
        )
    return {name for name in names if name == SUCCESS or re.fullmatch(f"({RECEIPTS}/)?part-[^/]*", name)}


def _part_name(index: int, format: Format) -> str:
    return f"part-{index:05}.{format.name}{format.compression}"


def _score(
    files: Files,
    scorer: Scorer,
    job_output: Output,
    empty_output: Rendered,
    fitted: Fitted,
    part: Part,
    output: OutputPart,
) -> Receipt:
    """Score one part and write it with its receipt, unless it has a valid receipt already."""
    if receipt := output.receipt():
        return receipt
    header = scorer.parser.header
    chunks = []
    render = partial(scorer.rendered, fitted, job_output, lambda *_: None)
    with writing(output.path, job_output.format) as writer:
        writer.write(empty_output)
        for rows, stats in stream_blocks(render, files.blocks(part, header, scorer.parser.selection)):
            writer.write(rows)
            chunks.append(stats)
    return output.write_receipt(chunks, writer.n_escaped)


def _finish(fitted: Fitted, files: Files, folder: Folder, work: list[tuple[Part, OutputPart]]) -> None:
    """Check that every input is unchanged and every part is there, and only then record the job as a success."""
    inputs: dict[str, dict[str, Any]] = {}
    parts = []
    rows = Counter[str]()
    refuse_changes({part.path: part.state for part, _ in work}, files.path)
    for part, output in work:
        if (receipt := output.receipt()) is None:
            raise OSError(f"{output.path} was changed or removed during the job. Run the command again.")
        counts = {
            "read": sum(chunk.n_source_rows for chunk in receipt.chunks),
            "written": sum(chunk.n_rows for chunk in receipt.chunks),
            "rejected": sum(len(chunk.bad_rows) for chunk in receipt.chunks),
        }
        rows.update(counts, blank=counts["read"] - counts["written"] - counts["rejected"])
        input_record = inputs.setdefault(
            part.path, {"path": name_of(part.path), "bytes": part.state and part.state.size, "rows": 0}
        )
        input_record["rows"] += counts["read"]
        parts.append({"name": output.name, "rows": counts["written"]})
    for name in folder.names():
        if re.search(r"(^|/)\.part-[^/]*\.partial$", name):  # a worker was killed while writing it
            folder.remove(name)
    record = {
        "fastclf_version": fastclf.__version__,
        "model_checksum": model_checksum(fitted),
        "rows": rows,
        "inputs": list(inputs.values()),
        "parts": parts,
    }
    folder.write(SUCCESS, json.dumps(record, indent=2).encode())


def write_parts(
    fitted: Fitted, files: Files, offset: str | None, output: Output, part_bytes: int, progress: Progress
) -> tuple[int, int, int]:
    """Write each row's results to a folder of parts, on a cluster.

    Return the number of rows, the number of parts, and how many of the parts an earlier run had finished.
    """
    model = cluster.shared(fitted)
    folder = Folder.of(output.path)
    worker_files = files.for_workers()
    scorer, empty_output, work = cluster.run(_plan, model, worker_files, offset, folder, output, part_bytes)
    n_escaped = n_earlier = 0
    with collecting_stats(files, None, progress) as stats:
        scoring = cluster.tasks(
            partial(_score, worker_files, scorer, output, empty_output), ([model, *each] for each in work)
        )
        for receipt in cluster.in_order(scoring):
            for chunk in receipt.chunks:
                stats.add(chunk)
            stats.advance(sum(chunk.n_rows for chunk in receipt.chunks), 1 / len(work))
            n_escaped += receipt.n_escaped
            if receipt.is_from_earlier_run:
                n_earlier += 1
    cluster.run(_finish, model, worker_files, folder, work)
    warn_of_escaped_formulas(n_escaped)
    return stats.n_rows, len(work), n_earlier
