"""Send rows down fitted trees to their leaves, and list a tree's nodes in depth-first order."""

from cython cimport floating
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memcpy

import numpy as np

# A step's `column` is the column's index among the numbers or the categories, shifted left past these flags.
cpdef enum:
    MISSING_GO_RIGHT = 1
    IS_CATEGORY = 2
    HAS_LEVEL_LIST = 4
    FLAG_BITS = 3

cpdef enum:
    MAX_MASKED_CODE = 62  # the highest bit of a mask stays 0, and stands for every higher code

cdef enum:
    BLOCK_ROWS = 2048  # that go down one tree together, so that each one's wait for memory overlaps the others'
    STEPS_PER_ROUND = 3  # after which the rows that have reached a leaf are dropped

# A node, as the walk reads it. Its left child is the next node.
cdef struct Step:
    # A number's threshold, as the bits of a double. For a category, a mask with a bit for each code that goes left;
    # or with HAS_LEVEL_LIST, the range of those codes in `levels`, as start << 24 | length.
    uint64_t test
    uint32_t column
    int32_t right_offset  # how far on its right child is. A leaf sends every row right, to an offset of 0

STEP = np.dtype([("test", "u8"), ("column", "u4"), ("right_offset", "i4")])

cdef struct Walker:
    int32_t row
    int32_t node

cdef struct Categories:
    const int32_t* codes
    Py_ssize_t width
    const int32_t* levels


def find_leaves(
    const floating[:, ::1] numbers,
    const int32_t[:, ::1] codes,
    const Step[::1] steps,
    const int32_t[::1] levels,
    const int64_t[::1] roots,
    int64_t[:, ::1] leaves,
):
    """Write ``leaves[row, tree]``, counted from that tree's root. `steps` holds the trees end to end."""
    cdef int32_t[BLOCK_ROWS] block_leaves
    cdef Py_ssize_t block, first, n, tree, i
    with nogil:
        for block in range((leaves.shape[0] + BLOCK_ROWS - 1) // BLOCK_ROWS):
            first = block * BLOCK_ROWS
            n = min(BLOCK_ROWS, leaves.shape[0] - first)
            for tree in range(roots.shape[0]):
                walk_block(numbers, codes, levels, first, n, &steps[roots[tree]], block_leaves)
                for i in range(n):
                    leaves[first + i, tree] = block_leaves[i]


def add_leaf_fractions(
    const floating[:, ::1] numbers,
    const int32_t[:, ::1] codes,
    const Step[::1] steps,
    const int32_t[::1] levels,
    const int64_t[::1] roots,
    const int64_t[::1] class_starts,
    const int32_t[::1] classes,
    const double[::1] fractions,
    double[:, ::1] totals,
):
    """Add to ``totals[row, class]`` the class fractions of the row's leaf in each tree, in the order of the trees.

    The fractions are a CSR matrix with a row for each step.
    """
    cdef int32_t[BLOCK_ROWS] block_leaves
    cdef Py_ssize_t block, first, n, tree, i, p, leaf
    with nogil:
        for block in range((totals.shape[0] + BLOCK_ROWS - 1) // BLOCK_ROWS):
            first = block * BLOCK_ROWS
            n = min(BLOCK_ROWS, totals.shape[0] - first)
            for tree in range(roots.shape[0]):
                walk_block(numbers, codes, levels, first, n, &steps[roots[tree]], block_leaves)
                for i in range(n):
                    leaf = roots[tree] + block_leaves[i]
                    for p in range(class_starts[leaf], class_starts[leaf + 1]):
                        totals[first + i, classes[p]] += fractions[p]


cdef inline void walk_block(
    const floating[:, ::1] numbers,
    const int32_t[:, ::1] codes,
    const int32_t[::1] levels,
    Py_ssize_t first,
    Py_ssize_t n,
    const Step* steps,
    int32_t* leaves,
) noexcept nogil:
    """Write the leaf of each of `n` rows in one tree."""
    cdef floating no_number = 0  # a step reads some number even if the table has none
    cdef const floating* values = &numbers[first, 0] if numbers.shape[1] else &no_number
    cdef Py_ssize_t width = numbers.shape[1]
    cdef Categories categories = Categories(NULL, codes.shape[1], NULL)
    if codes.shape[1]:
        categories.codes = &codes[first, 0]
    if levels.shape[0]:
        categories.levels = &levels[0]
    cdef Walker[BLOCK_ROWS] walkers
    cdef Walker walker
    cdef Py_ssize_t i, n_walking
    for i in range(n):
        walkers[i] = Walker(i, 0)
    while n:
        for _ in range(STEPS_PER_ROUND):
            if categories.width:
                step_on_any(values, width, categories, steps, walkers, n)
            else:
                step_on_numbers(values, width, steps, walkers, n)
        n_walking = 0
        for i in range(n):  # every walker is written, and a finished one is then overwritten, which avoids a branch
            walker = walkers[i]
            leaves[walker.row] = walker.node
            walkers[n_walking] = walker
            n_walking += steps[walker.node].right_offset != 0
        n = n_walking


cdef inline int32_t number_goes_right(double x, const Step* step) noexcept nogil:
    cdef double threshold
    memcpy(&threshold, &step.test, 8)
    return (x > threshold) | ((x != x) & step.column & MISSING_GO_RIGHT)


cdef inline int32_t child_offset(const Step* step, int32_t goes_right) noexcept nogil:
    return 1 + ((step.right_offset - 1) & -goes_right)


cdef inline void step_on_numbers(
    const floating* values, Py_ssize_t width, const Step* steps, Walker* walkers, Py_ssize_t n
) noexcept nogil:
    cdef Py_ssize_t i
    cdef const Step* step
    for i in range(n):
        step = &steps[walkers[i].node]
        walkers[i].node += child_offset(step, number_goes_right(values[walkers[i].row * width + (step.column >> FLAG_BITS)], step))


cdef inline void step_on_any(
    const floating* values, Py_ssize_t width, Categories categories, const Step* steps, Walker* walkers, Py_ssize_t n
) noexcept nogil:
    """Test a number and a category, and keep the result that applies. That is faster than a branch on the type."""
    cdef Py_ssize_t i, row
    cdef const Step* step
    cdef uint32_t index, if_category
    cdef int32_t code, number_side, category_side
    for i in range(n):
        step = &steps[walkers[i].node]
        row = walkers[i].row
        index = step.column >> FLAG_BITS
        if_category = -(step.column // IS_CATEGORY & 1)  # all ones, or 0
        number_side = number_goes_right(values[row * width + (index & ~if_category)], step)
        code = categories.codes[row * categories.width + (index & if_category)]
        if step.column & HAS_LEVEL_LIST:
            category_side = not contains(categories.levels + (step.test >> 24), step.test & 0xFFFFFF, code)
        else:
            category_side = ~step.test >> min(code, MAX_MASKED_CODE + 1) & 1
        walkers[i].node += child_offset(step, category_side & if_category | number_side & ~if_category)


cdef inline bint contains(const int32_t* levels, Py_ssize_t n, int32_t code) noexcept nogil:
    while n > 1:
        levels += (levels[n // 2] <= code) * (n // 2)
        n -= n // 2
    return n > 0 and levels[0] == code


def depth_first(const int64_t[::1] lefts, const int64_t[::1] rights):
    """Return the nodes that the root leads to, each before its left and then its right subtree; and their depths.

    A leaf's children are -1.
    """
    result = np.zeros((3, len(lefts)), np.int64)
    cdef int64_t[::1] order = result[0], depths = result[1], stack = result[2]
    cdef Py_ssize_t node
    cdef Py_ssize_t n = 0
    cdef Py_ssize_t n_waiting = 1
    with nogil:
        while n_waiting:
            n_waiting -= 1
            node = order[n] = stack[n_waiting]
            n += 1
            if lefts[node] >= 0:
                stack[n_waiting] = rights[node]
                stack[n_waiting + 1] = lefts[node]
                n_waiting += 2
                depths[lefts[node]] = depths[rights[node]] = depths[node] + 1
    return result[0, :n], result[1, result[0, :n]]
