"""URLs that need no object storage: memory://, file://, a web server on loopback, and a plain file system."""

import io
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import fsspec
import polars as pl
import pytest
from fsspec.implementations.local import LocalFileSystem
from hypothesis import given
from hypothesis import strategies as st

import fastclf
from fastclf.io import remote
from fastclf.io.atomic import replacing
from tests.samples import sorted_table

ROWS = sorted_table(300)


@pytest.fixture
def memory(cli):
    ROWS.write_csv("rows.csv")
    fastclf.NaiveBayes().fit("rows.csv", "grade").save("model.fclf")
    file_system = fsspec.filesystem("memory")
    yield file_system
    file_system.store.clear()


def test_an_output_in_memory_is_written_there(cli, memory):
    cli("predict", "model.fclf", "rows.csv", "-o", "memory://bucket/p.parquet")
    assert pl.read_parquet(memory.cat("bucket/p.parquet")).height == 300
    assert sorted(path.name for path in Path().iterdir()) == ["model.fclf", "rows.csv"]


def test_a_folder_a_model_and_rejects_may_be_urls(cli, memory):
    for i, part in enumerate(ROWS.iter_slices(100)):
        memory.pipe(f"b/in/k={i}/rows.csv", part.write_csv().encode() + b"short\n")
    fastclf.load("model.fclf").save("memory://b/model.fclf")
    arguments = "memory://b/model.fclf", "memory://b/in", "--keep", "k", "--rejects", "memory://b/bad.csv"
    scored = pl.read_csv(io.StringIO(cli("predict", *arguments).out))
    assert scored["k"].to_list() == [0] * 100 + [1] * 100 + [2] * 100
    assert scored.drop("k").write_csv() == cli("predict", "model.fclf", "rows.csv").out
    assert pl.read_csv(memory.cat("b/bad.csv"))["file"].to_list() == [f"memory://b/in/k={i}/rows.csv" for i in range(3)]


def test_a_name_with_brackets_is_not_a_pattern_if_a_file_has_it(memory):
    memory.pipe("b/rows[1].csv", ROWS.write_csv().encode())
    assert len(fastclf.load("model.fclf").predict("memory://b/rows[1].csv")) == 300


def test_a_file_url_is_the_local_file(cli, memory):
    url = Path("rows.csv").absolute().as_uri()
    assert cli("predict", "model.fclf", url).out == cli("predict", "model.fclf", "rows.csv").out
    assert "is an input" in cli("predict", "model.fclf", "rows.csv", "-o", url, code=2).err
    assert "is an input" in cli("predict", "model.fclf", url, "-o", "rows.csv", code=2).err


@pytest.mark.parametrize(
    "url", ["s3://key:s3cr3t@bucket/a.csv", "s3://key:s3cr3t/+x@bucket/a.csv", "https://s3cr3t@127.0.0.1/a.csv"]
)
def test_a_password_in_a_url_is_refused_and_not_shown(cli, memory, url):
    for arguments in (["model.fclf", url], [url, "rows.csv"], ["model.fclf", "rows.csv", "-o", url + ".json"]):
        message = cli("predict", *arguments, code=2).err
        assert "must not hold a password" in message
        assert "s3cr3t" not in message


def test_a_chain_of_urls_is_refused_as_it_could_hide_an_input(cli, memory):
    url = f"simplecache::{Path('rows.csv').absolute().as_uri()}"
    assert "no chain of URLs" in cli("predict", "model.fclf", url, "-o", "rows.csv", code=2).err


def test_a_url_scheme_that_is_unknown_or_lacks_its_package_says_so(cli, memory, monkeypatch):
    assert (
        "s4:// is not a known URL scheme" in cli("predict", "model.fclf", "rows.csv", "-o", "s4://b/a.csv", code=2).err
    )
    monkeypatch.setitem(sys.modules, "s3fs", None)
    assert 'pip install ".[s3]"' in cli("predict", "model.fclf", "s3://b/a.csv", code=2).err


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@pytest.fixture
def site(memory, monkeypatch):
    """Serve the working directory over HTTP on loopback, and yield its address."""
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(QuietHandler, directory=Path.cwd())) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_signed_web_address_is_read_and_its_signature_is_not_shown(cli, site):
    sorted_table(3000).write_parquet("rows.parquet")
    Path("bad.csv").write_text(ROWS.write_csv() + "short\n")
    model, query = f"{site}/model.fclf?signature=s3cr3t", "?signature=s3cr3t"
    assert cli("predict", model, f"{site}/rows.parquet{query}").out == cli("predict", "model.fclf", "rows.parquet").out
    message = cli("predict", model, f"{site}/bad.csv{query}", code=3).err
    assert f"{site}/bad.csv, line 302" in message
    message += cli("predict", model, f"{site}/gone.csv{query}", code=7).err
    message += cli("describe", f"{site}/rows.csv{query}", code=4).err
    message += cli("predict", model, "rows.csv", "-o", f"{site}/out.csv{query}", code=2).err
    message += cli("evaluate", model, f"{site}/rows.csv{query}", "--report", "report.html").err
    assert "s3cr3t" not in message + Path("report.html").read_text()


class PlainFileSystem(LocalFileSystem):
    """Like SFTP or HDFS, it shows a file while that is being written."""

    protocol = "plain"

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(path.removeprefix("plain://"))


def test_storage_without_commits_gets_a_temporary_name(tmp_path):
    fsspec.register_implementation("plain", PlainFileSystem, clobber=True)
    url = f"plain://{tmp_path.as_posix()}/out.csv"
    with replacing(url) as stream:
        stream.write(b"first")
        assert not (tmp_path / "out.csv").exists()

    def fail():
        with replacing(url) as stream:
            stream.write(b"second")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fail()
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("out.csv", b"first")]


RANGES = st.tuples(st.integers(0, 300), st.integers(0, 120))


@given(st.lists(RANGES | st.lists(RANGES, max_size=4), max_size=20))
def test_a_remote_file_reads_as_a_local_one_whatever_it_has_fetched(steps):
    content = bytes(range(256))
    fsspec.filesystem("memory").pipe("bytes", content)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(remote, "MAX_MERGE_DISTANCE", 3)
        file = remote.RemoteFile("memory://bytes", len(content))
        for step in steps:
            if isinstance(step, list):
                file.prefetch([(start, start + size) for start, size in step])
            else:
                file.seek(step[0])
                assert file.read(step[1]) + file.read(7) == content[step[0] : step[0] + step[1] + 7]
