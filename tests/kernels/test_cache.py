import shutil
from pathlib import Path

import pytest

import fastclf

PROBE = """
import numpy as np
from fastclf.kernels import probe
print(probe.outer(1), sum(probe.outer.stats.cache_hits.values()))
"""


@pytest.fixture
def package(tmp_path):
    """A copy of the package with a kernel whose callee is in another file."""
    root = shutil.copytree(Path(fastclf.__file__).parent, tmp_path / "fastclf", ignore=lambda *_: ["__pycache__"])
    header = "from fastclf.kernels.compiler import inline, kernel\n"
    (root / "kernels/callee.py").write_text(f"{header}@inline\ndef inner(x): return x + 1\n")
    (root / "kernels/probe.py").write_text(
        f"{header}from fastclf.kernels.callee import inner\n@kernel\ndef outer(x): return inner(x)\n"
    )
    return root


def test_a_kernel_is_reused_until_its_callee_changes_or_its_file_is_damaged(package, python):
    def run():
        return python("-B", "-c", PROBE, cwd=package.parent, NUMBA_CACHE_DIR=str(package.parent / "cache")).split()

    assert [run(), run()] == [["2", "0"], ["2", "1"]]
    callee = package / "kernels/callee.py"
    callee.write_text(callee.read_text().replace("x + 1", "x + 2"))
    assert run() == ["3", "0"]
    for path in package.parent.rglob("*.nbc"):
        path.write_bytes(path.read_bytes()[:100])
    assert run() == ["3", "0"]


def test_a_model_works_where_no_cache_folder_is_writable(package, python):
    # Even root cannot make a folder where a file is.
    for folder in [package, *filter(Path.is_dir, package.rglob("*"))]:
        (folder / "__pycache__").touch()
    blocked = str(package / "__pycache__")
    script = "import fastclf; print(*fastclf.KNeighborsClassifier(1).fit([['a'], ['b']], [3, 4]).predict([['b']]))"
    assert (
        python("-c", script, cwd=package.parent, HOME=blocked, XDG_CACHE_HOME=blocked, NUMBA_CACHE_DIR=blocked) == "4\n"
    )
    assert not list(package.parent.rglob("*.nbc"))
