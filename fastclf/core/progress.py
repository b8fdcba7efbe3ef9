"""Let a long fit report its progress to whoever called it, without a parameter on every function in between."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Progress = Callable[[str, float], None]
"""A callback that receives a description of the current step and the fraction of the work that is done."""

_listener: ContextVar[Progress | None] = ContextVar("fastclf progress", default=None)


@contextmanager
def reporting_to(progress: Progress) -> Iterator[None]:
    """Within the block, fits that are started on this thread report to this callback."""
    token = _listener.set(progress)
    try:
        yield
    finally:
        _listener.reset(token)


def current_listener() -> Progress | None:
    return _listener.get()
