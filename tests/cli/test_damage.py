"""Fuzz tests: however a data file or a model file is damaged, a command ends with a result or a one-line error."""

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
from tests.cli.test_saved_forms import FORMS, as_csv
from tests.samples import seeds, sorted_table

TABLE = sorted_table(60).select("size", "count", "colour", "day", "grade")
TROUBLESOME_BYTES = [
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
    """Return the bytes after one to three random edits: a truncation, deletion, overwrite, insertion or copy."""
    for _ in range(rng.integers(1, 4)):
        at, other = rng.integers(len(content) + 1, size=2)
        size = int(rng.choice([1, 1, 4, 60]))
        content = [
            content[:at],
            content[:at] + content[at + size :],
            content[:at] + rng.bytes(size) + content[at + size :],
            content[:at] + rng.bytes(1) + content[at + 1 :],
            content[:at] + TROUBLESOME_BYTES[rng.integers(len(TROUBLESOME_BYTES))] + content[at:],
            content[:at] + TROUBLESOME_BYTES[rng.integers(len(TROUBLESOME_BYTES))] + content[at:],
            content[:at] + content[other : other + size] + content[at:],
        ][rng.integers(7)]
    return content


def assert_clean_exit(outcome, *codes):
    """Check that a command succeeded or failed with one of these exit codes, and printed no traceback."""
    assert outcome.code in (0, *codes), outcome.err
    assert all(line.startswith(("warning: ", "error: ", "Fitted ")) for line in outcome.err.splitlines()), outcome.err
    if outcome.code != 0:
        assert "error: " in outcome.err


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
        flags = ["--rejects", "bad.csv"] if rng.integers(2) else []
        assert_clean_exit(cli(*command, *flags, code=None), 3, 5)
        assert capfd.readouterr().err == ""

    check()


def with_random_value_replaced(value, rng):
    """Replace one randomly chosen value, at any depth of a JSON structure, with an arbitrary one."""
    if isinstance(value, dict | list) and value and rng.random() < 0.9:
        key = list(value)[rng.integers(len(value))] if isinstance(value, dict) else rng.integers(len(value))
        value[key] = with_random_value_replaced(value[key], rng)
        return value
    return [None, -1, 0, 2**40, 1e300, "", "text", [], {}, True][rng.integers(10)]


@pytest.mark.quick_sample(every=5)
@pytest.mark.parametrize("model_name", PRESETS)
def test_damaged_models(cli, model_name):
    """Most of the damaged files get a correct checksum, so that the checks that follow it are reached."""
    Path("data").write_bytes(as_csv(TABLE))
    cli(*FIT, "model.fclf", "--model", model_name)

    @given(seeds)
    def check(seed):
        rng = np.random.default_rng(seed)
        Path("bad.fclf").write_bytes(damaged(Path("model.fclf").read_bytes(), rng))
        if rng.random() < 0.7:
            with safe_open("model.fclf", "numpy") as file:
                metadata = file.metadata()
            arrays = load_file("model.fclf")
            if rng.random() < 0.5:
                metadata["description"] = json.dumps(
                    with_random_value_replaced(json.loads(metadata["description"]), rng)
                )
            elif (array := arrays[name := rng.choice(sorted(arrays))]).size and rng.random() < 0.5:
                array.flat[rng.integers(array.size)] = rng.choice(
                    [0, 1, 100] if array.dtype.kind in "ub" else [-1, 0, 100]
                )
            elif array.ndim and rng.random() < 0.5:
                arrays[name] = array[:-1]
            elif np.isfinite(array).all():
                arrays[name] = array.astype(np.int16, casting="unsafe")
            else:
                arrays[name] = array[None]
            save_file(arrays, "bad.fclf", metadata | {"checksum": checksum(metadata["description"], arrays)})
        command = ["predict", "evaluate", "explain", "describe"][seed % 4]
        data = [] if command == "describe" else ["data"]
        assert_clean_exit(cli(command, "bad.fclf", *data, code=None), 2, 3, 4)

    check()
