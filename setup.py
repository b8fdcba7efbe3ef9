"""Builds the Cython kernels. Everything else is in pyproject.toml."""

import os
import sys
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

CHECK_BOUNDS = os.environ.get("FASTCLF_BOUNDSCHECK") == "1"
"""Build for the tests, with a check of every index into an array."""

DIRECTIVES = {
    "language_level": 3,
    "boundscheck": CHECK_BOUNDS,
    "wraparound": False,
    "initializedcheck": CHECK_BOUNDS,
    "cdivision": True,
}

SHARED_MODULE = "fastclf.kernels._cython_runtime"
"""It holds Cython's code for memoryviews, which would otherwise be most of each module."""

# Debug information takes a third of the compiler's time. Microsoft's compiler writes none by default.
COMPILER_FLAGS = [] if sys.platform == "win32" else ["-g0"]


def extensions() -> list[Extension]:
    sources = {SHARED_MODULE: []}
    for path in sorted(Path("fastclf/kernels").rglob("*.pyx")):
        sources[".".join(path.with_suffix("").parts)] = [path.as_posix()]
    return [Extension(name, files, extra_compile_args=COMPILER_FLAGS) for name, files in sources.items()]


if __name__ == "__main__":  # Cython's worker processes may import this file
    n_jobs = os.cpu_count() or 1
    modules = cythonize(
        extensions(),
        compiler_directives=DIRECTIVES,
        build_dir="build",
        nthreads=n_jobs,
        shared_utility_qualified_name=SHARED_MODULE,
    )
    setup(ext_modules=modules, options={"build_ext": {"parallel": n_jobs}})
