"""Every format of output, and what is left when writing is cut off."""

import signal
import subprocess
import sys
import time
from pathlib import Path

import polars as pl
import pytest

from fastclf.io import lines
from fastclf.io.streams import zstd

ROWS = "id,x,y\n" + "".join(f"{'=' * (i == 7)}{i:05},{i % 9},{'ab'[i % 9 > 4]}\n" for i in range(300))
PREDICT = "predict", "model.fclf", "rows.csv", "--keep", "id"


@pytest.fixture(autouse=True)
def trained(cli, monkeypatch):
    monkeypatch.setattr(lines, "BLOCK_BYTES", 500)
    Path("rows.csv").write_text(ROWS)
    cli("fit", "rows.csv", "--target", "y", "--drop", "id", "-o", "model.fclf")


def from_sheet(path):
    from python_calamine import CalamineWorkbook

    names, *rows = CalamineWorkbook.from_path(path).get_sheet_by_index(0).to_python()
    return pl.DataFrame(rows, names, orient="row")


READERS = {
    "out.jsonl": pl.read_ndjson,
    "out.ndjson.gz": pl.read_ndjson,
    "out.arrow": pl.read_ipc,
    "OUT.PARQUET": pl.read_parquet,
    "out.xlsx": from_sheet,
    "out.tsv.zst": lambda path: pl.read_csv(zstd.decompress(Path(path).read_bytes()), separator="\t"),
}


@pytest.mark.quick_sample(every=4)
@pytest.mark.parametrize("name", READERS)
def test_every_format_holds_the_same_table(cli, name):
    cli(*PREDICT, "--verbatim", "-o", "plain.csv")
    cli(*PREDICT, *["--verbatim"] * ("tsv" in name), "-o", name)
    found, expected = READERS[name](name), pl.read_csv("plain.csv")
    assert found[:, :2].equals(expected[:, :2])
    assert found["p_b"].to_list() == pytest.approx(expected["p_b"].to_list(), rel=1e-15 * ("xlsx" in name), abs=0)
    assert found["id"][7] == "=00007"


@pytest.mark.parametrize("name", ["out.json", "out.parquet.gz", "out.csv.zip"])
def test_a_name_that_promises_another_format_is_refused(cli, name):
    assert "End its name in" in cli(*PREDICT, "-o", name, code=2).err


def command(*arguments):
    return [sys.executable, "-m", "fastclf", *arguments]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("signal_name", ["SIGTERM", "SIGKILL", "SIGINT"])
def test_a_kill_leaves_the_earlier_file(signal_name):
    how = getattr(signal, signal_name)
    Path("out.csv").write_text("earlier")
    with subprocess.Popen(
        command("predict", "model.fclf", "-", "-o", "out.csv"), stdin=subprocess.PIPE, bufsize=0
    ) as process:
        process.stdin.write(b"x\n")
        while not any(path.stat().st_size for path in Path().glob(".out.csv.*")):
            process.stdin.write(b"1.5\n" * 100_000)
            time.sleep(0.01)
        process.send_signal(how)
        process.stdin.close()
    assert process.returncode == (-how if how == signal.SIGKILL else 130)
    assert Path("out.csv").read_text() == "earlier"
    assert how == signal.SIGKILL or not list(Path().glob(".out.csv.*"))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["out.csv", "out.parquet", "out.xlsx"])
def test_a_full_disk_leaves_the_earlier_file(name):
    resource = pytest.importorskip("resource", reason="needs POSIX resource limits")
    Path(name).write_text("earlier")
    before = set(Path().iterdir())
    result = subprocess.run(
        command(*PREDICT, "-o", name),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)),
        capture_output=True,
        text=True,
    )
    assert (result.returncode, result.stderr.count("\n")) == (7, 1), result.stderr
    assert (Path(name).read_text(), set(Path().iterdir())) == ("earlier", before)


@pytest.mark.slow
def test_a_closed_pipe_ends_quietly():
    Path("rows.csv").write_text("id,x\n" + "1,2\n" * 100_000)
    with subprocess.Popen(
        command(*PREDICT, "--rejects", "bad.csv"), stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        assert process.stdout.readline() == b"id,prediction,p_a,p_b\n"
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 7)
    assert not list(Path().glob("*bad.csv*"))
