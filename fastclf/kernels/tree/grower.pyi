from collections.abc import Callable
from typing import Any

from fastclf.core.arrays import Array, Floats, Integers

class Grower:
    def __init__(self, table: Any, n_classes: int, max_features: int) -> None: ...
    def grow(
        self,
        rows: Integers,
        labels: Integers,
        weights: Floats,
        x_log_x: Floats | None,
        rules: Any,
        seed: int,
        check_interrupt: Callable[[], None],
    ) -> tuple[Array, Integers, Floats, Integers]: ...

def rounded_gain(gain: float) -> int: ...
