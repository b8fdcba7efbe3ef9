COUNT_THEN_USE = """
import importlib, pkgutil, warnings
import numpy as np
from numba.core.dispatcher import Dispatcher
import fastclf, fastclf.kernels
from fastclf.cli.app import app
from fastclf.kernels.cache import KernelCache
from tests import samples
from tests.saved.write import answers, fitted_models, rows_of

modules = [importlib.import_module(m.name) for m in pkgutil.walk_packages(fastclf.kernels.__path__, "fastclf.kernels.")]
found = (each for module in modules for each in vars(module).values() if isinstance(each, Dispatcher))
kernels = {each for each in found if isinstance(each._cache, KernelCache)}

def compiled():
    return {(kernel.__name__, signature) for kernel in kernels for signature in kernel.signatures}

app(["warmup"], standalone_mode=False)
before = compiled()
assert len(kernels) > 20 and not [kernel for kernel in kernels if not kernel.signatures]

warnings.simplefilter("ignore")
for _, model, rows in fitted_models():
    answers(model, rows_of(rows))
X, y = samples.numeric_table(n_rows=30_000)
for rows in (X, np.asfortranarray(X, np.float32), X.round().astype(int)):
    fastclf.compare(rows, y, folds=2).best_estimator.explain(rows)
print(*(compiled() - before), sep="\\n")
"""


def test_after_a_warmup_nothing_is_left_to_compile(python, pytestconfig):
    assert python("-c", COUNT_THEN_USE, cwd=pytestconfig.rootpath) == "\n"
