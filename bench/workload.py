"""The definition of a workload: a task on which fastclf is timed against other implementations, called peers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

OURS = "fastclf"


@dataclass(frozen=True)
class Contender:
    """One implementation of a workload: fastclf's or a peer's."""

    name: str
    run: Callable[[Any], Any]
    """The timed function. It covers everything that a user calls, from the input rows to the answer."""
    package: str = OURS
    """The name of the distribution on PyPI. A peer that is not installed is left out, and the report says so."""
    prepare: Callable[[Any], Any] = lambda data: data
    """Converts the data to the form that suits this contender best. It is not timed."""


@dataclass(frozen=True)
class Workload:
    name: str
    description: str
    data: Callable[[], Any]
    """Builds the input. The result has an attribute `nbytes`, the size of the training data."""
    ours: Callable[[Any], Any]
    """The timed function for fastclf. It takes the data and returns an answer."""
    peers: Sequence[Contender]
    verify: Callable[[Any, Any], None]
    """Given the data and our answer, asserts that it is right, without a peer's help."""
    agree: Callable[[Any, Any, Any], None]
    """Given the data, our answer and a peer's, asserts that both did the same job."""
    floor: float | None
    """The lowest acceptable speed-up over the fastest peer."""
    goal: float | None = None
    """The speed-up to aim for."""
    fit: Callable[[Any], Any] | None = None
    """The part of `ours` that `memory_floor` applies to. By default it applies to all of `ours`."""
    memory_floor: float | None = 1
    """The most memory that the fit may add to the process, as a multiple of the input. It is None for a data frame."""
    is_in_process: bool = True
    """Whether the work runs in this process, where its memory can be measured."""
    most_seconds: float | None = None
    """The longest acceptable time for fastclf."""
    quality: Callable[[Any, Any], str] | None = None
    """Given the data and any contender's answer, describes its quality. It is for answers that may rightly differ."""

    @property
    def contenders(self) -> list[Contender]:
        return [Contender(OURS, self.ours), *self.peers]
