from typing import Any

import numpy as np

from fastclf.core.arrays import Array, Floats, Integers

STEP: np.dtype[Any]

def find_leaves(
    numbers: Floats, codes: Integers, steps: Array, level_starts: Integers, levels: Integers, leaves: Integers
) -> None: ...
def depth_first(lefts: Integers, rights: Integers) -> tuple[Integers, Integers]: ...
