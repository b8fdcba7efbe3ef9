"""What a cost is: a measurement of fastclf alone, with its floor."""

from collections.abc import Callable
from typing import NamedTuple


class Cost(NamedTuple):
    name: str
    description: str
    measure: Callable[[], float]
    unit: str
    floor: float
    goal: float
    """The better side of the floor is that of the goal."""
