"""Each override of a private part of Numba still has its effect. A new release of Numba can undo one silently."""

import gc
import importlib
import pkgutil
import platform
import sys

import numba
import numpy as np
import pytest
from llvmlite import binding as llvm
from numba.core import event
from numba.extending import overload

import fastclf.kernels
from fastclf.kernels import compiler
from fastclf.kernels.numba_internals import inline_dispatcher, kernel_dispatcher, target_description
from fastclf.kernels.simd import pointer_to

pytestmark = pytest.mark.skipif(bool(numba.config.BOUNDSCHECK), reason="bounds checks change the compiled code")


class MemoryStore(dict):
    load = dict.get
    save = dict.__setitem__


def compiled(function):
    return kernel_dispatcher(function, MemoryStore())


def optimised_code(kernel):
    [code] = kernel.inspect_llvm().values()
    return code


def test_a_variable_index_does_not_wrap_around():
    values = np.arange(10.0)
    assert compiled(lambda values, i: values[i])(values[5:], -1) == 4  # the element before the view, not its last
    assert compiled(lambda values: values[-1])(values[5:]) == 9


def test_at_offsets_an_arrays_data_pointer():
    assert compiled(lambda values: pointer_to(values, 3)[1])(np.arange(10.0)) == 4


def test_arrays_have_no_reference_counts():
    first = inline_dispatcher(lambda row: row[0])
    kernel = compiled(lambda matrix, i: first(matrix[i]))
    assert kernel(np.eye(2), 0) == 1
    assert "NRT_" not in optimised_code(kernel)


def test_a_kernel_is_optimised_once_and_its_callees_only_within_it(monkeypatch):
    runs = []
    for manager in (llvm.ModulePassManager, llvm.FunctionPassManager):

        def run(self, *arguments, original=manager.run):
            runs.append(type(self))
            return original(self, *arguments)

        monkeypatch.setattr(manager, "run", run)

    double = inline_dispatcher(lambda x: 2 * x)

    def add_doubles(values, out):
        for i in range(len(values)):
            out[i] += double(values[i])

    kernel = compiled(add_doubles)
    out = np.zeros(100)
    numba.njit(lambda: 0)()  # Numba compiles its own runtime at first use
    runs.clear()
    kernel(np.ones(100), out)
    assert out.tolist() == [2] * 100
    assert runs == [llvm.ModulePassManager]
    assert " x double>" in optimised_code(kernel), "the loop is not vectorised"
    assert "lambda" not in "".join(line for line in optimised_code(kernel).splitlines() if " call " in line)


def test_an_inline_function_gets_no_machine_code_of_its_own():
    triple = inline_dispatcher(lambda x: 3 * x)
    assert compiled(lambda x: triple(x))(2) == 6
    [assembly] = triple.inspect_asm().values()
    assert "lambda" not in "".join(line for line in assembly.splitlines() if line.startswith(("_ZN8", "__ZN8")))


def test_an_inline_function_is_compiled_once_for_constants_and_variables():
    successor = inline_dispatcher(lambda x: x + 1)
    assert compiled(lambda x: successor(0) + successor(7) + successor(x))(2) == 12
    assert successor.signatures == [(numba.int64,)]


def test_only_the_listed_passes_run():
    with event.install_recorder("numba:run_pass") as recorder:
        compiled(lambda x: x)(1)
    names = {each.data["name"].split()[0] for _, each in recorder.buffer}
    assert "fastclf_no_wraparound" in names
    assert "inline_closure_likes" not in names


def test_garbage_collection_is_off_while_compiling_and_on_again_afterwards():
    seen = []

    def probe():
        pass

    @overload(probe)
    def record_whether_gc_is_enabled():
        seen.append(gc.isenabled())
        return lambda: None

    compiled(lambda: probe())()
    assert set(seen) == {False}
    assert gc.isenabled()


def square(x):
    return x * x


def test_machine_code_goes_to_the_store_and_comes_back_from_it():
    store = MemoryStore()
    assert kernel_dispatcher(square, store)(3) == 9
    assert list(store) == [(numba.int64,)]
    again = kernel_dispatcher(square, store)
    assert again(4) == 16
    assert again.stats.cache_hits
    assert not again.stats.cache_misses


@pytest.mark.slow
def test_loading_a_kernel_does_not_import_what_only_compiling_needs(python):
    script = "import sys, numpy; from fastclf.kernels.columns import all_finite; all_finite(numpy.ones((1, 1)))"
    python("-c", script)
    assert python("-c", f"{script}; print('numba.np.linalg' in sys.modules)") == "False\n"


def test_the_target_is_this_machine():
    triple, _, features = target_description()
    architectures = {"AMD64": "x86_64", "ARM64": "aarch64"} if sys.platform == "win32" else {}
    assert triple.startswith(architectures.get(platform.machine(), platform.machine()))
    assert all(feature[0] in "+-" for feature in features.split(",") if feature)


def test_no_field_has_the_name_of_a_records_method():
    """Numba would find the method first, in every named tuple."""
    for module in pkgutil.walk_packages(fastclf.kernels.__path__, "fastclf.kernels."):
        importlib.import_module(module.name)
    tuples = [each for each in tuple.__subclasses__() if each.__module__.startswith("fastclf.kernels")]
    assert len(tuples) > 20
    assert [(each, name) for each in tuples for name in each._fields if name in compiler._methods] == []
