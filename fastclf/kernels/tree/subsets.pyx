"""Find the best subset of one category's levels, at one node."""

from libc.math cimport INFINITY
from libc.stdint cimport uint64_t
from libc.stdlib cimport qsort
from libc.string cimport memcpy, memset

from fastclf.kernels.tree.costs cimport Entry, cost_of, is_leaf_sized
from fastclf.kernels.tree.workspace cimport Level

cdef enum:
    MISSING_CODE = 1  # as in data/table.py; it sorts before every level
    MAX_EXHAUSTIVE_LEVELS = 10  # up to which every subset is tried: 511 of them
    MAX_ORDERS = 8  # more levels than that are ordered by the rate of each of this many classes, the heaviest first
    MAX_INSERTION_SORT = 48  # levels, up to which an insertion sort is faster than qsort


cdef Py_ssize_t count_levels(
    const Node* node, Py_ssize_t n_entries, Py_ssize_t min_level_rows, Buffers* buffers
) noexcept nogil:
    """Add up `buffers.entries` into `buffers.levels`, and return the number of levels.

    A level with fewer than `min_level_rows` rows is merged with the missing values.
    """
    cdef const Entry* entries = buffers.entries
    cdef Level* level
    cdef Level* missing = NULL
    cdef Py_ssize_t i, n_rows, stop
    cdef Py_ssize_t start = 0
    cdef Py_ssize_t n_levels = 0
    cdef bint is_merged
    while start < n_entries:
        stop = start
        n_rows = 0
        while stop < n_entries and entries[stop].key == entries[start].key:
            n_rows += entries[stop].n_rows
            stop += 1
        is_merged = n_rows < min_level_rows or entries[start].key == MISSING_CODE
        if is_merged and missing:
            level = missing
        else:
            level = &buffers.levels[n_levels]
            level[0] = Level(entries[start].key, 0, 0, 0, buffers.level_counts + n_levels * node.n_classes, False)
            memset(level.counts, 0, node.n_classes * sizeof(double))
            n_levels += 1
            if is_merged:
                missing = level
                missing.code = MISSING_CODE
        level.n_rows += n_rows
        for i in range(start, stop):
            level.counts[entries[i].label] += entries[i].weight
            level.weight += entries[i].weight
        start = stop
    return n_levels


cdef double best_subset(
    const Criterion* criterion, const Node* node, Py_ssize_t n_levels, double bound, Buffers* buffers
) noexcept nogil:
    """Return the least cost below the bound, or else infinity. The levels that go left get `is_chosen`.

    With two classes, the best subset is a prefix of the levels in the order of their rates (Breiman, 1984).
    """
    cdef Py_ssize_t k
    cdef Py_ssize_t n_present = 0
    cdef double cost
    for k in range(node.n_classes):
        n_present += node.counts[k] > 0
    cdef Py_ssize_t n_orders = 1 if n_present == 2 else min(n_present, MAX_ORDERS)
    cdef bint is_order_exact = n_present == 2 and criterion.min_rows == 1 and criterion.min_weight == 0
    if n_levels <= MAX_EXHAUSTIVE_LEVELS and not is_order_exact:
        cost = try_every_subset(criterion, node, n_levels, bound, buffers)
    else:
        cost = try_orders(criterion, node, n_levels, n_orders, bound, buffers)
    if cost < INFINITY and is_default_side_chosen(buffers.levels, n_levels):
        for k in range(n_levels):
            buffers.levels[k].is_chosen = not buffers.levels[k].is_chosen
    return cost


cdef bint is_default_side_chosen(const Level* levels, Py_ssize_t n_levels) noexcept nogil:
    """Return whether the chosen levels are the side for an unseen level: that of the missing values, or the heavier."""
    cdef Py_ssize_t j
    cdef double excess = 0
    for j in range(n_levels):
        if levels[j].code == MISSING_CODE:
            return levels[j].is_chosen != 0
        excess += levels[j].weight if levels[j].is_chosen else -levels[j].weight
    return excess > 0


cdef inline double split_cost(
    const Criterion* criterion, const Node* node, const double* chosen, Py_ssize_t n_chosen_rows, double* scratch
) noexcept nogil:
    """Return the cost of both sides, given the class weights of the chosen levels."""
    cdef double* left = scratch
    cdef double* right = scratch + node.n_classes
    cdef double left_weight = 0
    cdef double right_weight = 0
    cdef Py_ssize_t k
    for k in range(node.n_classes):  # rounding can leave a count just below 0
        left[k] = max(chosen[k], 0)
        right[k] = max(node.counts[k] - chosen[k], 0)
        left_weight += left[k]
        right_weight += right[k]
    if not is_leaf_sized(criterion, min(n_chosen_rows, node.n_rows - n_chosen_rows), min(left_weight, right_weight)):
        return INFINITY
    return cost_of(criterion, left, node.n_classes) + cost_of(criterion, right, node.n_classes)


cdef inline void add_level(const Node* node, const Level* level, double sign, double* chosen) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(node.n_classes):
        chosen[k] += sign * level.counts[k]


cdef double try_every_subset(
    const Criterion* criterion, const Node* node, Py_ssize_t n_levels, double bound, Buffers* buffers
) noexcept nogil:
    """Try the subsets in Gray code order, where each differs from the last by one level. The last level never moves."""
    cdef Level* levels = buffers.levels
    cdef double* chosen = buffers.by_class
    cdef uint64_t step
    cdef uint64_t members = 0
    cdef uint64_t best_members = 0
    cdef Py_ssize_t j, sign
    cdef Py_ssize_t n_chosen_rows = 0
    cdef double cost
    cdef double best_cost = INFINITY
    memset(chosen, 0, node.n_classes * sizeof(double))
    for step in range(1, <uint64_t>1 << (n_levels - 1)):
        j = 0
        while not step >> j & 1:
            j += 1
        members ^= <uint64_t>1 << j
        sign = 1 if members >> j & 1 else -1
        add_level(node, &levels[j], sign, chosen)
        n_chosen_rows += sign * levels[j].n_rows
        cost = split_cost(criterion, node, chosen, n_chosen_rows, chosen + node.n_classes)
        if cost < bound:
            best_cost = cost
            best_members = members
            bound = cost - node.margin
    for j in range(n_levels):
        levels[j].is_chosen = best_members >> j & 1
    return best_cost


cdef double try_orders(
    const Criterion* criterion,
    const Node* node,
    Py_ssize_t n_levels,
    Py_ssize_t n_orders,
    double bound,
    Buffers* buffers,
) noexcept nogil:
    """For each of the heaviest classes, sort the levels by that class's rate and try every prefix."""
    cdef Level* levels = buffers.levels
    cdef double* chosen = buffers.by_class
    cdef double* untried = buffers.by_class + 3 * node.n_classes
    cdef Py_ssize_t j, k, heaviest, n_chosen_rows, best_length
    cdef double cost
    cdef double best_cost = INFINITY
    memcpy(untried, node.counts, node.n_classes * sizeof(double))
    for _ in range(n_orders):
        heaviest = 0
        for k in range(node.n_classes):
            if untried[k] > untried[heaviest] * (1 + 1e-12):  # of classes equal but for rounding, the first
                heaviest = k
        untried[heaviest] = 0
        sort_by_rate(levels, n_levels, heaviest)
        memset(chosen, 0, node.n_classes * sizeof(double))
        n_chosen_rows = 0
        best_length = 0
        for j in range(n_levels - 1):
            add_level(node, &levels[j], 1, chosen)
            n_chosen_rows += levels[j].n_rows
            cost = split_cost(criterion, node, chosen, n_chosen_rows, chosen + node.n_classes)
            if cost < bound:
                best_cost = cost
                best_length = j + 1
                bound = cost - node.margin
        if best_length:
            for j in range(n_levels):
                levels[j].is_chosen = j < best_length
    return best_cost


cdef void sort_by_rate(Level* levels, Py_ssize_t n_levels, Py_ssize_t label) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef Level level
    for j in range(n_levels):
        levels[j].rate = levels[j].counts[label] / levels[j].weight
    if n_levels > MAX_INSERTION_SORT:
        qsort(levels, n_levels, sizeof(Level), compare_rates)
        return
    for i in range(1, n_levels):
        level = levels[i]
        j = i
        while j and compare_rates(&levels[j - 1], &level) > 0:
            levels[j] = levels[j - 1]
            j -= 1
        levels[j] = level


cdef inline int compare_rates(const void* first, const void* second) noexcept nogil:
    cdef const Level* a = <const Level*>first
    cdef const Level* b = <const Level*>second
    return (a.rate > b.rate) - (a.rate < b.rate) or (a.code > b.code) - (a.code < b.code)
