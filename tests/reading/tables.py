"""Small files, and what fastclf makes of them."""

import csv
from pathlib import Path

import fastclf


def write(cells, path="t.csv", separator=",", **others):
    """Write the cells as the column x, beside any others and the labels a and b."""
    columns = {"x": cells, **others}
    columns.setdefault("y", ["ab"[i % 2] for i in range(len(cells))])
    with Path(path).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=separator).writerows([list(columns), *zip(*columns.values(), strict=True)])
    return path


def fit(X, y="y", **parameters):
    return fastclf.NaiveBayes(**parameters).fit(X, y)


def column(model, name="x"):
    return model.fitted_.schema.column(name)


def seen(model, X, name="x"):
    """Return the values that reach the model from one column. A date is text, and a missing value is None."""
    table, schema = model._encode(X), model.fitted_.schema
    return [schema.decode(table, row)[name] for row in range(len(table))]


def read(cells, separator=",", **options):
    """Return the values that a fit sees in a file's column, which must also be those that the model sees later."""
    path = write(cells, separator=separator)
    model = fastclf.KNeighborsClassifier(1).fit(fastclf.scan(path, **options), "y")
    knn, schema = model.fitted_.model, model.fitted_.schema
    stored = (knn.numbers if schema.numbers else knn.codes)[:, 0]
    values = [column(model).value(each) for each in stored]
    assert seen(model, path) == values
    return values
