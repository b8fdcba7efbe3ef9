"""Benchmarks beside the fastest peers. `make bench` runs them; docs/performance.md has the method."""
