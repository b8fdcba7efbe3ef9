"""Tables, outputs and models on a real S3 server, on one machine and on a cluster."""

import gzip
import io
import json
import os
import signal
import subprocess
import sys
import time
import traceback
import uuid
from contextlib import closing
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from distributed import Client
from s3fs import S3FileSystem

import fastclf
from bench.cluster import local_cluster
from fastclf.errors import StorageError
from fastclf.io import chunks, remote
from fastclf.io.atomic import replacing
from tests.batch.s3 import ACCESS_KEY, SECRET_KEY, Relay, client_of, s3_server, use_server
from tests.samples import sorted_table

pytestmark = pytest.mark.slow

ROWS = sorted_table(900).drop("visits", "weight", "exposure").with_row_index("id")


@pytest.fixture(scope="module")
def port():
    with s3_server() as (port, _):
        yield port


@pytest.fixture
def relay(port, monkeypatch):
    """Route fastclf's requests to the server through a relay, which records them and can fail."""
    with closing(Relay(port)) as relay:
        use_server(relay.port, monkeypatch)
        yield relay
    S3FileSystem.clear_instance_cache()


@pytest.fixture
def s3(port, relay):
    """Return a client for the tests' own use, which goes straight to the server."""
    return client_of(port)


@pytest.fixture
def bucket(s3, cli):
    """Return the URL of an empty bucket. Also write the rows, a model and its predictions to the local folder."""
    s3.mkdir(name := uuid.uuid4().hex)
    ROWS.write_parquet("rows.parquet")
    cli("fit", "rows.parquet", "--target", "grade", "--drop", "id", "-o", "model.fclf")
    cli("predict", "model.fclf", "rows.parquet", "--keep", "id", "-o", "expected.parquet")
    return f"s3://{name}"


def as_bytes(table, format, **options):
    getattr(table, f"write_{format}")(buffer := io.BytesIO(), **options)
    return buffer.getvalue()


def put_partitioned(s3, folder, table=ROWS):
    for (colour,), rows in table.group_by("colour"):
        for i, part in enumerate(rows.drop("colour").iter_slices(100)):
            name = f"colour={colour or '__HIVE_DEFAULT_PARTITION__'}/part-{i}.parquet"
            s3.pipe(f"{folder}/{name}", as_bytes(part, "parquet", row_group_size=50))
    s3.pipe({f"{folder}/_SUCCESS": b"", f"{folder}/_temporary/0/part-0.parquet": b"junk"})


def read_parts(s3, folder):
    return pl.concat([pl.read_parquet(s3.cat(part)) for part in sorted(s3.glob(f"{folder}/part-*"))])


def is_expected(table):
    return table.sort("id").equals(pl.read_parquet("expected.parquet"))


@pytest.mark.parametrize("format", ["csv", "csv.gz", "parquet", "ipc", "ipc_stream", "ndjson", "excel"])
def test_a_file_of_any_format_gives_the_local_predictions(cli, s3, bucket, format):
    content = as_bytes(ROWS, format.removesuffix(".gz"))
    Path("rows").write_bytes(content := gzip.compress(content) if format.endswith(".gz") else content)
    s3.pipe(f"{bucket}/rows", content)
    assert cli("predict", "model.fclf", f"{bucket}/rows").out == cli("predict", "model.fclf", "rows").out


@pytest.mark.parametrize("name", ["out.csv", "out.csv.gz", "out.parquet", "out.arrow", "out.jsonl", "out.xlsx"])
def test_an_output_of_any_format_is_the_local_one(cli, s3, bucket, name):
    for output in (name, f"{bucket}/a/{name}"):
        assert f"900 predictions to {output}." in cli("predict", "model.fclf", "rows.parquet", "-o", output).err
    if name.endswith("xlsx"):  # it holds the time of writing
        from python_calamine import CalamineWorkbook

        sheets = [io.BytesIO(s3.cat(f"{bucket}/a/{name}")), io.BytesIO(Path(name).read_bytes())]
        on_s3, local = (CalamineWorkbook.from_filelike(each).get_sheet_by_index(0).to_python() for each in sheets)
        assert on_s3 == local
    else:
        assert s3.cat(f"{bucket}/a/{name}") == Path(name).read_bytes()
    assert not Path("s3:").exists()


def test_a_whole_job_needs_no_local_file(cli, s3, bucket):
    put_partitioned(s3, data := f"{bucket}/data")
    cli("fit", data, "--target", "grade", "--drop", "id", "-o", model := f"{bucket}/model.fclf")
    on_s3, local = (fastclf.load(each).predict_proba(ROWS) for each in (model, "model.fclf"))
    np.testing.assert_allclose(on_s3, local, atol=1e-4)
    result = json.loads(cli("evaluate", model, data, "--json", "--report", f"{bucket}/report.html").out)
    assert result["rows"] == 900
    assert b"model.fclf on data" in s3.cat(f"{bucket}/report.html")
    fastclf.load(model).save(f"{bucket}/copy.fclf")
    assert fastclf.load(f"{bucket}/copy.fclf").predict(data).shape == (900,)


@pytest.mark.parametrize(
    ("pattern", "n_rows"),
    [
        ("data/", 900),
        ("data/*", 900),
        ("data/*/", 900),
        ("data/**/*.parquet", 900),
        ("d?ta/*/part-0.*", 400),
        ("data/colour=r*", None),
    ],
)
def test_a_pattern_stands_for_the_same_files_as_a_local_one(cli, s3, bucket, pattern, n_rows):
    put_partitioned(s3, f"{bucket}/data")
    if pattern.endswith("*/"):
        s3.pipe(f"{bucket}/data/no-folder.csv", as_bytes(ROWS, "csv"))
    s3.get(f"{bucket}/data", "data", recursive=True)
    on_s3, local = (cli("predict", "model.fclf", each, "--keep", "id").out for each in (f"{bucket}/{pattern}", pattern))
    assert on_s3 == local
    assert on_s3.count("\n") - 1 == (n_rows or (ROWS["colour"] == "red").sum())


def test_odd_characters_in_keys_are_part_of_their_names(cli, s3, bucket):
    names = ["a::b", "a b", "100%", "a#b", "a?b", "é"]
    s3.pipe({f"{bucket}/odd/k={name}/1.csv": as_bytes(ROWS[:1], "csv") for name in names})
    scored = pl.read_csv(io.StringIO(cli("predict", "model.fclf", f"{bucket}/odd", "--keep", "k").out))
    assert scored["k"].to_list() == sorted(names)


def test_a_listing_of_several_pages_loses_no_file(cli, s3, bucket, relay):
    rows = pl.concat([ROWS, ROWS[:150]]).with_columns(id=pl.int_range(1050))
    s3.pipe({f"{bucket}/many/{i}.csv": as_bytes(rows[i], "csv") for i in range(1050)})
    scored = pl.read_csv(io.StringIO(cli("predict", "model.fclf", f"{bucket}/many", "--keep", "id").out))
    assert scored["id"].to_list() == list(range(1050))
    assert any("continuation-token" in request for request in relay.requests)
    assert len(relay.requests) < 1100


def test_an_unread_column_is_not_fetched(cli, s3, bucket, relay):
    noise = [np.random.default_rng(i).bytes(10_000) for i in range(900)]
    s3.pipe(f"{bucket}/wide.parquet", content := as_bytes(ROWS.with_columns(noise=pl.Series(noise)), "parquet"))
    cli("predict", "model.fclf", f"{bucket}/wide.parquet", "--keep", "id", "-o", "out.parquet")
    assert is_expected(pl.read_parquet("out.parquet"))
    assert relay.n_bytes_returned < len(content) / 10


@pytest.mark.parametrize("output", ["s3://{}/data/a.csv", "s3a://{}/data/new.csv", "s3://{}/data/x=1/b.csv"])
@pytest.mark.parametrize("data", ["data", "data/", "**/*.csv"])
def test_no_output_overwrites_an_input_or_becomes_one(cli, s3, bucket, data, output):
    s3.pipe(f"{bucket}/data/a.csv", content := as_bytes(ROWS, "csv"))
    stderr = cli(
        "predict", "model.fclf", f"{bucket}/{data}", "-o", output.format(bucket.removeprefix("s3://")), code=2
    ).err
    assert "is an input" in stderr
    assert list(s3.cat(f"{bucket}/**/*.csv").values()) == [content]


@pytest.mark.parametrize("log", ["_delta_log/0.json", "metadata/1.metadata.json", ".hoodie/x"])
@pytest.mark.parametrize("data", ["t", "t/k=1", "t/*/*.csv"])
def test_a_table_with_a_transaction_log_is_refused(cli, s3, bucket, log, data):
    s3.pipe({f"{bucket}/t/k=1/a.csv": as_bytes(ROWS, "csv"), f"{bucket}/t/{log}": b"{}"})
    assert "deleted or outdated rows" in cli("predict", "model.fclf", f"{bucket}/{data}", code=3).err


def test_a_missing_file_or_bucket_is_named_in_the_error(cli, bucket):
    for arguments in (
        ["model.fclf", f"{bucket}/gone.csv"],
        [f"{bucket}/gone.fclf", "rows.parquet"],
        ["model.fclf", "s3://gone/a.csv"],
        ["model.fclf", f"{bucket}/gone/*.csv"],
        ["model.fclf", "rows.parquet", "-o", "s3://gone/a.csv"],
    ):
        stderr = cli("predict", *arguments, code=7).err
        assert "gone" in stderr
        assert "No such" in stderr or "no data files" in stderr
    assert "Add the name of a file" in cli("predict", "model.fclf", "rows.parquet", "-o", bucket, code=2).err


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_an_input_that_is_replaced_fails_the_job(cli, s3, bucket, relay, format):
    s3.pipe({f"{bucket}/in/{i}": as_bytes(ROWS, format) for i in (1, 2)})

    def replace_when_fetched(data):
        if data.startswith(b"GET") and b"/in/2" in data.partition(b"\r")[0]:
            s3.pipe(f"{bucket}/in/2", as_bytes(ROWS[:5], format))
        return False

    relay.fails_at = replace_when_fetched
    assert "changed while" in cli("predict", "model.fclf", f"{bucket}/in", "-o", f"{bucket}/out.csv", code=3).err
    assert not s3.exists(f"{bucket}/out.csv")


@pytest.mark.parametrize("failure", ["the job", "the server"])
def test_a_partial_upload_never_replaces_the_earlier_object(s3, bucket, relay, monkeypatch, failure):
    monkeypatch.setattr(S3FileSystem, "default_block_size", 5 << 20)
    s3.pipe(url := f"{bucket}/out.csv", b"earlier")

    def upload():
        with replacing(url) as stream:
            stream.write(bytes(6 << 20))
            assert any("partNumber=1" in request for request in relay.requests)
            if failure == "the job":
                raise KeyboardInterrupt
            relay.is_down = True
            stream.write(bytes(6 << 20))

    with pytest.raises(KeyboardInterrupt if failure == "the job" else StorageError):
        upload()
    relay.restore()
    assert s3.cat(url) == b"earlier"
    n_abandoned_uploads = 1 if failure == "the server" else 0
    assert len(s3.list_multipart_uploads(bucket.removeprefix("s3://"))) == n_abandoned_uploads


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_a_server_that_stops_is_reported_as_a_storage_failure_not_a_damaged_file(cli, monkeypatch, format):
    monkeypatch.setattr(chunks, "CHUNK_CELLS", 5000)
    monkeypatch.setattr(remote, "MAX_READ_AHEAD", 1 << 16)
    rows = sorted_table(30_000)
    fastclf.LogisticRegression().fit(rows, "grade").save("model.fclf")
    Path("out.csv").write_text("earlier")
    with s3_server() as (port, server), closing(Relay(port)) as relay:
        use_server(relay.port, monkeypatch)
        client_of(port).mkdir("bucket")
        write_options = {} if format == "csv" else {"row_group_size": 2000}
        client_of(port).pipe("bucket/rows", as_bytes(rows, format, **write_options))

        def stop_at_the_fifth_request(data):
            if len(relay.requests) == 5:
                server.kill()
            return len(relay.requests) >= 5

        relay.fails_at = stop_at_the_fifth_request
        stderr = cli("predict", "model.fclf", "s3://bucket/rows", "-o", "out.csv", code=7).err
    assert stderr.startswith("error: s3://bucket/rows: The storage failed or did not answer")
    assert stderr.count("\n") == 1
    assert sorted(path.name for path in Path().iterdir()) == ["model.fclf", "out.csv"]
    assert Path("out.csv").read_text() == "earlier"


def test_credentials_never_appear_in_errors(cli, monkeypatch):
    fastclf.LogisticRegression().fit(ROWS, "grade").save("model.fclf")
    with s3_server(INITIAL_NO_AUTH_ACTION_COUNT="0") as (port, _):  # it then checks keys, and knows none
        for changes in (
            {},
            {"AWS_SESSION_TOKEN": "dummy-token\n"},
            {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""},
        ):
            use_server(port, monkeypatch)
            for name, value in changes.items():
                monkeypatch.setenv(name, value)
            stderr = cli("predict", "model.fclf", "s3://bucket/rows.csv", code=7).err
            assert "credentials are missing" in stderr or "AWS_SESSION_TOKEN" in changes
            with pytest.raises(StorageError) as raised:
                fastclf.load("s3://bucket/model.fclf")
            stderr += "".join(traceback.format_exception(raised.value))
            assert not any(secret in stderr for secret in (ACCESS_KEY, SECRET_KEY, "dummy-token"))


def on_cluster(address):
    return "--scheduler", address, "--part-mb", "0.002"


def test_a_cluster_gives_the_result_of_one_machine_and_resumes_after_an_outage(cli, s3, bucket, relay):
    put_partitioned(s3, data := f"{bucket}/data")
    cli("predict", "model.fclf", data, "--keep", "id", "-o", "here.parquet")
    assert is_expected(pl.read_parquet("here.parquet"))
    predict = "predict", "model.fclf", data, "--keep", "id", "-o", (folder := f"{bucket}/out.parquet")
    with local_cluster(n_workers=2) as (address, _):
        relay.fails_at = lambda data: data.startswith(b"PUT") and b"/part-00009.parquet" in data
        assert "The storage failed" in cli(*predict, *on_cluster(address), code=7).err
        assert not s3.exists(f"{folder}/_SUCCESS")

        with Client(address) as client:  # a task that had begun would otherwise finish its part later
            while any(client.run(lambda dask_worker: dask_worker.state.executing_count).values()):
                time.sleep(0.05)
        relay.restore()
        finished = [name.rpartition("/")[2].removesuffix(".json") for name in s3.glob(f"{folder}/_receipts/part-*")]
        relay.requests.clear()
        assert f"; {len(finished)} were finished already" in cli(*predict, *on_cluster(address)).err
        assert not any(line.startswith("PUT") and name in line for line in relay.requests for name in finished)
        assert read_parts(s3, folder).equals(pl.read_parquet("here.parquet"))
        assert json.loads(s3.cat(f"{folder}/_SUCCESS"))["rows"]["written"] == 900

        assert "holds something else" in cli(*predict[:-1], bucket, *on_cluster(address), code=2).err
        assert "is an input" in cli(*predict[:2], folder, "-o", folder, *on_cluster(address), code=2).err
        cli("fit", data, "--target", "grade", "--drop", "id", "-o", f"{bucket}/model.fclf", *on_cluster(address))
    on_s3, local = (fastclf.load(each).predict_proba(ROWS) for each in (f"{bucket}/model.fclf", "model.fclf"))
    np.testing.assert_allclose(on_s3, local, atol=1e-4)


def test_no_row_is_lost_or_duplicated_when_a_worker_is_killed(cli, s3, bucket):
    put_partitioned(s3, data := f"{bucket}/data", sorted_table(4000).with_row_index("id"))
    cli("predict", "model.fclf", data, "--keep", "id", "-o", "here.parquet")
    folder = f"{bucket}/out.parquet"
    with local_cluster(n_workers=2) as (address, workers):
        command = [sys.executable, "-m", "fastclf", "predict", "model.fclf", data, "--keep", "id", "-o", folder]
        with subprocess.Popen([*command, *on_cluster(address)], stderr=subprocess.PIPE, text=True) as process:
            while len(s3.glob(f"{folder}/part-*")) < 10:
                assert process.poll() is None, process.stderr.read()
                time.sleep(0.05)
            os.kill(workers[0].pid, signal.SIGKILL)
            assert not s3.exists(f"{folder}/_SUCCESS")
            stderr = process.communicate(timeout=240)[1]
    assert process.returncode == 0, stderr
    assert read_parts(s3, folder).equals(pl.read_parquet("here.parquet"))
    assert json.loads(s3.cat(f"{folder}/_SUCCESS"))["rows"] == {
        "read": 4000,
        "written": 4000,
        "rejected": 0,
        "blank": 0,
    }
