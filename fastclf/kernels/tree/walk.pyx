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
    BLOCK_ROWS = 4096  # that go through one tree before the next, so that they and the tree stay in the L2 cache
    GROUP_ROWS = 256  # that go down a tree together, so that each one's wait for memory overlaps the others'
    ABREAST = 4  # rows whose steps are interleaved in registers
    STEPS_PER_ROUND = 4  # after which the rows that have reached a leaf are dropped

# A node, as the walk reads it. Its two children are adjacent.
cdef struct Step:
    # For a number, the threshold, as the bits of a double.
    # For a category, a mask with a bit for each code that goes left; or with HAS_LEVEL_LIST, the range of those codes
    # in `levels`, as start << 24 | length.
    # For a leaf, a NaN, so that every row goes left. The rest of its bits say what the leaf predicts: its one class,
    # or else its range in the lists of classes and fractions, as start << CLASS_BITS | length, with IS_MIXED.
    uint64_t test
    uint32_t column
    uint32_t left  # the index of its left child within its tree. A leaf's is its own

STEP = np.dtype([("test", "u8"), ("column", "u4"), ("left", "u4")])

cpdef enum:
    CLASS_BITS = 13

cdef uint64_t MIXED_BIT = <uint64_t>1 << 50
IS_MIXED = MIXED_BIT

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
    """Write ``leaves[row, tree]``, as indices in `steps`, which holds the trees end to end."""
    cdef uint32_t[BLOCK_ROWS] block_leaves
    cdef Py_ssize_t block, first, n, tree, i
    cdef bint is_plain
    with nogil:
        for block in range((leaves.shape[0] + BLOCK_ROWS - 1) // BLOCK_ROWS):
            first = block * BLOCK_ROWS
            n = min(BLOCK_ROWS, leaves.shape[0] - first)
            is_plain = codes.shape[1] == 0 and not has_nan(&numbers[first, 0], n * numbers.shape[1])
            for tree in range(roots.shape[0]):
                walk_block(numbers, codes, levels, first, n, is_plain, &steps[roots[tree]], block_leaves)
                for i in range(n):
                    leaves[first + i, tree] = roots[tree] + block_leaves[i]


def add_leaf_fractions(
    const floating[:, ::1] numbers,
    const int32_t[:, ::1] codes,
    const Step[::1] steps,
    const int32_t[::1] levels,
    const int64_t[::1] roots,
    const int32_t[::1] classes,
    const double[::1] fractions,
    double[:, ::1] totals,
):
    """Add to ``totals[row, class]`` the class fractions of the row's leaf in each tree, in the order of the trees."""
    cdef uint32_t[BLOCK_ROWS] block_leaves
    cdef Py_ssize_t block, first, n, tree, i, p, start, low_bits
    cdef const Step* root
    cdef uint64_t outcome
    cdef bint is_plain
    with nogil:
        for block in range((totals.shape[0] + BLOCK_ROWS - 1) // BLOCK_ROWS):
            first = block * BLOCK_ROWS
            n = min(BLOCK_ROWS, totals.shape[0] - first)
            is_plain = codes.shape[1] == 0 and not has_nan(&numbers[first, 0], n * numbers.shape[1])
            for tree in range(roots.shape[0]):
                root = &steps[roots[tree]]
                walk_block(numbers, codes, levels, first, n, is_plain, root, block_leaves)
                for i in range(n):
                    outcome = root[block_leaves[i]].test
                    low_bits = outcome & ((1 << CLASS_BITS) - 1)
                    if outcome & MIXED_BIT:
                        start = (outcome & (MIXED_BIT - 1)) >> CLASS_BITS
                        for p in range(start, start + low_bits):
                            totals[first + i, classes[p]] += fractions[p]
                    else:
                        totals[first + i, low_bits] += 1


def add_path_changes(
    const floating[:, ::1] numbers,
    const int32_t[:, ::1] codes,
    const Step[::1] steps,
    const int32_t[::1] levels,
    const int64_t[::1] roots,
    const int32_t[:, ::1] parents,
    const double[:, ::1] changes,
    const int32_t[::1] chosen,
    double[:, ::1] totals,
):
    """For each step on a row's path through each tree, add ``changes[step, chosen[row]]`` to ``totals[row, column]``.

    `parents` has each step's parent within its tree, and that parent's column. A root is its own parent, with no change.
    """
    cdef uint32_t[BLOCK_ROWS] block_leaves
    cdef Py_ssize_t block, first, n, tree
    cdef bint is_plain
    with nogil:
        for block in range((totals.shape[0] + BLOCK_ROWS - 1) // BLOCK_ROWS):
            first = block * BLOCK_ROWS
            n = min(BLOCK_ROWS, totals.shape[0] - first)
            is_plain = codes.shape[1] == 0 and not has_nan(&numbers[first, 0], n * numbers.shape[1])
            for tree in range(roots.shape[0]):
                walk_block(numbers, codes, levels, first, n, is_plain, &steps[roots[tree]], block_leaves)
                climb_block(
                    block_leaves,
                    n,
                    &parents[roots[tree], 0],
                    &changes[roots[tree], 0],
                    changes.shape[1],
                    &chosen[first],
                    &totals[first, 0],
                    totals.shape[1],
                )


cdef inline void climb_block(
    const uint32_t* leaves,
    Py_ssize_t n_rows,
    const int32_t* parents,
    const double* changes,
    Py_ssize_t n_classes,
    const int32_t* chosen,
    double* totals,
    Py_ssize_t width,
) noexcept nogil:
    """Climb from each row's leaf to the root. The rows of a group climb together, so that their waits overlap."""
    cdef uint32_t[GROUP_ROWS] rows, nodes
    cdef uint32_t row, node
    cdef Py_ssize_t i, n_climbing
    cdef Py_ssize_t n = 0
    cdef Py_ssize_t next_row = 0
    while n or next_row < n_rows:
        while n < GROUP_ROWS and next_row < n_rows:
            rows[n] = next_row
            nodes[n] = leaves[next_row]
            n += 1
            next_row += 1
        n_climbing = 0
        for i in range(n):  # as in walk_block, a finished row is overwritten
            row = rows[n_climbing] = rows[i]
            node = nodes[i]
            totals[row * width + parents[2 * node + 1]] += changes[node * n_classes + chosen[row]]
            node = nodes[n_climbing] = parents[2 * node]
            n_climbing += node != 0
        n = n_climbing


cdef inline bint has_nan(const floating* values, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    cdef int32_t found = 0
    for i in range(n):
        found |= -<int32_t>(values[i] != values[i])
    return found != 0


cdef inline void walk_block(
    const floating[:, ::1] numbers,
    const int32_t[:, ::1] codes,
    const int32_t[::1] levels,
    Py_ssize_t first,
    Py_ssize_t n_rows,
    bint is_plain,
    const Step* steps,
    uint32_t* leaves,
) noexcept nogil:
    """Write the leaf of each of `n_rows` rows in one tree. They are *plain* if they hold only numbers, none missing."""
    cdef floating no_number = 0  # a step reads some number even if the table has none
    cdef const floating* values = &numbers[first, 0] if numbers.shape[1] else &no_number
    cdef Py_ssize_t width = numbers.shape[1]
    cdef int32_t no_code = 0  # and likewise some code
    cdef Categories categories = Categories(&no_code, codes.shape[1], NULL)
    if codes.shape[1]:
        categories.codes = &codes[first, 0]
    if levels.shape[0]:
        categories.levels = &levels[0]
    # The rows that are still walking, and their nodes. A row that finishes makes room for a new one.
    cdef uint32_t[GROUP_ROWS + ABREAST] rows, nodes
    cdef uint32_t row, node
    cdef Py_ssize_t i, n_walking
    cdef Py_ssize_t n = 0
    cdef Py_ssize_t next_row = 0
    while n or next_row < n_rows:
        while n < GROUP_ROWS and next_row < n_rows:
            rows[n] = next_row
            nodes[n] = 0
            n += 1
            next_row += 1
        if is_plain:
            for i in range(n, n + ABREAST):  # fill up the last few
                rows[i] = nodes[i] = 0
            step_on_numbers(values, width, steps, rows, nodes, n)
        else:
            for _ in range(STEPS_PER_ROUND):
                step_on_any(values, width, categories, steps, rows, nodes, n)
        n_walking = 0
        for i in range(n):  # every row is written, and a finished one is then overwritten, which avoids a branch
            row = rows[n_walking] = rows[i]
            node = nodes[n_walking] = nodes[i]
            leaves[row] = node
            n_walking += steps[node].left != node
        n = n_walking


cdef inline double threshold_of(const Step* step) noexcept nogil:
    cdef double threshold
    memcpy(&threshold, &step.test, 8)
    return threshold


cdef inline uint32_t plain_child(const floating* row, const Step* step) noexcept nogil:
    return step.left + (row[step.column >> FLAG_BITS] > threshold_of(step))


cdef inline void step_on_numbers(
    const floating* values, Py_ssize_t width, const Step* steps, const uint32_t* rows, uint32_t* nodes, Py_ssize_t n
) noexcept nogil:
    """Take a round of steps."""
    cdef Py_ssize_t group, i, k
    cdef const floating* starts[ABREAST]
    cdef uint32_t[ABREAST] current
    for group in range((n + ABREAST - 1) // ABREAST):
        i = group * ABREAST
        for k in range(ABREAST):
            starts[k] = values + rows[i + k] * width
            current[k] = nodes[i + k]
        for _ in range(STEPS_PER_ROUND):
            for k in range(ABREAST):
                current[k] = plain_child(starts[k], &steps[current[k]])
        for k in range(ABREAST):
            nodes[i + k] = current[k]


cdef inline void step_on_any(
    const floating* values,
    Py_ssize_t width,
    Categories categories,
    const Step* steps,
    const uint32_t* rows,
    uint32_t* nodes,
    Py_ssize_t n,
) noexcept nogil:
    """Take one step. Testing a number and a category, and keeping the result that applies, is faster than a branch."""
    cdef Py_ssize_t i
    cdef const Step* step
    cdef uint32_t index, if_category
    cdef int32_t code, number_side, category_side
    cdef double x
    for i in range(n):
        step = &steps[nodes[i]]
        index = step.column >> FLAG_BITS
        if_category = -(step.column // IS_CATEGORY & 1)  # all ones, or 0
        x = values[rows[i] * width + (index & ~if_category)]
        number_side = (x > threshold_of(step)) | ((x != x) & step.column & MISSING_GO_RIGHT)
        code = categories.codes[rows[i] * categories.width + (index & if_category)]
        if step.column & HAS_LEVEL_LIST:
            category_side = not contains(categories.levels + (step.test >> 24), step.test & 0xFFFFFF, code)
        else:
            category_side = ~step.test >> min(code, MAX_MASKED_CODE + 1) & 1
        nodes[i] = step.left + (category_side & if_category | number_side & ~if_category)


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
