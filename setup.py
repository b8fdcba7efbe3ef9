"""Builds the Cython kernels. Everything else is in pyproject.toml."""

from Cython.Build import cythonize
from setuptools import setup

DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "initializedcheck": False,
    "cdivision": True,
}

setup(ext_modules=cythonize("fastclf/kernels/**/*.pyx", compiler_directives=DIRECTIVES, build_dir="build"))
