"""The Adult data as a CSV or Parquet file of any length, and the commands that are timed on it."""

import gzip
import sys

import numpy as np
import pyarrow as pa
from pyarrow import csv, parquet

from bench.public import public_file

ROW_GROUP_ROWS = 1 << 20
"""PyArrow's default."""


def repeated(path, n_rows):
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
    """Write rows drawn at random as Parquet, with PyArrow's defaults, and return the index of each."""
    rows = table()
    indices = np.random.default_rng(0).integers(len(rows), size=n_rows)
    with parquet.ParquetWriter(path, rows.schema) as writer:
        for start in range(0, n_rows, ROW_GROUP_ROWS):
            writer.write_table(rows.take(pa.array(indices[start : start + ROW_GROUP_ROWS])))
    return indices


def fit(data, model, *more):
    return [sys.executable, "-m", "fastclf", "fit", data, "--target", "income", "-o", model, *more]


def predict(model, data, output, *more):
    return [sys.executable, "-m", "fastclf", "predict", model, data, "-o", output, *more]
