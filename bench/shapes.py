"""The time and memory of whole commands on tables of awkward shapes: long, wide, in many files or of many classes."""

import os
import statistics
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
import pyarrow as pa
from pyarrow import parquet

import fastclf
from bench import adult
from bench.cost import Cost
from bench.timing import ENVIRONMENT, peak_bytes, run_process, seconds_of
from fastclf.io.lines import MAX_ROW_BYTES

FASTCLF = sys.executable, "-m", "fastclf"

# Each function below writes its input in a folder, and returns the command to measure.


def _adult_model(folder):
    fastclf.LogisticRegression().fit(adult.table(), "income").save(model := folder / "model.fclf")
    return model


def _long_table(folder):
    """Write a table of 100,000,000 rows, as a folder of ten hard links to one file."""
    adult.drawn(file := folder / "rows.parquet", 10_000_000)
    (table := folder / "table").mkdir()
    for i in range(10):
        os.link(file, table / f"{i}.parquet")
    return table


def predict_long(folder):
    return adult.predict(_adult_model(folder), _long_table(folder), folder / "scored.parquet")


def evaluate_long(folder):
    """Add noise to one column, which makes nearly every score distinct, so that ties cannot shorten the sort."""
    table = _long_table(folder)
    file = folder / "rows.parquet"
    noise = np.random.default_rng(0).random(10_000_000)
    pl.read_parquet(file).with_columns(pl.col("age") + noise).write_parquet(folder / "noisy.parquet")
    file.write_bytes((folder / "noisy.parquet").read_bytes())  # overwriting in place updates all the hard links
    return [*FASTCLF, "evaluate", _adult_model(folder), table]


def fit_long(folder):
    return adult.fit(_long_table(folder), folder / "model.fclf")


def _numbers(n_rows, n_columns, digits):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows, n_columns)).round(digits)
    return pl.DataFrame(X).with_columns(income=pl.Series(X[:, 0] + rng.logistic(size=n_rows) > 0))


def predict_wide(folder):
    """Write 2,000 columns with PyArrow's defaults, which put all the rows in one row group of 1 GB."""
    rows = _numbers(60_000, 2_000, digits=15)
    parquet.write_table(rows.to_arrow(), file := folder / "rows.parquet")
    fastclf.NaiveBayes().fit(rows[:1000], "income").save(model := folder / "model.fclf")
    return adult.predict(model, file, folder / "scored.parquet")


def predict_with_notes(options, folder):
    """Write 1,000,000 rows with an extra column of 4,000 characters, which the model does not use."""
    rows = adult.table()
    n_rows = 250_000
    schema = rows.schema.append(pa.field("note", pa.string()))
    with parquet.ParquetWriter(file := folder / "rows.parquet", schema) as writer:
        for start in range(0, 1_000_000, n_rows):
            notes = pa.array([f"{i:08}" * 500 for i in range(start, start + n_rows)])
            writer.write_table(rows.take(np.arange(n_rows) % len(rows)).append_column("note", notes))
    return adult.predict(_adult_model(folder), file, folder / "scored.parquet", *options)


def on_wide_csv(command, folder):
    _numbers(200, 20_000, digits=3).write_csv(file := folder / "rows.csv")
    model = folder / "model.fclf"
    fit = adult.fit(file, model)
    run_process(fit)
    return fit if command == "fit" else adult.predict(model, file, folder / "scored.csv")


def on_small_files(command, format, folder):
    (table := folder / "table").mkdir()
    for i, rows in enumerate(pl.from_arrow(adult.table())[:30_000].iter_slices(10)):
        getattr(rows, f"write_{format}")(table / f"{i}.{format}")
    model = _adult_model(folder)
    return adult.fit(table, model) if command == "fit" else adult.predict(model, table, folder / f"scored.{format}")


def predict_endless_row(start, repeated, folder):
    """Append a row of twice the maximum length: the bytes `start`, and then `repeated` many times."""
    file = adult.repeated(folder / "rows.csv", 100)
    file.write_bytes(file.read_bytes() + start + repeated * (2 * MAX_ROW_BYTES // len(repeated)))
    return adult.predict(_adult_model(folder), file, folder / "scored.csv")


def fit_many_classes(folder):
    labels = np.random.default_rng(1).integers(2_000, size=20_000)
    _numbers(20_000, 10, digits=6).with_columns(income=labels).write_csv(file := folder / "rows.csv")
    return adult.fit(file, folder / "model.fclf", "--model", "tree")


def compare_with_identifier(folder):
    rows = pl.from_arrow(adult.table())[:4_000].with_columns(id=pl.format("c{}", pl.int_range(4_000)))
    rows.write_csv(file := folder / "rows.csv")
    return [*FASTCLF, "compare", file, "--target", "income"]


def _median_of_three(measure, command):
    measure(command)  # so that the kernels are compiled
    return statistics.median(measure(command) for _ in range(3))


def _cpu_seconds(command):
    """Run a command, and return its user and system CPU time."""
    before = os.times()
    run_process(command)
    return sum(os.times()[2:4]) - sum(before[2:4])


def _seconds_to_refuse(command):
    """Return the time that a command takes to reject its input with a data error (exit code 3)."""

    def run():
        result = subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True)
        assert result.returncode == 3, result.stderr

    return seconds_of(run)


def _measure_in_new_folder(measure: Callable, prepare: Callable) -> float:
    with TemporaryDirectory() as folder:
        return measure(prepare(Path(folder)))


def _memory_cost(description, prepare, floor=1000):
    measure = partial(_measure_in_new_folder, lambda command: peak_bytes(command) / 1e6, prepare)
    return Cost("memory", f"Peak memory of {description}", measure, unit="MB", floor=floor, goal=400)


def _time_cost(name, description, prepare, floor, measure=run_process, unit="s"):
    median_time = partial(_measure_in_new_folder, partial(_median_of_three, measure), prepare)
    return Cost(name, description, median_time, unit=unit, floor=floor, goal=floor / 2)


COSTS = [
    *(
        _time_cost(
            "wide",
            f"`{command}` on a CSV file of 200 × 20,000",
            partial(on_wide_csv, command),
            floor=3.8,
            measure=_cpu_seconds,
            unit="s of CPU",
        )
        for command in ("fit", "predict")
    ),
    *(
        _time_cost(
            "small-files",
            f"`{command}` on 3,000 {name} files of 10 rows",
            partial(on_small_files, command, name.lower()),
            floor=6.8,
        )
        for command in ("fit", "predict")
        for name in ("CSV", "Parquet")
    ),
    _time_cost(
        "refusal",
        "Refusing a row past the limit",
        partial(predict_endless_row, b"", b"x"),
        floor=2,
        measure=_seconds_to_refuse,
    ),
    _time_cost(
        "refusal",
        "Refusing an unclosed quote",
        partial(predict_endless_row, b'"', b"x,y\n"),
        floor=2,
        measure=_seconds_to_refuse,
    ),
    _time_cost("identifier", "`compare` on 4,000 rows with a text identifier", compare_with_identifier, floor=10),
    _memory_cost("`predict` on 100,000,000 Parquet rows", predict_long),
    _memory_cost("`predict` on 60,000 × 2,000 Parquet", predict_wide),
    _memory_cost(
        "`predict` on 1,000,000 Parquet rows with 4,000 unread characters each", partial(predict_with_notes, [])
    ),
    _memory_cost("the same, with that column kept", partial(predict_with_notes, ["--keep", "note"])),
    _memory_cost("`evaluate` on 100,000,000 Parquet rows", evaluate_long),
    _memory_cost("`fit` on 100,000,000 Parquet rows, logistic", fit_long),
    _memory_cost("`fit` of a tree on 20,000 rows of 2,000 classes", fit_many_classes),
]
