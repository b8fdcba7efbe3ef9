"""Refuse to use Polars in a forked child whose parent has used it.

A fork does not copy Polars' threads, so the child would wait for them for ever.
"""

import os

from fastclf.errors import ParameterError

_polars_pid: int | None = None
"""The ID of the process that started Polars' threads for fastclf, or None if none has."""


def can_use_polars() -> bool:
    """Return whether this process may use Polars: no parent process used it before a fork."""
    return _polars_pid in (None, os.getpid())


def claim_polars() -> None:
    """Record that this process uses Polars, or raise an error if it cannot. Call this before any use of Polars."""
    global _polars_pid
    if not can_use_polars():
        raise ParameterError(
            "This process was forked after its parent had read a file or parsed text, and Polars cannot work in such "
            'a child. Start it with multiprocessing.get_context("spawn"), or fork before reading any data.'
        )
    _polars_pid = os.getpid()
