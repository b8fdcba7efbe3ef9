"""Collect the keys of every JSON result, and record them for a release.

    python -m tests.cli.json_keys RELEASE

A key is given by its path, such as ``tables/rows/coefficient``.
"""

import json
import os
import sys
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
from typer.testing import CliRunner

import fastclf
from fastclf.cli.app import app

RECORDS = Path(__file__).with_name("released_keys")
SAVED_MODELS = Path(__file__).parents[1] / "saved/1"
MODELS = "logistic", "knn", "lda", "qda", "naive-bayes", "tree"


def key_paths(value, prefix=""):
    if isinstance(value, dict):
        return {path for key, item in value.items() for path in {prefix + key, *key_paths(item, f"{prefix}{key}/")}}
    return {path for item in value for path in key_paths(item, prefix)} if isinstance(value, list | tuple) else set()


def printed_json(*arguments):
    result = CliRunner().invoke(app, [*arguments, "--json"], catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def results():
    """Return each command's JSON, and each result's summary as plain values. It writes in the working folder."""
    rows = [f"{i * 7 % 11},{'red' if i % 3 else 'blue'},{'ab'[i % 2]}\n" for i in range(40)]
    Path("rows.csv").write_text("".join(["size,colour,y\n", *rows]))
    table = "rows.csv", "--target", "y"
    frame = pl.read_csv("rows.csv")
    found = {
        "inspect": printed_json("inspect", *table),
        "compare": printed_json("compare", *table, "--folds", "2"),
        "tune": printed_json("tune", *table, "--folds", "2", "--grid", "C=1,2"),
        "inspection summary": fastclf.inspect(frame.drop("y"), frame["y"]).summary().as_dict(),
        "leaderboard summary": fastclf.compare(frame, "y", ["lda"], folds=2, score="ppv").summary().as_dict(),
    }
    for name in MODELS:
        CliRunner().invoke(app, ["fit", *table, "--model", name, "--loss", "fn=2", "-o", "model.fclf"])
        model = fastclf.load("model.fclf")
        for command in ("evaluate", "explain"):
            found[f"{command} {name}"] = printed_json(command, "model.fclf", "rows.csv")
        found[f"explanation summary {name}"] = model.explain(frame).summary().as_dict()
    evaluation = model.evaluate(frame, frame["y"])
    found |= {"evaluation summary": evaluation.summary().as_dict(), "headline": evaluation.headline()}
    return found | {
        f"describe {file.stem}": printed_json("describe", str(file)) for file in SAVED_MODELS.glob("*.fclf")
    }


def all_keys():
    with warnings.catch_warnings(action="ignore"):
        return {name: sorted(key_paths(result)) for name, result in sorted(results().items())}


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        os.chdir(folder)
        keys = all_keys()
    RECORDS.mkdir(exist_ok=True)
    with (RECORDS / f"{sys.argv[1]}.json").open("x", encoding="utf-8") as record:
        record.write(
            "{\n" + ",\n".join(f"{json.dumps(name)}: {json.dumps(paths)}" for name, paths in keys.items()) + "\n}\n"
        )
