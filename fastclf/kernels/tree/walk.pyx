"""Walks over a tree: of rows down to their leaves, and over all of its nodes."""

from cython cimport floating
from libc.stdint cimport int32_t, int64_t

import numpy as np

cdef enum:
    ABREAST = 16  # rows that walk together, so that each one's wait for memory overlaps the others'

cdef struct Step:
    double threshold
    int32_t column  # among the numbers; or, below 0, the complement of one among the categories
    int32_t missing_go_right
    int32_t[2] children  # a leaf's are itself

STEP = np.dtype([("threshold", "f8"), ("column", "i4"), ("missing_go_right", "i4"), ("children", "i4", 2)])


def find_leaves(
    const floating[:, ::1] numbers,
    const int32_t[:, ::1] codes,
    const Step[::1] steps,
    const int64_t[::1] level_starts,
    const int32_t[::1] levels,
    int64_t[::1] leaves,
):
    """Write each row's leaf. A node's `levels` are sorted, and are those that go left."""
    cdef Py_ssize_t group, first, n, i
    cdef int32_t[ABREAST] nodes
    cdef int32_t node, right, moved
    cdef const Step* step
    cdef const int32_t* first_level = &levels[0] if levels.shape[0] else NULL
    cdef double x
    with nogil:
        for group in range((leaves.shape[0] + ABREAST - 1) // ABREAST):
            first = group * ABREAST
            n, moved = min(ABREAST, leaves.shape[0] - first), True
            for i in range(n):
                nodes[i] = 0
            while moved:
                moved = 0
                for i in range(n):
                    node = nodes[i]
                    step = &steps[node]
                    if step.column >= 0:
                        x = numbers[first + i, step.column]
                        right = (x > step.threshold) | ((x != x) & step.missing_go_right)
                    else:
                        right = not contains(
                            first_level + level_starts[node],
                            level_starts[node + 1] - level_starts[node],
                            codes[first + i, ~step.column],
                        )
                    nodes[i] = step.children[right]
                    moved |= nodes[i] ^ node
            for i in range(n):
                leaves[first + i] = nodes[i]


cdef inline bint contains(const int32_t* levels, Py_ssize_t n, int32_t code) noexcept nogil:
    while n > 1:
        levels += (levels[n // 2] <= code) * (n // 2)
        n -= n // 2
    return n > 0 and levels[0] == code


def depth_first(const int64_t[::1] lefts, const int64_t[::1] rights):
    """The nodes that the root leads to, each before its left and then its right subtree; and their depths.

    A leaf's children are -1.
    """
    found = np.zeros((3, len(lefts)), np.int64)
    cdef int64_t[::1] order = found[0], depths = found[1], stack = found[2]
    cdef Py_ssize_t node, n = 0, n_waiting = 1
    with nogil:
        while n_waiting:
            n_waiting -= 1
            node = order[n] = stack[n_waiting]
            n += 1
            if lefts[node] >= 0:
                stack[n_waiting], stack[n_waiting + 1], n_waiting = rights[node], lefts[node], n_waiting + 2
                depths[lefts[node]] = depths[rights[node]] = depths[node] + 1
    return found[0, :n], found[1, found[0, :n]]
