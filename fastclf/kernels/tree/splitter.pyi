from typing import Any

from fastclf.core.arrays import Booleans, Floats, Integers

class Splitter:
    def __init__(
        self,
        words: Integers,
        is_category: Integers,
        labels: Integers,
        weights: Floats | None,
        n_classes: int,
        label_bits: int,
        is_entropy: bool,
        least_rows: int,
        least_weight: float,
    ) -> None: ...
    def search(
        self, nodes: Any, first: int, last: int, allowed: Integers | None, ceilings: Floats, spare: Floats
    ) -> tuple[Floats, Integers]: ...
    def divide(
        self, nodes: Any, columns: Integers, goes_right: Integers, spare: Floats
    ) -> tuple[Floats, Integers, Integers, Booleans, Integers]: ...
