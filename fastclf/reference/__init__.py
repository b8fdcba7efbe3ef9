"""Reference implementations, or *oracles*: each compiled kernel's formula in plain Python, with nothing clever.

These modules import only the standard library, and the tests compare each kernel with its oracle.
"""
