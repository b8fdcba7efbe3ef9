"""Refuse to use Polars in a forked child whose parent has used it. The child would wait for threads that it lacks."""

import os

from fastclf.errors import ParameterError

_first_user: int | None = None
"""The process that started Polars' threads for fastclf."""


def can_use_polars() -> bool:
    return _first_user in (None, os.getpid())


def claim_polars() -> None:
    """Call this before any work that Polars does."""
    global _first_user
    if not can_use_polars():
        raise ParameterError(
            "This process was forked after its parent had read a file or parsed text, and Polars cannot work in such "
            'a child. Start it with multiprocessing.get_context("spawn"), or fork before the first reading.'
        )
    _first_user = os.getpid()
