"""The Adult data as a CSV or Parquet file of any length, and the commands that are timed on it."""

import gzip
import sys

import numpy as np
import pyarrow as pa
from pyarrow import csv, parquet

from bench.public import public_file

ROW_GROUP_ROWS = 1 << 20
"""The number of rows in a Parquet row group, which is PyArrow's default."""


def repeated(path, n_rows):
    """Write a CSV file that repeats the training rows until it has `n_rows` rows, and return its path."""
    content = gzip.decompress(public_file("adult_train.csv.gz").read_bytes())
    header, *rows = content.splitlines(keepends=True)
    with path.open("wb") as file:
        file.writelines([header, *[b"".join(rows)] * (n_rows // len(rows)), *rows[: n_rows % len(rows)]])
    return path


def table():
    """Return the training rows, with a null for each missing value."""
    options = csv.ConvertOptions(null_values=["?"], strings_can_be_null=True)
    return csv.read_csv(public_file("adult_train.csv.gz"), convert_options=options)


def drawn(path, n_rows):
    """Write a Parquet file of rows sampled with replacement, with PyArrow's defaults. Return the sampled indices."""
    rows = table()
    indices = np.random.default_rng(0).integers(len(rows), size=n_rows)
    with parquet.ParquetWriter(path, rows.schema) as writer:
        for start in range(0, n_rows, ROW_GROUP_ROWS):
            writer.write_table(rows.take(pa.array(indices[start : start + ROW_GROUP_ROWS])))
    return indices


def fit(data, model, *options):
    """Return the `fastclf fit` command line."""
    return [sys.executable, "-m", "fastclf", "fit", data, "--target", "income", "-o", model, *options]


def predict(model, data, output, *options):
    """Return the `fastclf predict` command line."""
    return [sys.executable, "-m", "fastclf", "predict", model, data, "-o", output, *options]
