"""Predict on a cluster. Each worker reads a part of the input, and writes a part of the output.

Beside each finished part is a receipt, which says from what it was made. A rerun skips the parts whose
receipts still hold, and removes all others, so a folder never mixes two runs.
"""

import hashlib
import json
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

import fastclf
from fastclf.batch import cluster
from fastclf.batch.read_stats import ChunkStats, Progress, collecting_stats
from fastclf.batch.scoring import Scorer, scorer_for
from fastclf.errors import ParameterError
from fastclf.io.atomic import replacing
from fastclf.io.chunks import Block, Chunk, Locations
from fastclf.io.model_file import digest, model_checksum
from fastclf.io.output import Format, warn_of_guarded, writing
from fastclf.io.overwriting import would_harm
from fastclf.io.paths import refuse_change
from fastclf.io.small_files import stream_blocks
from fastclf.io.tables import Files, Part
from fastclf.models.base import Fitted

RECEIPTS, SUCCESS = "_receipts", "_SUCCESS"


class Receipt(NamedTuple):
    chunks: list[ChunkStats]
    n_guarded: int
    is_earlier: bool


@dataclass(frozen=True)
class Output:
    """One part of the output."""

    path: Path
    stamp: str
    """A hash of all that decides its content."""

    @property
    def _receipt(self) -> Path:
        return self.path.parent / RECEIPTS / f"{self.path.name}.json"

    def receipt(self) -> Receipt | None:
        with suppress(OSError, ValueError, LookupError, TypeError):
            saved = json.loads(self._receipt.read_bytes())
            if (saved["stamp"], saved["size"]) == (self.stamp, self.path.stat().st_size):
                return Receipt(list(map(ChunkStats.from_json, saved["chunks"])), saved["n_guarded"], is_earlier=True)
        return None

    def sign(self, chunks: list[ChunkStats], n_guarded: int) -> Receipt:
        saved = {"stamp": self.stamp, "size": self.path.stat().st_size, "chunks": list(map(vars, chunks))}
        with replacing(self._receipt) as stream:
            stream.write(json.dumps(saved | {"n_guarded": n_guarded}).encode())
        return Receipt(chunks, n_guarded, is_earlier=False)


def _plan(
    fitted: Fitted, files: Files, keep: Sequence[str], offset: str | None, folder: Path, format: Format, part_bytes: int
) -> tuple[Scorer, list[tuple[Part, Output]]]:
    """Cut the input into parts, and leave in the folder only what is finished for them."""
    if folder.is_file() or (folder.is_dir() and any(folder.iterdir()) and not (folder / RECEIPTS).is_dir()):
        raise ParameterError(f"With --scheduler the output is a folder of parts, and {folder} holds something else.")
    earlier = [folder / SUCCESS, *folder.glob("part-*"), *folder.glob(f"{RECEIPTS}/part-*")]
    if would_harm(files.path, map(str, [folder / _part_name(0, format), *earlier])):
        raise ParameterError(f"The parts in {folder} are inputs of this command, or would be. Choose another folder.")
    with scorer_for(fitted, files, keep, {"offset": offset}) as (scorer, _):
        parser = scorer.parser
    reading = [asdict(parser.options), [asdict(column.rules) for column in parser.columns.values()], parser.sets_aside]
    job = [digest(fitted), reading, scorer.named, scorer.kept, asdict(format)]
    work = []
    for i, part in enumerate(files.parts(parser.header, part_bytes)):
        stamp = hashlib.sha256(json.dumps([job, part]).encode()).hexdigest()
        work.append((part, Output(folder / _part_name(i, format), stamp)))
    (folder / RECEIPTS).mkdir(parents=True, exist_ok=True)
    finished = {output.path.name for _, output in work if output.receipt()}
    for path in earlier:
        if path.name.removesuffix(".json") not in finished:
            path.unlink(missing_ok=True)
    return scorer, work


def _part_name(index: int, format: Format) -> str:
    return f"part-{index:05}.{format.name}{format.compression}"


def _score(files: Files, scorer: Scorer, format: Format, fitted: Fitted, part: Part, output: Output) -> Receipt:
    if receipt := output.receipt():
        return receipt
    header, chunks = scorer.parser.header, []
    render = partial(scorer.rendered, fitted, format, lambda *_: None)
    with writing(str(output.path), format) as writer:
        for rows, stats in stream_blocks(render, files.blocks(part, header, scorer.parser.selection)):
            writer.write(rows)
            chunks.append(stats)
        if not chunks:
            nothing = (
                pl.DataFrame(schema=dict.fromkeys(header.names, pl.String)),
                Locations(part.path, "", np.empty(0, int)),
            )
            writer.write(render(Block.of(Chunk(*nothing), None))[0])
    return output.sign(chunks, writer.n_guarded)


def _finish(fitted: Fitted, folder: Path, work: list[tuple[Part, Output]]) -> None:
    """Check that every input is unchanged and every part is there, and only then record the job as a success."""
    inputs: dict[str, dict[str, Any]] = {}
    parts, rows = [], Counter[str]()
    for part, output in work:
        refuse_change(part.path, part.state)
        if (receipt := output.receipt()) is None:
            raise OSError(f"{output.path} was changed or removed during the job. Run the command again.")
        counts = {
            "read": sum(chunk.n_source_rows for chunk in receipt.chunks),
            "written": sum(chunk.n_rows for chunk in receipt.chunks),
            "rejected": sum(len(chunk.bad_rows) for chunk in receipt.chunks),
        }
        rows.update(counts, blank=counts["read"] - counts["written"] - counts["rejected"])
        own = inputs.setdefault(part.path, {"path": part.path, "bytes": part.state and part.state.size, "rows": 0})
        own["rows"] += counts["read"]
        parts.append({"name": output.path.name, "rows": counts["written"]})
    for left_by_a_kill in folder.rglob(".part-*.partial"):
        left_by_a_kill.unlink(missing_ok=True)
    record = {
        "fastclf_version": fastclf.__version__,
        "model_checksum": model_checksum(fitted),
        "rows": rows,
        "inputs": list(inputs.values()),
        "parts": parts,
    }
    with replacing(folder / SUCCESS) as stream:
        stream.write(json.dumps(record, indent=2).encode())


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
    model, folder, remote = cluster.shared(fitted), Path(path).absolute(), files.for_workers()
    scorer, work = cluster.run(_plan, model, remote, keep, offset, folder, format, part_bytes)
    n_guarded = n_earlier = 0
    with collecting_stats(files, None, progress) as stats:
        scoring = cluster.tasks(partial(_score, remote, scorer, format), ([model, *each] for each in work))
        for receipt in cluster.in_order(scoring):
            for chunk in receipt.chunks:
                stats.add(chunk)
            stats.advance(sum(chunk.n_rows for chunk in receipt.chunks), 1 / len(work))
            n_guarded, n_earlier = n_guarded + receipt.n_guarded, n_earlier + receipt.is_earlier
    cluster.run(_finish, model, folder, work)
    warn_of_guarded(n_guarded)
    return stats.n_rows, len(work), n_earlier
