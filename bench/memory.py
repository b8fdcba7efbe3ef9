"""Measure the peak resident memory of a call, whichever library allocates it. This works only on Linux."""

import ctypes
import gc
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any


def _status(field: str) -> int:
    """Return a memory size from /proc/self/status, in bytes."""
    return 1024 * int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1])


def peak_memory(call: Callable[[], Any]) -> int | None:
    """Make the call, and return the bytes by which the process grew at its peak, or None if that is unknown."""
    gc.collect()
    try:
        ctypes.CDLL(None).malloc_trim(0)  # otherwise the call could reuse freed memory without being measured
        Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
    except (AttributeError, OSError, TypeError):
        call()
        return None
    before = _status("VmRSS")
    call()
    return _status("VmHWM") - before
