"""The best set of one category's levels, at one node."""

from libc.math cimport INFINITY
from libc.stdint cimport uint64_t
from libc.stdlib cimport qsort
from libc.string cimport memcpy, memset

from fastclf.kernels.tree.costs cimport is_leaf_sized, label_of, weight_of, x_log_x

cdef enum:
    FEW_LEVELS = 10  # up to which every subset is tried: 511 of them
    MAX_ORDERS = 8  # classes by whose rates more levels than that are ordered, the heaviest first


def spare_size(Py_ssize_t n_levels, Py_ssize_t n_classes):
    """The doubles that `best_subset` needs."""
    return 2 * n_classes + n_levels * (n_classes + sizeof(Level) // 8)


cdef Subset best_subset(const Problem* problem, Node node, double bound, double* spare) noexcept nogil:
    """With two classes, the best subset is a run of the levels in the order of their rates (Breiman, 1984)."""
    cdef Py_ssize_t k, n_present = 0
    cdef Subset subset = tally(problem, node, spare + 2 * problem.n_classes)
    for k in range(problem.n_classes):
        n_present += node.counts[k] > 0
    cdef bint is_order_enough = n_present == 2 and problem.least_rows == 1 and problem.least_weight == 0
    if subset.n_levels <= FEW_LEVELS and not is_order_enough:
        try_every_subset(problem, node, &subset, bound, spare)
        return subset
    cdef double* untried = spare + problem.n_classes
    memcpy(untried, node.counts, 8 * problem.n_classes)
    cdef Py_ssize_t heaviest
    for _ in range(1 if n_present == 2 else min(n_present, MAX_ORDERS)):
        heaviest = 0
        for k in range(problem.n_classes):
            heaviest = k if untried[k] > untried[heaviest] else heaviest
        untried[heaviest] = 0
        try_in_order(problem, node, &subset, heaviest, min(bound, subset.cost - node.margin), spare)
    return subset


cdef Subset tally(const Problem* problem, Node node, double* spare) noexcept nogil:
    cdef Py_ssize_t i, n_levels = 1
    for i in range(1, node.n):
        n_levels += node.words[i] >> 32 != node.words[i - 1] >> 32
    cdef Level* levels = <Level*>(spare + n_levels * problem.n_classes)
    cdef Level* level = levels - 1
    memset(spare, 0, 8 * n_levels * problem.n_classes)
    for i in range(node.n):
        if i == 0 or node.words[i] >> 32 != node.words[i - 1] >> 32:
            level += 1
            level[0] = Level(node.words[i] >> 32, i, 0, 0, 0, spare + (level - levels) * problem.n_classes, False)
        level.counts[label_of(problem, node.words[i])] += weight_of(problem, node.words[i])
        level.weight += weight_of(problem, node.words[i])
        level.n_rows += 1
    return Subset(INFINITY, n_levels, levels)


cdef double cost(const Problem* problem, Node node, const double* chosen, Py_ssize_t n_chosen) noexcept nogil:
    """Of both sides, given the counts of one."""
    cdef double count, weight, total, both = 0
    cdef Py_ssize_t k, is_rest
    for is_rest in range(2):
        weight = total = 0
        for k in range(problem.n_classes):
            count = max(node.counts[k] - chosen[k] if is_rest else chosen[k], 0)
            total += x_log_x(problem, count) if problem.is_entropy else count * weight
            weight += count
        if not is_leaf_sized(problem, node.n - n_chosen if is_rest else n_chosen, weight):
            return INFINITY
        both += x_log_x(problem, weight) - total if problem.is_entropy else total / weight if weight else 0
    return both


cdef inline void move(const Problem* problem, const Level* level, double sign, double* chosen) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(problem.n_classes):
        chosen[k] += sign * level.counts[k]


cdef void try_every_subset(
    const Problem* problem, Node node, Subset* subset, double bound, double* chosen
) noexcept nogil:
    """In Gray's order, where each subset is the last with one level moved. The last level never moves."""
    cdef uint64_t step, members = 0, best = 0
    cdef Py_ssize_t j, sign, n_chosen = 0
    cdef double found
    memset(chosen, 0, 8 * problem.n_classes)
    for step in range(1, <uint64_t>1 << (subset.n_levels - 1)):
        j = 0
        while not step >> j & 1:
            j += 1
        members ^= <uint64_t>1 << j
        sign = 1 if members >> j & 1 else -1
        move(problem, &subset.levels[j], sign, chosen)
        n_chosen += sign * subset.levels[j].n_rows
        found = cost(problem, node, chosen, n_chosen)
        if found < bound:
            subset.cost, best, bound = found, members, found - node.margin
    for j in range(subset.n_levels):
        subset.levels[j].is_chosen = best >> j & 1


cdef void try_in_order(
    const Problem* problem, Node node, Subset* subset, Py_ssize_t k, double bound, double* chosen
) noexcept nogil:
    """Each run of the levels, from that with the lowest rate of class k."""
    cdef Py_ssize_t j, best = 0, n_chosen = 0
    cdef double found
    for j in range(subset.n_levels):
        subset.levels[j].rate = subset.levels[j].counts[k] / subset.levels[j].weight
    qsort(subset.levels, subset.n_levels, sizeof(Level), by_rate)
    memset(chosen, 0, 8 * problem.n_classes)
    for j in range(subset.n_levels - 1):
        move(problem, &subset.levels[j], 1, chosen)
        n_chosen += subset.levels[j].n_rows
        found = cost(problem, node, chosen, n_chosen)
        if found < bound:
            subset.cost, best, bound = found, j + 1, found - node.margin
    for j in range(subset.n_levels if best else 0):
        subset.levels[j].is_chosen = j < best


cdef int by_rate(const void* first, const void* second) noexcept nogil:
    cdef const Level* a = <const Level*>first
    cdef const Level* b = <const Level*>second
    return (a.rate > b.rate) - (a.rate < b.rate) or (a.code > b.code) - (a.code < b.code)
