"""Write small CSV files, fit models to them, and return the values that those models receive."""

import csv
from pathlib import Path

import fastclf


def write(cells, path="t.csv", separator=",", **others):
    """Write a CSV file with the cells as column x, any other columns, and by default labels a and b as column y."""
    columns = {"x": cells, **others}
    columns.setdefault("y", ["ab"[i % 2] for i in range(len(cells))])
    with Path(path).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=separator).writerows([list(columns), *zip(*columns.values(), strict=True)])
    return path


def fit(X, y="y", **parameters):
    return fastclf.NaiveBayes(**parameters).fit(X, y)


def column(model, name="x"):
    """Return a column of the model's schema."""
    return model.fitted_.schema.column(name)


def model_inputs(model, X, name="x"):
    """Return the values that reach the model from one column. A date is text, and a missing value is None."""
    table = model._encode(X)
    schema = model.fitted_.schema
    return [schema.decode(table, row)[name] for row in range(len(table))]


def parsed_values(cells, separator=",", **options):
    """Write the cells to t.csv, and return the values that a fit reads. Check that prediction reads the same."""
    path = write(cells, separator=separator)
    model = fastclf.KNeighborsClassifier(1).fit(fastclf.scan(path, **options), "y")
    knn = model.fitted_.model
    schema = model.fitted_.schema
    stored = (knn.numbers if schema.numbers else knn.codes)[:, 0]
    values = [column(model).value(each) for each in stored]
    assert model_inputs(model, path) == values
    return values
