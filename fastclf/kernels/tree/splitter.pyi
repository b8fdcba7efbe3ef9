from typing import Any

from fastclf.core.arrays import Booleans, Floats, Integers
from fastclf.kernels.tree.workspace import Workspace

class Splitter:
    def __init__(
        self,
        sort_keys: Integers,
        is_category: Integers,
        min_level_rows: Integers,
        labels: Integers,
        weights: Floats | None,
        x_log_x: Floats | None,
        label_bits: int,
        is_entropy: bool,
        min_rows: int,
        min_weight: float,
    ) -> None: ...
    def search(
        self,
        nodes: Any,
        first_column: int,
        stop_column: int,
        allowed: Integers | None,
        ceilings: Floats,
        workspace: Workspace,
    ) -> tuple[Floats, Integers]: ...
    def divide(
        self, nodes: Any, columns: Integers, goes_right: Integers, workspace: Workspace
    ) -> tuple[Floats, Integers, Integers, Booleans, Booleans, Integers]: ...
