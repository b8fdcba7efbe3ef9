"""The Adult data as a CSV file of any length, and the commands that are timed on it."""

import gzip
import sys

from bench.public import public_file


def repeated(path, n_rows):
    content = gzip.decompress(public_file("adult_train.csv.gz").read_bytes())
    header, *rows = content.splitlines(keepends=True)
    with path.open("wb") as file:
        file.writelines([header, *[b"".join(rows)] * (n_rows // len(rows)), *rows[: n_rows % len(rows)]])
    return path


def fit(data, model, *more):
    return [sys.executable, "-m", "fastclf", "fit", data, "--target", "income", "-o", model, *more]


def predict(model, data, output, *more):
    return [sys.executable, "-m", "fastclf", "predict", model, data, "-o", output, *more]
