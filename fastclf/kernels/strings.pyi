from typing import Any

from fastclf.arrays import Integers

def distinct_strings(column: Any) -> tuple[Integers, Integers]: ...
