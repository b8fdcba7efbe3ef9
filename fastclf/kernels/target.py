"""What the CPU that Numba compiles for can do."""

import os

from fastclf.kernels.numba_internals import target_description

_, CPU_NAME, _features = target_description()
FEATURES = frozenset(_features.split(","))

NATIVE_VECTOR_BYTES = 64 if "+avx512bw" in FEATURES else 32 if "+avx2" in FEATURES else 16

VECTOR_BYTES = int(os.environ.get("FASTCLF_VECTOR_BYTES", NATIVE_VECTOR_BYTES))
"""The width of a vector. Any other than the CPU's own is slower, but lets one CPU test them all."""

if VECTOR_BYTES not in (16, 32, 64):
    raise ValueError(f"FASTCLF_VECTOR_BYTES must be 16, 32 or 64, not {VECTOR_BYTES}.")
