"""The numeric core: compiled functions on plain arrays ("kernels"), the SIMD layer and the thread pool."""

# This import records the state of the source files, and so must come before that of any kernel.
from fastclf.kernels import source_digest  # noqa: F401
