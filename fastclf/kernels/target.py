"""The name, instruction sets and SIMD vector width of the CPU that Numba compiles for."""

import os

from fastclf.kernels.numba_internals import target_description

_, CPU_NAME, _features = target_description()
FEATURES = frozenset(_features.split(","))

NATIVE_VECTOR_BYTES = 64 if "+avx512bw" in FEATURES else 32 if "+avx2" in FEATURES else 16

VECTOR_BYTES = int(os.environ.get("FASTCLF_VECTOR_BYTES", NATIVE_VECTOR_BYTES))
"""The width of a SIMD vector. A width other than the native one is slower, but lets one CPU test every width."""

HAS_BYTE_PRODUCTS = {"+avx512vnni", "+avx512vl"} <= FEATURES or "+avxvnni" in FEATURES
"""Whether the CPU has VNNI, which multiplies bytes at twice the rate of int16."""

if VECTOR_BYTES not in (16, 32, 64):
    raise ValueError(f"FASTCLF_VECTOR_BYTES must be 16, 32 or 64, not {VECTOR_BYTES}.")
