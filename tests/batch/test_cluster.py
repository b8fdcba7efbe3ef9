"""A real scheduler and two real workers, on loopback, give the same results as one machine."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from dask.sizeof import sizeof
from distributed import Client, futures_of
from safetensors import safe_open
from sklearn.base import clone

import fastclf
from bench.cluster import local_cluster
from fastclf.batch import cluster as batch_cluster
from fastclf.batch.column_roles import ColumnRequest
from fastclf.batch.dask_frames import parse_dask_frame
from fastclf.batch.training import read_dataset
from fastclf.errors import DataError, ModelFileError, ParameterError
from fastclf.estimators.presets import preset
from tests.samples import STREAMING, messages, scores_of, sorted_table

TABLE = sorted_table(900)
ROWS = TABLE.drop("visits", "weight", "exposure").with_row_index("id")
X = ROWS.drop("id", "grade")
FIT = "fit", "rows.csv", "--target", "grade", "--drop", "id"

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def address():
    with local_cluster(n_workers=2) as (address, _):
        yield address


@pytest.fixture
def on_cluster(address, cli):
    """Write the training rows, and return the flags that send a command to the cluster in many small parts."""
    ROWS.write_csv("rows.csv")
    return "--scheduler", address, "--part-mb", 0.005


@pytest.fixture
def client(address):
    with Client(address) as client:
        yield client


def read_parts(folder, suffix="csv"):
    parts = sorted(Path(folder).glob(f"part-*.{suffix}"))
    return pl.concat([pl.read_parquet(part) if suffix == "parquet" else pl.read_csv(part) for part in parts])


@pytest.mark.parametrize("model_name", ["logistic", "lda", "qda", "naive-bayes", "knn", "tree", "forest", "gam"])
def test_the_commands_give_the_local_results(cli, on_cluster, model_name):
    stderr = cli(*FIT, "--model", model_name, "-o", "here.fclf").err
    assert cli(*FIT, "--model", model_name, "-o", "there.fclf", *on_cluster).err == stderr.replace("here.", "there.")
    local, remote = (fastclf.load(name).predict_proba(X) for name in ("here.fclf", "there.fclf"))
    np.testing.assert_allclose(remote, local, atol=1e-9)

    cli("predict", "here.fclf", "rows.csv", "--keep", "id", "-o", "here.csv")
    assert "900 predictions" in cli("predict", "here.fclf", "rows.csv", "--keep", "id", "-o", "out", *on_cluster).err
    assert len(list(Path("out").glob("part-*"))) > 5
    assert read_parts("out").equals(pl.read_csv("here.csv"))


@pytest.mark.parametrize("model_name", ["logistic", "knn"])
def test_a_vector_column_gives_the_local_results(cli, on_cluster, client, model_name):
    vectors = np.random.default_rng(0).normal(size=(len(ROWS), 5)).astype(np.float32)
    table = ROWS.select("grade", emb=vectors)
    table.write_parquet("rows.parquet", row_group_size=100)
    np.save("rows.npy", vectors)
    cli("fit", "rows.parquet", "--target=grade", "--model", model_name, "-o", "model.fclf", *on_cluster)
    expected = preset(model_name).fit(table, "grade").predict_proba(table)
    np.testing.assert_allclose(fastclf.load("model.fclf").predict_proba(table), expected, atol=1e-6)
    frame = dd.read_parquet("rows.parquet", split_row_groups=True)
    np.testing.assert_allclose(
        preset(model_name).fit(frame, "grade").predict_proba(frame).compute(), expected, atol=1e-6
    )
    for command, data in [("predict", "rows.npy"), ("neighbors" if model_name == "knn" else "predict", "rows.parquet")]:
        cli(command, "model.fclf", data, "-o", "here.csv")
        cli(command, "model.fclf", data, "-o", "out", *on_cluster)
        assert read_parts("out").equals(pl.read_csv("here.csv"))


def test_a_folder_of_mixed_formats_is_split_into_parts_where_possible(cli, on_cluster):
    Path("in").mkdir()
    text = ROWS.with_columns(pl.col("day").cast(pl.String), note=pl.lit('two\n"lines"'))
    text[:300].write_csv("in/1.csv", separator=";")
    text[300:500].write_parquet("in/2.parquet")
    text[500:700].write_ndjson("in/3.jsonl")
    text[700:].write_csv("in/10.csv.gz", compression="gzip")
    text[:0].write_csv("in/11.csv.gz", compression="gzip")
    cli(*FIT, "-o", "model.fclf")
    cli("predict", "model.fclf", "in", "--keep", "note", "-o", "out.parquet", *on_cluster)
    np.testing.assert_array_equal(
        read_parts("out.parquet", "parquet")[:, 2:], fastclf.load("model.fclf").predict_proba(X)
    )


def test_every_part_has_the_kept_types_of_the_first_file(cli, on_cluster):
    Path("in").mkdir()
    for i, (rows, dtype) in enumerate([(ROWS[:300], pl.Int64), (ROWS[:0], pl.Int64), (ROWS[300:], pl.Int16)]):
        rows.cast({"id": dtype}).write_parquet(f"in/{i}.parquet")
    cli(*FIT, "-o", "model.fclf")
    cli("predict", "model.fclf", "in", "--keep", "id", "-o", "out.parquet", *on_cluster)
    assert pl.read_parquet("out.parquet/part-*")["id"].equals(pl.Series(range(900)), check_dtypes=True)


def test_a_rerun_does_only_what_is_missing_or_outdated(cli, on_cluster):
    cli(*FIT, "-o", "model.fclf")
    predict = "predict", "model.fclf", "rows.csv", "-o", "out", *on_cluster
    n_parts = int(cli(*predict).err.split(" in ")[1].split()[0])
    whole = read_parts("out")
    times = {path: path.stat().st_mtime_ns for path in Path("out").glob("part-*")}
    Path("out/part-00001.csv").unlink()
    Path("out/part-00003.csv").write_text("cut short")
    assert f"900 predictions to out, in {n_parts} part(s); {n_parts - 2} were finished" in cli(*predict).err
    assert [path.name for path in sorted(times) if path.stat().st_mtime_ns != times[path]] == [
        "part-00001.csv",
        "part-00003.csv",
    ]
    assert read_parts("out").equals(whole)

    assert "finished" not in cli(*predict, "--positive", "a", "--threshold", 0.1).err
    cli(*FIT, "--model", "lda", "-o", "model.fclf")
    assert "finished" not in cli(*predict).err
    ROWS[:200].write_csv("rows.csv")
    assert "finished" not in cli(*predict).err
    assert (read_parts("out").height, Path("out/_SUCCESS").exists()) == (200, True)


def test_a_bad_row_is_reported_with_its_line_and_can_be_rejected(cli, on_cluster):
    cli(*FIT, "-o", "model.fclf")
    ROWS.with_columns(ROWS["count"].cast(pl.String).scatter(800, "4O")).write_csv("rows.csv")
    for command in [(*FIT, "-o", "again.fclf"), ("predict", "model.fclf", "rows.csv", "-o", "out")]:
        assert 'rows.csv, line 802, column "count": "4O"' in cli(*command, *on_cluster, code=3).err
        assert not Path("out/_SUCCESS").exists()
        for _ in range(2):
            assert "set 1 row(s) aside" in cli(*command, *on_cluster, "--rejects", "bad.csv").err
            assert pl.read_csv("bad.csv")["line"].to_list() == [802]
    assert read_parts("out").height == 899


def test_unsupported_uses_of_a_cluster_give_clear_errors(cli, on_cluster, monkeypatch):
    cli(*FIT, "-o", "model.fclf")
    Path("mine").mkdir()
    Path("mine/part-00000.csv").write_text("mine")
    assert "holds something else" in cli("predict", "model.fclf", "rows.csv", "-o", "mine", *on_cluster, code=2).err
    assert "Name a folder" in cli("predict", "model.fclf", "rows.csv", *on_cluster, code=2).err
    assert "standard input" in cli("predict", "model.fclf", "-", "-o", "out", *on_cluster, code=2).err
    assert "No such file" in cli("predict", "model.fclf", "gone.csv", "-o", "out", *on_cluster, code=7).err
    assert '"sgd"' in cli(*FIT, "--set", "solver=sgd", "-o", "model.fclf", *on_cluster, code=2).err
    monkeypatch.setattr(batch_cluster, "WAIT_SECONDS", 1)
    with local_cluster(n_workers=0) as (idle, _):
        assert "has no workers" in cli(*FIT, "-o", "model.fclf", "--scheduler", idle, code=7).err
    assert "No Dask scheduler answers" in cli(*FIT, "-o", "model.fclf", "--scheduler", idle, code=7).err


@contextmanager
def killing_a_worker(command, is_under_way):
    """Start the command on a cluster of its own, and kill one of the two workers while both have work."""
    with local_cluster(n_workers=2) as (address, workers), Client(address) as client:
        arguments = [sys.executable, "-m", "fastclf", *command, "--scheduler", address, "--part-mb", "0.02"]
        with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as process:
            while not is_under_way(client):
                assert process.poll() is None, process.stderr.read()
                time.sleep(0.02)
            os.kill(workers[0].pid, signal.SIGKILL)
            assert process.poll() is None
            stderr = process.communicate(timeout=240)[1]
            assert process.returncode == 0, stderr
        assert len(client.nthreads()) == 1
        yield stderr


def test_no_row_is_lost_or_duplicated_when_a_worker_is_killed(cli):
    rows = sorted_table(30_000).drop("visits", "weight", "exposure").with_row_index("id")
    rows.write_csv("rows.csv")
    cli(*FIT, "--model", "qda", "-o", "here.fclf")
    cli("predict", "here.fclf", "rows.csv", "--keep", "id", "-o", "here.csv")

    def both_hold_rows(client):
        return all(len(keys) > 5 for keys in client.has_what().values())

    with killing_a_worker([*FIT, "--model", "qda", "-o", "there.fclf"], both_hold_rows) as stderr:
        assert "on 30,000 rows" in stderr
    local, remote = (fastclf.load(name).predict_proba(rows) for name in ("here.fclf", "there.fclf"))
    np.testing.assert_allclose(remote, local, atol=1e-9)
    with killing_a_worker(["predict", "here.fclf", "rows.csv", "--keep", "id", "-o", "out"], both_hold_rows):
        assert read_parts("out").equals(pl.read_csv("here.csv"))
    assert not list(Path("out").rglob("*.partial"))


def on_dask(table, n_partitions=7):
    return dd.from_pandas(table.to_pandas(), npartitions=n_partitions)


@pytest.mark.parametrize("name", STREAMING)
def test_a_dask_data_frame_gives_the_model_in_memory(client, name):
    estimator, target = STREAMING[name]
    in_memory = clone(estimator).fit(X, TABLE[target])
    frame = on_dask(X.with_columns(TABLE[target]))
    on_workers = in_memory if name == "tree" else clone(estimator).fit(frame, target)
    scores = scores_of(on_workers, frame).compute()
    np.testing.assert_allclose(scores, scores_of(in_memory, X), rtol=1e-6, atol=1e-8)
    assert scores.index.tolist() == list(range(len(X)))
    if target == "grade":
        assert list(scores.columns) == ["a", "b", "c"]
        assert on_workers.predict(frame).compute().tolist() == in_memory.predict(X).tolist()


def test_a_worker_can_forward_a_shared_value_that_a_task_made_unpicklable(client):
    value = batch_cluster.shared(SimpleNamespace(numbers=np.arange(100_000.0)))
    batch_cluster.run(lambda received: setattr(received, "cannot_be_pickled", threading.Lock()), value)
    client.replicate(futures_of(value))
    assert batch_cluster.run(lambda received: received.numbers.sum(), value) == 99_999 * 50_000
    assert [len(workers) for workers in client.who_has(futures_of(value)).values()] == [2]


def test_series_serve_as_target_weights_and_offsets(client):
    frame = on_dask(TABLE)
    model = fastclf.GeneralizedLinearModel("poisson")
    on_workers = clone(model).fit(frame[X.columns], frame["visits"], frame["weight"], offset=frame["exposure"])
    model.fit(X, TABLE["visits"], TABLE["weight"], offset=TABLE["exposure"])
    expected = model.predict(X, offset=TABLE["exposure"])
    np.testing.assert_allclose(on_workers.predict(frame, offset=frame["exposure"]).compute(), expected, rtol=1e-6)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "hamming", "gower", "cosine", "chebyshev"])
def test_shards_give_the_same_neighbours_in_the_same_order(client, metric):
    """There are few distinct values, so that ties cross the shards, and K is larger than one shard."""
    rng = np.random.default_rng(0)
    rows = pl.DataFrame(rng.integers(3, size=(200, 4)), ["a", "b", "c", "y"])
    model = fastclf.KNeighborsClassifier(30, metric=metric)
    sharded = clone(model).fit(on_dask(rows, n_partitions=20), "y")
    in_memory = model.fit(rows.drop("y"), rows["y"])
    np.testing.assert_array_equal(sharded.kneighbors(rows[:50]), in_memory.kneighbors(rows[:50]))
    np.testing.assert_array_equal(sharded.predict_proba(rows), in_memory.predict_proba(rows))
    assert (sharded.n_samples_fit_, str(sharded.summary())) == (200, str(in_memory.summary()))
    with pytest.raises(ModelFileError, match="spread over a cluster"):
        sharded.save("unwritten.fclf")


def test_dask_works_without_a_scheduler_and_gives_clear_errors():
    frame = on_dask(ROWS.drop("id"))
    emptied = frame[(frame["grade"] != "b")]
    assert fastclf.NaiveBayes().fit(emptied, "grade").classes_.tolist() == ["a", "c"]
    with_missing_label = on_dask(X.with_columns(ROWS["grade"].clone().scatter(384, None)), n_partitions=3)
    with pytest.raises(DataError, match=r'partition 1, row 84, column "grade": has no label'):
        fastclf.NaiveBayes().fit(with_missing_label, "grade")
    with pytest.raises(ParameterError, match="tree needs the rows in memory"):
        fastclf.DecisionTreeClassifier().fit(frame, "grade")
    with pytest.raises(DataError, match=r"X\.compute"):
        fastclf.pairwise_distances(frame)


def test_workers_count_the_words_of_their_own_rows(address, cli):
    rows, labels = messages(n_rows=400)
    rows.with_columns(kind=labels).write_csv("mail.csv")
    on_cluster = "--scheduler", address, "--part-mb", 0.005
    cli(
        "fit",
        "mail.csv",
        "--target",
        "kind",
        "--text",
        "subject,body",
        "--model",
        "naive-bayes",
        "-o",
        "m",
        *on_cluster,
    )
    cli("predict", "m", "mail.csv", "-o", "scored", *on_cluster)
    expected = preset("naive-bayes").set_params(text_features=["subject", "body"]).fit(rows, labels).predict_proba(rows)
    np.testing.assert_allclose(read_parts("scored")["p_1"], expected[:, 1], atol=1e-9)


@pytest.mark.parametrize("data", ["out/*.csv", "out", "out/part-00001.csv", "**/part-*.csv", "link.csv"])
def test_earlier_parts_that_are_the_input_are_not_deleted(cli, on_cluster, data):
    cli(*FIT, "-o", "model.fclf")
    cli("predict", "model.fclf", "rows.csv", "--keep", ",".join(X.columns), "-o", "out", *on_cluster)
    Path("link.csv").symlink_to("out/part-00002.csv")
    before = {path: path.read_bytes() for path in Path("out").rglob("*.*")}
    cli("predict", "model.fclf", data, "-o", "out", *on_cluster, code=2)
    assert {path: path.read_bytes() for path in Path("out").rglob("*.*")} == before


def test_the_success_file_accounts_for_every_row(cli, on_cluster):
    cli(*FIT, "-o", "model.fclf")
    Path("rows.csv").write_text(ROWS.write_csv() + "too,short\n" + "," * (ROWS.width - 1) + "\n")
    cli("predict", "model.fclf", "rows.csv", "-o", "out", "--rejects", "bad.csv", *on_cluster)
    record = json.loads(Path("out/_SUCCESS").read_text())
    assert record["rows"] == {"read": 902, "written": 900, "rejected": 1, "blank": 1}
    assert record["inputs"] == [
        {"path": str(Path.cwd() / "rows.csv"), "bytes": Path("rows.csv").stat().st_size, "rows": 902}
    ]
    assert record["parts"] == [
        {"name": path.name, "rows": pl.read_csv(path).height} for path in sorted(Path("out").glob("part-*"))
    ]
    with safe_open("model.fclf", "numpy") as file:
        assert record["model_checksum"] == file.metadata()["checksum"]


@pytest.mark.parametrize(
    "command", [(*FIT, "-o", "out"), ("predict", "model.fclf", "rows.csv", "-o", "out")], ids=["fit", "predict"]
)
def test_an_input_that_is_replaced_after_planning_fails_the_job(cli, on_cluster, monkeypatch, command):
    cli(*FIT, "-o", "model.fclf")
    run = batch_cluster.run

    def run_and_replace_input(*arguments):
        result = run(*arguments)
        ROWS[:180].write_csv("rows.csv")
        return result

    monkeypatch.setattr(batch_cluster, "run", run_and_replace_input)
    assert "rows.csv: the file changed" in cli(*command, *on_cluster, code=3).err
    assert not Path("out").is_file()
    assert not Path("out/_SUCCESS").exists()


def test_a_worker_with_another_version_fails_the_job(cli, on_cluster, client, monkeypatch):
    monkeypatch.setattr(fastclf, "__version__", "99.0")
    assert "but this machine has 99.0" in cli(*FIT, "-o", "model.fclf", *on_cluster, code=7).err
    with client.as_current(), pytest.raises(OSError, match=r"A worker has fastclf .* this machine has 99\.0"):
        client.compute(batch_cluster.tasks(len, [["abc"]])[0]).result()


def test_dask_knows_the_size_of_the_rows_that_it_holds():
    frame = dd.from_pandas(pl.DataFrame({"x": np.arange(100_000) / 3, "y": np.arange(100_000) % 2}).to_pandas(), 1)
    request = ColumnRequest({"y": "y"})
    parsed_frames, _, _ = parse_dask_frame(fastclf.scan(frame), request, is_streamed=True)
    encoded_batches = read_dataset(frame, request).source.store
    for store in (parsed_frames, encoded_batches):
        assert 800_000 < sizeof(store.partitions[0].compute()) < 2_500_000


def test_offsets_may_be_a_column_of_a_frame_whose_partitions_dask_merges(tmp_path):
    on_dask(TABLE, 12).to_parquet(tmp_path / "rows")
    frame = dd.read_parquet(tmp_path / "rows")
    model = fastclf.GeneralizedLinearModel("poisson").fit(X, TABLE["visits"], offset=TABLE["exposure"])
    for rows in (frame, frame[X.columns]):
        np.testing.assert_allclose(
            model.predict(rows, frame["exposure"]).compute(), model.predict(X, TABLE["exposure"])
        )


def test_a_regression_table_its_intervals_and_its_contributions_are_the_same_on_dask(client):
    rows = ROWS.with_columns(site=pl.col("id") % 40).drop("id", "day").to_pandas()
    rows["colour"] = rows["colour"].astype(pd.CategoricalDtype(["red", "green", "blue"], ordered=True))
    rows["grade"] = np.random.default_rng(0).permutation(rows["grade"])  # so that no level separates the classes
    lazy = dd.from_pandas(rows, npartitions=5)
    model = fastclf.LogisticRegression(C=np.inf, cov_type="cluster", interactions=[("colour", "count")])
    found, expected = (clone(model).fit(source, "grade", groups="site") for source in (lazy, rows))
    assert "colour=red" not in found.term_names_
    pd.testing.assert_frame_equal(found.summary().to_frame(), expected.summary().to_frame(), rtol=1e-5)
    intervals = found.predict_interval(lazy, 0.9, positive="b").compute()
    np.testing.assert_allclose(intervals[["lower", "upper"]], found.predict_interval(rows, 0.9, positive="b"))
    contributions = found.contributions(lazy, positive="a").compute()
    assert list(contributions) == ["size", "count", "colour", "(base value)"]
    np.testing.assert_allclose(contributions, found.contributions(rows, positive="a"))


def test_reasons_and_calibration_are_the_same_on_a_cluster(cli, on_cluster):
    cli(*FIT, "-o", "model")
    cli("decide", "model", "rows.csv", "--calibrate=isotonic", "-o", "model")
    command = "predict", "model", "rows.csv", "--reasons=3", "--top=2", "-o"
    cli(*command, "here.parquet")
    cli(*command, "parts.parquet", *on_cluster)
    assert read_parts("parts.parquet", "parquet").equals(pl.read_parquet("here.parquet"))
