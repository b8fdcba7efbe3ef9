from typing import Any

import numpy as np

from fastclf.core.arrays import Array, Floats, Integers

STEP: np.dtype[Any]
MISSING_GO_RIGHT: int
IS_CATEGORY: int
HAS_LEVEL_LIST: int
FLAG_BITS: int
MAX_MASKED_CODE: int
CLASS_BITS: int
IS_MIXED: int

def find_leaves(
    numbers: Floats, codes: Integers, steps: Array, levels: Integers, roots: Integers, leaves: Integers
) -> None: ...
def add_leaf_fractions(
    numbers: Floats,
    codes: Integers,
    steps: Array,
    levels: Integers,
    roots: Integers,
    classes: Integers,
    fractions: Floats,
    totals: Floats,
) -> None: ...
def add_path_changes(
    numbers: Floats,
    codes: Integers,
    steps: Array,
    levels: Integers,
    roots: Integers,
    parents: Integers,
    changes: Floats,
    chosen: Integers,
    totals: Floats,
) -> None: ...
def depth_first(lefts: Integers, rights: Integers) -> tuple[Integers, Integers]: ...
