"""Whatever is done to a data file or a model file, a command ends with a result or with one line of error."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from fastclf.io import lines
from fastclf.io.model_file import checksum
from fastclf.registry import PRESETS
from tests.cli.test_saved_forms import FORMS, text
from tests.samples import seeds, sorted_table

TABLE = sorted_table(60).select("size", "count", "colour", "day", "grade")
SCRAPS = [
    b'"',
    b'""',
    b",",
    b";",
    b"\n",
    b"\r",
    b"\0",
    b"\xff",
    b" ",
    b"{",
    b"}",
    b"[",
    b":",
    b"\\",
    b"-",
    b"1e999",
    b"9" * 30,
]
FIT = "fit", "data", "--target", "grade", "-o"


def damaged(content, rng):
    for _ in range(rng.integers(1, 4)):
        at, other, size = *rng.integers(len(content) + 1, size=2), int(rng.choice([1, 1, 4, 60]))
        content = [
            content[:at],
            content[:at] + content[at + size :],
            content[:at] + rng.bytes(size) + content[at + size :],
            content[:at] + rng.bytes(1) + content[at + 1 :],
            content[:at] + SCRAPS[rng.integers(len(SCRAPS))] + content[at:],
            content[:at] + SCRAPS[rng.integers(len(SCRAPS))] + content[at:],
            content[:at] + content[other : other + size] + content[at:],
        ][rng.integers(7)]
    return content


def ends_well(outcome, *codes):
    assert outcome.code in (0, *codes), outcome.err
    assert all(line.startswith(("warning: ", "error: ", "Fitted ")) for line in outcome.err.splitlines()), outcome.err
    assert outcome.err.count("error: ") >= (outcome.code != 0)


@pytest.mark.quick_sample(every=5)
@pytest.mark.parametrize(
    "form",
    [
        "tabs",
        "padded",
        "quoted decimal commas",
        "gzip",
        "zstd",
        "Parquet",
        "Arrow",
        "Arrow stream",
        "JSON Lines",
        "xlsx",
    ],
)
def test_damaged_data(cli, monkeypatch, capfd, form):
    monkeypatch.setattr(lines, "BLOCK_BYTES", 1500)
    Path("data").write_bytes(clean := FORMS[form](TABLE))
    cli(*FIT, "model.fclf")

    @given(seeds)
    def check(seed):
        rng = np.random.default_rng(seed)
        Path("data").write_bytes(damaged(clean, rng))
        command = [(*FIT, "new.fclf"), ("predict", "model.fclf", "data"), ("evaluate", "model.fclf", "data")][seed % 3]
        ends_well(cli(*command, *["--rejects", "bad.csv"] * rng.integers(2), code=None), 3, 5)
        assert capfd.readouterr().err == ""

    check()


def with_other_leaf(value, rng):
    if isinstance(value, dict | list) and value and rng.random() < 0.9:
        key = list(value)[rng.integers(len(value))] if isinstance(value, dict) else rng.integers(len(value))
        value[key] = with_other_leaf(value[key], rng)
        return value
    return [None, -1, 0, 2**40, 1e300, "", "text", [], {}, True][rng.integers(10)]


@pytest.mark.quick_sample(every=5)
@pytest.mark.parametrize("family", PRESETS)
def test_damaged_models(cli, family):
    """Most have their checksum put right, so that the checks behind it are reached."""
    Path("data").write_bytes(text(TABLE))
    cli(*FIT, "model.fclf", "--model", family)

    @given(seeds)
    def check(seed):
        rng = np.random.default_rng(seed)
        Path("bad.fclf").write_bytes(damaged(Path("model.fclf").read_bytes(), rng))
        if rng.random() < 0.7:
            with safe_open("model.fclf", "numpy") as file:
                metadata, arrays = file.metadata(), load_file("model.fclf")
            if rng.random() < 0.5:
                metadata["description"] = json.dumps(with_other_leaf(json.loads(metadata["description"]), rng))
            elif (array := arrays[name := rng.choice(sorted(arrays))]).size and rng.random() < 0.5:
                array.flat[rng.integers(array.size)] = rng.choice(
                    [0, 1, 100] if array.dtype.kind in "ub" else [-1, 0, 100]
                )
            else:
                arrays[name] = (
                    array[:-1]
                    if array.ndim and rng.random() < 0.5
                    else array.astype(np.int16, casting="unsafe")
                    if np.isfinite(array).all()
                    else array[None]
                )
            save_file(arrays, "bad.fclf", metadata | {"checksum": checksum(metadata["description"], arrays)})
        command = ["predict", "evaluate", "explain", "describe"][seed % 4]
        ends_well(cli(command, "bad.fclf", *["data"] * (command != "describe"), code=None), 2, 3, 4)

    check()
