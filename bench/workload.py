"""What a workload and a peer are."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

OURS = "fastclf"


@dataclass(frozen=True)
class Contender:
    name: str
    run: Callable[[Any], Any]
    """What is timed: all that a user calls, from the rows to the answer."""
    package: str = OURS
    """Its distribution on PyPI. A peer that is not installed is left out, and the report says so."""
    prepare: Callable[[Any], Any] = lambda data: data
    """Puts the data in the form that this contender likes best. Not timed."""


@dataclass(frozen=True)
class Workload:
    name: str
    description: str
    data: Callable[[], Any]
    """The result has `nbytes`, the size of the training input."""
    ours: Callable[[Any], Any]
    peers: Sequence[Contender]
    verify: Callable[[Any, Any], None]
    """Given the data and our answer, asserts that it is right, without a peer's help."""
    agree: Callable[[Any, Any, Any], None]
    """Given the data, our answer and a peer's, asserts that both did the same job."""
    floor: float | None
    goal: float | None = None
    fit: Callable[[Any], Any] | None = None
    """The part of `ours` that the memory floor is about; all of it by default."""
    memory_floor: float | None = 1
    """The most that the fit may add to the process, as a multiple of the input. A data frame has none."""
    is_in_process: bool = True
    """Whether the work is done where its memory can be measured."""
    most_seconds: float | None = None
    """A floor on our own time."""
    quality: Callable[[Any, Any], str] | None = None
    """Given the data and any contender's answer, says how good that is, where answers may rightly differ."""

    @property
    def contenders(self) -> list[Contender]:
        return [Contender(OURS, self.ours), *self.peers]
