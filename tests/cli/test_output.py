"""Tests of every output format, and of what is left on disk when writing is interrupted."""

import os
import signal
import subprocess
import sys
import time
from decimal import Decimal
from pathlib import Path

import polars as pl
import pytest

from fastclf.batch.read_stats import ReadStats
from fastclf.io import lines
from fastclf.io.streams import zstd

ROWS = "id,x,y\n" + "".join(f"{'=' if i == 7 else ''}{i:05},{i % 9},{'b' if i % 9 > 4 else 'a'}\n" for i in range(300))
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
    flags = ["--verbatim"] if "tsv" in name else []
    cli(*PREDICT, *flags, "-o", name)
    found = READERS[name](name)
    expected = pl.read_csv("plain.csv")
    tolerance = 1e-15 if "xlsx" in name else 0
    assert found[:, :2].equals(expected[:, :2])
    assert found["p_b"].to_list() == pytest.approx(expected["p_b"].to_list(), rel=tolerance, abs=0)
    assert found["id"][7] == "=00007"


@pytest.mark.parametrize("name", ["out.json", "out.parquet.gz", "out.csv.zip"])
def test_an_unsupported_file_extension_is_refused(cli, name):
    assert "End its name in" in cli(*PREDICT, "-o", name, code=2).err


def command(*arguments):
    return [sys.executable, "-m", "fastclf", *arguments]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("signal_name", ["SIGTERM", "SIGKILL", "SIGINT", "SIGHUP"])
def test_a_kill_leaves_the_earlier_file(signal_name):
    signal_number = getattr(signal, signal_name)
    Path("out.csv").write_text("earlier")
    with subprocess.Popen(
        command("predict", "model.fclf", "-", "-o", "out.csv"),
        stdin=subprocess.PIPE,
        bufsize=0,
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),  # the tests may run under nohup
    ) as process:
        process.stdin.write(b"x\n")
        while not any(path.stat().st_size for path in Path().glob(".out.csv.*")):
            process.stdin.write(b"1.5\n" * 100_000)
            time.sleep(0.01)
        process.send_signal(signal_number)
        process.stdin.close()
    assert process.returncode == (-signal_number if signal_number == signal.SIGKILL else 130)
    assert Path("out.csv").read_text() == "earlier"
    assert signal_number == signal.SIGKILL or not list(Path().glob(".out.csv.*"))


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


@pytest.mark.parametrize(
    ("data", "output"),
    [
        ("d/**/*.csv", "d/x.csv"),
        ("d/**/*.csv", "d/new.csv"),
        ("d/**/*.csv", "d/a/b/new.csv"),
        ("d/*", "d/a/new.csv"),
        ("d/*.csv", "d/a/../x.csv"),
        ("d", "hard-link.csv"),
        ("d/*.csv", "hard-link.csv"),
    ],
)
def test_no_output_overwrites_an_input_or_becomes_one(cli, data, output):
    Path("d/a/b").mkdir(parents=True)
    Path("d/x.csv").write_text(ROWS)
    os.link("d/x.csv", "hard-link.csv")
    for flag in ("-o", "--rejects"):
        assert "is an input" in cli("predict", "model.fclf", data, flag, output, code=2).err
    assert (Path("d/x.csv").read_text(), len(list(Path("d").rglob("*.csv")))) == (ROWS, 1)
    cli("predict", "model.fclf", "d/*.csv", "-o", "d/a/beside.csv")


def shell(line):
    return subprocess.run(["sh", "-c", f'"$0" -m fastclf {line}', sys.executable], capture_output=True, text=True)


needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs a shell, and the devices of Linux")


@pytest.mark.slow
@needs_linux
@pytest.mark.parametrize(
    "line",
    [
        "predict model.fclf - -o rows.csv < rows.csv",
        "predict model.fclf rows.csv >> rows.csv",
        "fit - --target y -o rows.csv < rows.csv",
    ],
)
def test_an_input_is_not_overwritten_through_a_redirected_stream(line):
    assert (shell(line).returncode, Path("rows.csv").read_text()) == (2, ROWS)


@pytest.mark.slow
@needs_linux
@pytest.mark.parametrize("output", ["/dev/stdout >> job.log", "/dev/fd/3 3>> job.log"])
def test_a_descriptor_that_the_shell_opened_is_appended_to(cli, output):
    Path("job.log").write_text("earlier\n")
    assert shell(f"predict model.fclf rows.csv -o {output}").returncode == 0
    assert Path("job.log").read_text() == "earlier\n" + cli("predict", "model.fclf", "rows.csv").out


@pytest.mark.slow
@needs_linux
@pytest.mark.parametrize(
    ("line", "code"),
    [
        ("describe model.fclf > /dev/full", 7),
        ("--version > /dev/full", 7),
        ("predict model.fclf rows.csv > /dev/full", 7),
        ("describe model.fclf >&-", 7),
        ("predict model.fclf rows.csv >&-", 7),
        ("predict model.fclf - <&-", 7),
        ("predict model.fclf rows.csv -o out.csv >&-", 0),
        ("predict model.fclf rows.csv -o out.csv 2>&-", 0),
        ("predict model.fclf rows.csv -o out.csv 2> /dev/full", 0),
        ("describe rows.csv 2> /dev/full", 4),
    ],
)
def test_a_closed_or_full_stream_gives_a_documented_code(line, code):
    result = shell(line)
    assert (result.returncode, result.stdout, Path("out.csv").exists()) == (code, "", code == 0)
    assert result.stderr.count("\n") <= 1


@pytest.mark.parametrize("change", [lambda path: path.write_text(ROWS + "1,2,a\n"), lambda path: path.unlink()])
def test_an_input_that_changes_fails_the_job(cli, monkeypatch, change):
    monkeypatch.setattr("fastclf.batch.head.HEAD_ROWS", 10)
    add = ReadStats.add
    pending_changes = [change]

    def add_and_change_input_once(stats, chunk):
        add(stats, chunk)
        if pending_changes:
            pending_changes.pop()(Path("rows.csv"))

    monkeypatch.setattr(ReadStats, "add", add_and_change_input_once)
    assert "rows.csv: the file changed" in cli(*PREDICT, "-o", "out.csv", code=3).err
    assert not Path("out.csv").exists()


@pytest.mark.parametrize(
    ("first", "later", "kept"),
    [
        ([5], ["007"], None),
        ([5], [1.5], None),
        ([0.5], [2**53 + 1], None),
        (["007"], [5], ["007", "5"]),
        ([5], [None], [5, None]),
    ],
)
def test_a_kept_column_keeps_its_values_across_files_or_is_an_error(cli, first, later, kept):
    Path("in").mkdir()
    for name, ids in (("1", first), ("2", later)):
        pl.DataFrame({"id": ids, "x": [1]}).write_parquet(f"in/{name}.parquet")
    result = cli("predict", "model.fclf", "in", "--keep", "id", "-o", "out.parquet", code=0 if kept else 3)
    if kept:
        assert pl.read_parquet("out.parquet")["id"].to_list() == kept
    else:
        assert 'column "id"' in result.err


def test_a_sheet_gets_numbers_that_it_would_round_as_text(cli):
    amounts = [Decimal("12345678901234.5678"), Decimal("1.5000")]
    pl.DataFrame({"id": [2**62 + 1, 7], "amount": amounts, "x": [1, 2]}).write_parquet("in.parquet")
    cli("predict", "model.fclf", "in.parquet", "--keep", "id,amount", "-o", "out.xlsx")
    from python_calamine import CalamineWorkbook

    _, *rows = CalamineWorkbook.from_path("out.xlsx").get_sheet_by_index(0).to_python()
    assert [row[:2] for row in rows] == [[str(2**62 + 1), str(amounts[0])], [7, 1.5]]


FORKING = """
import multiprocessing, fastclf

def outcome(X):
    try:
        return len(model.predict(X))
    except fastclf.errors.ParameterError as error:
        return "spawn" in str(error)

def n_levels():
    return len(fastclf.NaiveBayes().fit({"code": ["1", "2"], "y": [0, 1]}, "y").fitted_.schema.columns[0].levels)

model = fastclf.load("model.fclf")
inputs = ["rows.csv", {"x": "$1,200"}, {"x": 1.5}, {"x": ["1.250", "?"]}]
for _ in range(2):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        print(pool.map_async(outcome, inputs).get(60), pool.apply_async(n_levels).get(60))
    model.predict("rows.csv")
"""


@pytest.mark.slow
@needs_linux
def test_a_forked_child_reads_its_input_or_fails_at_once_with_the_reason(python):
    assert python("-c", FORKING) == "[300, 1, 1, 2] 2\n[True, True, 1, 2] 2\n"
