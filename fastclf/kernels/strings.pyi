from typing import Any

from fastclf.core.arrays import Integers

def distinct_strings(column: Any) -> tuple[Integers, Integers]: ...
