"""A cached kernel is reused whenever that is safe, and never otherwise."""

import ast
import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastclf
from fastclf.kernels import cache, source_digest

HEADER = "from typing import NamedTuple\nfrom fastclf.kernels.compiler import inline, kernel, record\n"
MODULES = {
    "callee": "@inline\ndef inner(x): return x + 1",
    "caller": "from fastclf.kernels.callee import inner\n@kernel\ndef run(x): return inner(x)",
    "bystander": "@kernel\ndef run(x): return x + 10",
    "formula": "@record\nclass Formula(NamedTuple):\n    shift: int\n    def apply(self, x): return x + self.shift",
    "generic": "@kernel\ndef run(formula, x): return formula.apply(x)",
}
REPORT = """
from importlib import import_module

def report(name, *arguments):
    run = import_module(f"fastclf.kernels.{name}").run
    print(name, run(*arguments, 1), "loaded" if run.stats.cache_hits else "compiled")
"""


class Installation:
    """A copy of the package with the small kernels of MODULES added, and a home folder of its own."""

    def __init__(self, folder):
        self.folder = folder
        self.package = folder / "fastclf"
        shutil.copytree(Path(fastclf.__file__).parent, self.package, ignore=shutil.ignore_patterns("__pycache__"))
        for name, source in MODULES.items():
            self.source(name).write_text(f"{HEADER}{source}\n")
        self.environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
        self.environment.update(HOME=str(folder / "home"), XDG_CACHE_HOME=str(folder / "home"))

    def source(self, name):
        return self.package / f"kernels/{name}.py"

    def edit(self, name, old, new):
        self.source(name).write_text(self.source(name).read_text().replace(old, new))

    def entries(self):
        return sorted(self.folder.rglob("*.nbc"))

    def run(self, script, launcher=()):
        command = [*launcher, sys.executable, "-B", "-c", REPORT + script]
        result = subprocess.run(command, cwd=self.folder, env=self.environment, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return result.stdout.splitlines()


@pytest.fixture
def installation(tmp_path):
    return Installation(tmp_path)


@pytest.mark.slow
def test_an_edit_recompiles_only_the_kernels_that_depend_on_it(installation):
    script = """
from fastclf.kernels.formula import Formula
report("caller"), report("bystander"), report("generic", Formula(100))
"""
    assert installation.run(script) == ["caller 2 compiled", "bystander 11 compiled", "generic 101 compiled"]
    installation.edit("callee", "x + 1", "x + 2")
    installation.edit("formula", "x + self.shift", "x - self.shift")  # which `generic` is given but does not import
    assert installation.run(script) == ["caller 3 compiled", "bystander 11 loaded", "generic -99 compiled"]


@pytest.mark.slow
def test_a_kernel_with_a_flipped_bit_is_compiled_again_and_replaced(installation):
    installation.run("report('caller')")
    [entry] = installation.entries()
    content = bytearray(entry.read_bytes())
    content[len(content) // 4] ^= 4
    entry.write_bytes(content)
    assert installation.run("report('caller')") == ["caller 2 compiled"]
    assert installation.run("report('caller')") == ["caller 2 loaded"]


@given(content=st.binary(min_size=1, max_size=100))
def test_an_entry_with_any_bit_flipped_or_cut_short_or_renamed_is_a_miss(tmp_path, monkeypatch, content):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    cache.write_entry("entry", content)
    assert cache.read_entry("entry") == content
    path = cache.cache_folder() / "entry"
    whole = path.read_bytes()
    path.with_name("other").write_bytes(whole)
    assert cache.read_entry("other") is None
    for index in range(len(content) % 8, len(whole), 8):
        flipped = bytearray(whole)
        flipped[index] ^= 1 << content[0] % 8
        for damaged in (flipped, whole[:index]):
            path.write_bytes(damaged)
            assert cache.read_entry("entry") is None


def launcher_that_obeys_permissions():
    """Return a command prefix under which file permissions apply. Root ignores them unless it drops a capability."""
    if os.name != "posix":
        pytest.skip("needs POSIX permissions")
    if os.geteuid() != 0:
        return []
    if not shutil.which("setpriv"):
        pytest.skip("as root, needs util-linux's setpriv")
    return ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"]


@pytest.mark.slow
@pytest.mark.parametrize("uses_numba_cache_dir", [False, True])
def test_a_read_only_cache_is_read_and_new_kernels_go_elsewhere(installation, uses_numba_cache_dir):
    launcher = launcher_that_obeys_permissions()
    if uses_numba_cache_dir:
        installation.environment["NUMBA_CACHE_DIR"] = str(installation.folder / "named")
    installation.run("report('caller')")
    [entry] = installation.entries()
    entry.parent.chmod(0o555)
    assert installation.run("report('caller'), report('bystander')", launcher) == [
        "caller 2 loaded",
        "bystander 11 compiled",
    ]
    [new] = set(installation.entries()) - {entry}
    assert new.parent != entry.parent
    entry.parent.chmod(0o755)


UPGRADE = """
from pathlib import Path
callee = Path("fastclf/kernels/callee.py")
callee.write_text(callee.read_text().replace("x + 1", "x + 2"))
"""


@pytest.mark.slow
def test_old_code_that_is_compiled_after_an_upgrade_is_not_stored_for_the_new(installation):
    assert installation.run(f"import fastclf.kernels.caller\n{UPGRADE}\nreport('caller')") == ["caller 2 compiled"]
    assert installation.run("report('caller')") == ["caller 3 compiled"]


@pytest.mark.slow
def test_new_code_that_is_imported_after_an_upgrade_is_not_stored_for_the_old(installation):
    script = f"report('bystander')\n{UPGRADE}\nreport('caller')"
    assert installation.run(script) == ["bystander 11 compiled", "caller 3 compiled"]
    installation.edit("callee", "x + 2", "x + 1")
    assert installation.run("report('caller')") == ["caller 2 compiled"]


@pytest.mark.slow
@pytest.mark.parametrize("setting", [{"NUMBA_BOUNDSCHECK": "1"}, {"NUMBA_CPU_NAME": "generic"}], ids=str)
def test_a_kernel_is_not_shared_between_compiler_settings(installation, setting):
    installation.run("report('caller')")
    installation.environment.update(setting)
    assert installation.run("report('caller')") == ["caller 2 compiled"]


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="Windows does not find the user's cache folder from the environment")
def test_a_model_works_where_no_cache_folder_is_writable(installation):
    # Even root cannot make a folder where a file is.
    (installation.package / "kernels/__pycache__").touch()
    (installation.folder / "home").touch()
    installation.environment["NUMBA_CACHE_DIR"] = str(installation.folder / "home")
    script = "import fastclf; print(*fastclf.KNeighborsClassifier(1).fit([['a'], ['b']], [3, 4]).predict([['b']]))"
    assert installation.run(script) == ["4"]
    assert not installation.entries()


def test_a_kernel_from_outside_the_package_is_not_cached():
    assert source_digest.source_digest([__name__]) is None


def test_every_import_of_a_kernel_module_counts_as_a_dependency():
    root = Path(fastclf.__file__).parent
    modules = {".".join(path.relative_to(root.parent).with_suffix("").parts) for path in root.glob("kernels/**/*.py")}
    modules = {module.removesuffix(".__init__") for module in modules}
    for module in modules:
        imported = set()
        for node in ast.walk(ast.parse(Path(find_spec(module).origin).read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom):
                imported.update([node.module], (f"{node.module}.{alias.name}" for alias in node.names))
            if isinstance(node, ast.Import):
                imported.update(alias.name for alias in node.names)
        assert imported & modules <= source_digest.dependencies([module])
    assert "fastclf.kernels.simd.tile" in source_digest.dependencies(["fastclf.kernels.linear.gradient"])
    assert "fastclf.kernels.linear.losses" not in source_digest.dependencies(["fastclf.kernels.knn.scan"])
