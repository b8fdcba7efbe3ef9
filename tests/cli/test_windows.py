"""Simulate what Windows does differently, so that it is tested on every platform."""

import os
import subprocess
import sys
from pathlib import Path

import psutil

import fastclf
from fastclf.core.limits import memory_bytes

AS_IF_ON_WINDOWS = """
import os, types, typer.core
from fastclf.cli.app import main
typer.core.os = types.SimpleNamespace(**{**vars(os), "name": "nt"})
main()
"""


def test_a_pattern_reaches_the_command_unexpanded(python, tmp_path):
    for name in ("a.csv", "b.csv"):
        (tmp_path / name).write_text("x\n1\n2\n")
    assert python("-c", AS_IF_ON_WINDOWS, "inspect", "*.csv", cwd=tmp_path).startswith("4 rows")


def test_redirected_output_is_utf8_whatever_the_code_page(tmp_path):
    model = Path(tmp_path, "model.fclf")
    fastclf.DecisionTreeClassifier().fit([[0], [1]], ["猫", "犬"]).save(model)

    def run(*arguments):
        command = [sys.executable, "-m", "fastclf", *arguments]
        return subprocess.run(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, capture_output=True)

    assert "猫" in run("describe", model).stdout.decode("utf-8")
    assert "鳥" in run("describe", tmp_path / "鳥.fclf").stderr.decode("utf-8")


def test_the_memory_size_is_known_without_sysconf(monkeypatch):
    monkeypatch.delattr(os, "sysconf", raising=False)
    assert 0 < memory_bytes() <= psutil.virtual_memory().total
