"""Compiled kernels on disk.

Numba's own cache raises at import when no folder is writable, keeps stale code when a callee in
another file changes, and can mix up two signatures that two processes save at once. This one keeps
a file per compiled signature, named by a digest of all that the machine code depends on, and treats
any failure as a miss.
"""

import errno
import hashlib
import pickle
import sys
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import CompileResultCacheImpl, NullCache
from numba.core.serialize import dumps

from fastclf.kernels.target import VECTOR_BYTES


@cache
def _source_digest() -> str:
    sources = sorted(Path(__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


@cache
def _announce_compiling() -> None:
    if sys.stderr is not None and sys.stderr.isatty():
        print("fastclf: compiling kernels for this CPU; later runs reuse them.", file=sys.stderr)


def cache_folder() -> Path:
    """Under which the kernels are kept. Raises `OSError` if there is none that can be written."""
    try:
        return Path(CompileResultCacheImpl(cache_folder).locator.get_cache_path()).parent
    except RuntimeError:
        raise OSError(errno.EACCES, "No folder for the kernels can be written. Name one in NUMBA_CACHE_DIR") from None


class KernelCache(NullCache):
    """The cache of one kernel, in the folder that Numba would choose."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def _locate(self, signature: Any, codegen: Any) -> tuple[Any, Path]:
        store = CompileResultCacheImpl(self._function)
        key = (signature, codegen.magic_tuple(), VECTOR_BYTES, numba.__version__, _source_digest())
        digest = hashlib.sha256(repr(key).encode()).hexdigest()[:32]
        return store, Path(store.locator.get_cache_path(), f"{store.filename_base}.{digest}.nbc")

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba's own cache calls context.refresh() here. That imports all of its NumPy support, and
        # SciPy, which takes most of a second and serves only compiling.
        try:
            store, path = self._locate(signature, context.codegen())
            return store.rebuild(context, pickle.loads(path.read_bytes()))
        except Exception:  # no folder, no file or a damaged one: unpickling may raise anything
            _announce_compiling()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError, RuntimeError):  # RuntimeError is Numba's "no writable folder"
            store, path = self._locate(signature, compiled.codegen)
            if store.check_cachable(compiled):
                partial = path.with_suffix(f".{uuid.uuid4().hex}")
                partial.write_bytes(dumps(store.reduce(compiled)))
                partial.replace(path)
