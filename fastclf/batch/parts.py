"""Predict on a cluster. Each worker reads a part of the input, and writes a part of the output.

Beside each finished part is a receipt, which says from what it was made. A rerun skips the parts whose
receipts still hold, and removes all others, so a folder never mixes two runs.
"""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

import fastclf
from fastclf.batch import cluster
from fastclf.batch.read_stats import ChunkStats, Progress, collecting_stats
from fastclf.batch.scoring import Scorer, scorer_for
from fastclf.errors import ParameterError
from fastclf.io.chunks import Block, Chunk, Locations
from fastclf.io.folders import Folder
from fastclf.io.model_file import digest, model_checksum
from fastclf.io.output import Format, Rendered, warn_of_guarded, writing
from fastclf.io.overwriting import would_harm
from fastclf.io.paths import name_of, refuse_changes
from fastclf.io.small_files import stream_blocks
from fastclf.io.tables import Files, Part
from fastclf.models.base import Fitted

RECEIPTS, SUCCESS = "_receipts", "_SUCCESS"

STARTED = f"{RECEIPTS}/started"
"""It marks the folder as ours before any part has a receipt."""


class Receipt(NamedTuple):
    chunks: list[ChunkStats]
    n_guarded: int
    is_earlier: bool


@dataclass(frozen=True)
class Output:
    """One part of the output."""

    folder: Folder
    name: str
    stamp: str
    """A hash of all that decides its content."""

    @property
    def path(self) -> str:
        return self.folder / self.name

    @property
    def receipt_name(self) -> str:
        return f"{RECEIPTS}/{self.name}.json"

    def receipt(self) -> Receipt | None:
        """Return the receipt if it still holds. A storage that fails is an error, and no reason to redo the part."""
        with suppress(FileNotFoundError, ValueError, LookupError, TypeError):
            saved = json.loads(self.folder.read(self.receipt_name))
            if (saved["stamp"], saved["size"]) == (self.stamp, self.folder.size(self.name)):
                return Receipt(list(map(ChunkStats.from_json, saved["chunks"])), saved["n_guarded"], is_earlier=True)
        return None

    def sign(self, chunks: list[ChunkStats], n_guarded: int) -> Receipt:
        saved = {"stamp": self.stamp, "size": self.folder.size(self.name), "chunks": list(map(vars, chunks))}
        self.folder.write(self.receipt_name, json.dumps(saved | {"n_guarded": n_guarded}).encode())
        return Receipt(chunks, n_guarded, is_earlier=False)


def _plan(
    fitted: Fitted,
    files: Files,
    keep: Sequence[str],
    offset: str | None,
    folder: Folder,
    format: Format,
    part_bytes: int,
) -> tuple[Scorer, Rendered, list[tuple[Part, Output]]]:
    """Cut the input into parts, and leave in the folder only what is finished for them."""
    earlier = _earlier_files(folder)
    if would_harm(files.path, [folder / name for name in (_part_name(0, format), SUCCESS, *earlier)]):
        problem = f"The parts in {folder.path} are inputs of this command, or would be."
        raise ParameterError(f"{problem} Choose another folder.")
    with scorer_for(fitted, files, keep, {"offset": offset}) as (scorer, blocks):
        parser, no_rows = scorer.parser, _no_rows(fitted, scorer, format, next(blocks, None))
    reading = [asdict(parser.options), [asdict(column.rules) for column in parser.columns.values()], parser.sets_aside]
    kept_types = [str(column.type) for column in no_rows.arrow_columns.values()]
    job = [digest(fitted), reading, kept_types, scorer.named, scorer.kept, asdict(format)]
    work = []
    for i, part in enumerate(files.parts(parser.header, part_bytes)):
        stamp = hashlib.sha256(json.dumps([job, name_of(part.path), part.state, part.span]).encode()).hexdigest()
        work.append((part, Output(folder, _part_name(i, format), stamp)))
    finished = [output for _, output in work if output.receipt_name in earlier and output.receipt()]
    folder.make_subfolder(RECEIPTS)
    folder.write(STARTED, b"")
    stale = earlier - {name for output in finished for name in (output.name, output.receipt_name)}
    for name in sorted(stale, key=lambda name: name != SUCCESS):
        folder.remove(name)
    return scorer, no_rows, work


def _no_rows(fitted: Fitted, scorer: Scorer, format: Format, first: Block | None) -> Rendered:
    """Return an empty output with the types that the table's first rows give. Every part starts with it."""
    no_rows = np.empty(0, np.intp)
    if first is None:
        cells = pl.DataFrame(schema=dict.fromkeys(scorer.parser.header.names, pl.String))
        chunk = Chunk(cells, Locations("", "", no_rows))
    else:
        chunk = first.split()
        chunk = Chunk(chunk.cells[no_rows], Locations("", "", no_rows), arrow_columns=chunk.take(no_rows).arrow_columns)
    return scorer.rendered(fitted, format, lambda *_: None, Block.of(chunk, None))[0]


def _earlier_files(folder: Folder) -> set[str]:
    """Return what earlier runs left in the folder. Refuse a folder that holds files, but none of ours."""
    names = [] if folder.is_file() else folder.names()
    if folder.is_file() or (names and not any(name.startswith(f"{RECEIPTS}/") for name in names)):
        raise ParameterError(
            f"With --scheduler the output is a folder of parts, and {folder.path} holds something else."
        )
    return {name for name in names if name == SUCCESS or re.fullmatch(f"({RECEIPTS}/)?part-[^/]*", name)}


def _part_name(index: int, format: Format) -> str:
    return f"part-{index:05}.{format.name}{format.compression}"


def _score(
    files: Files, scorer: Scorer, format: Format, no_rows: Rendered, fitted: Fitted, part: Part, output: Output
) -> Receipt:
    if receipt := output.receipt():
        return receipt
    header, chunks = scorer.parser.header, []
    render = partial(scorer.rendered, fitted, format, lambda *_: None)
    with writing(output.path, format) as writer:
        writer.write(no_rows)
        for rows, stats in stream_blocks(render, files.blocks(part, header, scorer.parser.selection)):
            writer.write(rows)
            chunks.append(stats)
    return output.sign(chunks, writer.n_guarded)


def _finish(fitted: Fitted, files: Files, folder: Folder, work: list[tuple[Part, Output]]) -> None:
    """Check that every input is unchanged and every part is there, and only then record the job as a success."""
    inputs: dict[str, dict[str, Any]] = {}
    parts, rows = [], Counter[str]()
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
        own = inputs.setdefault(
            part.path, {"path": name_of(part.path), "bytes": part.state and part.state.size, "rows": 0}
        )
        own["rows"] += counts["read"]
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
    fitted: Fitted,
    files: Files,
    keep: Sequence[str],
    offset: str | None,
    path: str,
    format: Format,
    part_bytes: int,
    progress: Progress,
) -> tuple[int, int, int]:
    """Gives the number of rows, of parts, and of the parts that an earlier run had finished."""
    model, folder, remote = cluster.shared(fitted), Folder.of(path), files.for_workers()
    scorer, no_rows, work = cluster.run(_plan, model, remote, keep, offset, folder, format, part_bytes)
    n_guarded = n_earlier = 0
    with collecting_stats(files, None, progress) as stats:
        scoring = cluster.tasks(partial(_score, remote, scorer, format, no_rows), ([model, *each] for each in work))
        for receipt in cluster.in_order(scoring):
            for chunk in receipt.chunks:
                stats.add(chunk)
            stats.advance(sum(chunk.n_rows for chunk in receipt.chunks), 1 / len(work))
            n_guarded, n_earlier = n_guarded + receipt.n_guarded, n_earlier + receipt.is_earlier
    cluster.run(_finish, model, remote, folder, work)
    warn_of_guarded(n_guarded)
    return stats.n_rows, len(work), n_earlier
