"""Arrays in, arrays out: compiled kernels, the SIMD layer and the thread pool."""
