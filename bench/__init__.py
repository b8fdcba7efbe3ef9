"""Benchmarks of fastclf against the fastest other libraries, which are called its peers.

`make bench` runs them, and docs/performance.md describes the method.
"""
