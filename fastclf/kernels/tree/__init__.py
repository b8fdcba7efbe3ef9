"""The decision tree's kernels, in Cython.

Each column is sorted once, as 64-bit *words*: ``key << 32 | row << label_bits | label``. A number's key is its rank
among the column's distinct values, with a gap last, and a category's key is its code. A node is one range of places
in every column. Splitting it partitions that range stably, so each child's columns are sorted too.
"""
