import platform
from pathlib import Path

import pytest

from fastclf.kernels.target import VECTOR_BYTES

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
OTHER_TARGETS = {
    16: {"NUMBA_CPU_NAME": "generic"} if platform.machine() == "x86_64" else {"FASTCLF_VECTOR_BYTES": "16"},
    32: {"FASTCLF_VECTOR_BYTES": "32"},
    64: {"FASTCLF_VECTOR_BYTES": "64"},
}


@pytest.mark.parametrize("width", sorted(set(OTHER_TARGETS) - {VECTOR_BYTES}))
def test_the_kernels_match_their_oracles_at_another_vector_width(python, width):
    environment = OTHER_TARGETS[width] | {"FASTCLF_EXAMPLES": "12"}
    assert python("-c", "from fastclf.kernels.target import *; print(VECTOR_BYTES)", **environment) == f"{width}\n"
    assert " passed" in python("-m", "pytest", "-q", "-m", "tiles", "-p", "no:cacheprovider", cwd=ROOT, **environment)
