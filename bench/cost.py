"""The definition of a cost: a benchmark that gives one number, such as a peak memory or a start-up time."""

from collections.abc import Callable
from typing import NamedTuple


class Cost(NamedTuple):
    name: str
    """The name that selects the cost on the command line. Several costs may have the same one."""
    description: str
    measure: Callable[[], float]
    unit: str
    floor: float
    """The worst acceptable value."""
    goal: float
    """The value to aim for. Lower values are better if it is below the floor, and higher ones if it is above."""
