"""Find the best threshold on one number column, at one node."""

from libc.math cimport INFINITY
from libc.string cimport memset

from fastclf.kernels.tree.costs cimport Entry, is_leaf_sized, is_missing, x_log_x

# What is added to the cost of a side that is not allowed, and of one that is. Looking it up avoids a branch.
cdef double[2] PENALTY = [INFINITY, 0]


cdef Threshold best_threshold(
    const Criterion* criterion, const Node* node, Py_ssize_t n_entries, double bound, Buffers* buffers
) noexcept nogil:
    """Return the cheapest threshold between `buffers.entries` that costs less than the bound. Ties go to the lowest."""
    cdef Py_ssize_t n_present = n_entries
    while n_present and is_missing(buffers.entries[n_present - 1].key):
        n_present -= 1
    # Missing values sort last, so a scan of every entry sends them right, and ends by splitting them off.
    cdef Threshold missing_right = scan(criterion, node, n_entries, n_entries, bound, buffers)
    if n_present == n_entries:
        return missing_right
    bound = min(bound, missing_right.cost + node.margin)
    cdef Threshold missing_left = scan(criterion, node, n_present, n_entries, bound, buffers)
    return better_side_for_missing(missing_right, missing_left, node.margin)


cdef Threshold better_side_for_missing(Threshold missing_right, Threshold missing_left, double margin) noexcept nogil:
    """Choose between the best thresholds for either side. The second costs at most the margin more than the first."""
    if missing_left.cost == INFINITY:
        return missing_right
    if missing_left.key < missing_right.key or missing_left.cost < missing_right.cost - margin:
        return Threshold(missing_left.cost, missing_left.key, True)
    return missing_right


cdef inline Threshold scan(
    const Criterion* criterion,
    const Node* node,
    Py_ssize_t n_scanned,
    Py_ssize_t n_entries,
    double bound,
    Buffers* buffers,
) noexcept nogil:
    """Try each threshold among the first `n_scanned` entries, with any later entries on the left.

    Each side is added up from its own end, because subtracting it from the node would lose a light side to rounding.
    """
    if node.n_classes == 2 and not criterion.is_entropy:
        return scan_two_classes(criterion[0], node.margin, n_scanned, n_entries, bound, buffers)
    return scan_any(criterion[0], node, n_scanned, n_entries, bound, buffers)


cdef struct TwoClassSide:
    double first  # the weight of class 0
    double second
    Py_ssize_t n_rows


cdef inline void add_to_two_classes(TwoClassSide* side, const Entry* entry) noexcept nogil:
    cdef double second = entry.weight * <int>entry.label
    side.first += entry.weight - second
    side.second += second
    side.n_rows += entry.n_rows


cdef inline double two_class_cost(const Criterion* criterion, const TwoClassSide* side, bint is_allowed) noexcept nogil:
    cdef double weight = side.first + side.second
    return side.first * side.second / weight + PENALTY[is_allowed & is_leaf_sized(criterion, side.n_rows, weight)]


cdef Threshold scan_two_classes(
    Criterion criterion, double margin, Py_ssize_t n_scanned, Py_ssize_t n_entries, double bound, Buffers* buffers
) noexcept nogil:
    """Scan for the Gini cost of two classes, whose sums fit in registers."""
    cdef const Entry* entries = buffers.entries
    cdef double* right_costs = buffers.right_costs
    cdef Threshold best = Threshold(INFINITY, 0, False)
    cdef TwoClassSide side = TwoClassSide(0, 0, 0)
    cdef Py_ssize_t i
    cdef double cost
    for i in range(n_scanned - 1, 0, -1):
        add_to_two_classes(&side, &entries[i])
        right_costs[i] = two_class_cost(&criterion, &side, entries[i].key != entries[i - 1].key)
    side = TwoClassSide(0, 0, 0)
    for i in range(n_scanned, n_entries):
        add_to_two_classes(&side, &entries[i])
    for i in range(1, n_scanned):
        add_to_two_classes(&side, &entries[i - 1])
        cost = two_class_cost(&criterion, &side, True) + right_costs[i]
        if cost < bound:
            best = Threshold(cost, entries[i - 1].key, False)
            bound = cost - margin
    return best


cdef struct Side:
    double weight
    double total  # for Gini, the sum of count × count over pairs of classes; for entropy, of count × log(count)
    Py_ssize_t n_rows
    double* counts  # the weight of each class
    double* logs  # each class's term in the entropy's total


cdef inline Side empty_side(const Criterion* criterion, Py_ssize_t n_classes, double* scratch) noexcept nogil:
    memset(scratch, 0, (2 if criterion.is_entropy else 1) * n_classes * sizeof(double))
    return Side(0, 0, 0, scratch, scratch + n_classes)


cdef inline void add(const Criterion* criterion, Side* side, const Entry* entry) noexcept nogil:
    cdef Py_ssize_t k = entry.label
    cdef double term
    if criterion.is_entropy:
        term = x_log_x(criterion, side.counts[k] + entry.weight)
        side.total += term - side.logs[k]
        side.logs[k] = term
    else:
        side.total += entry.weight * (side.weight - side.counts[k])
    side.counts[k] += entry.weight
    side.weight += entry.weight
    side.n_rows += entry.n_rows


cdef inline double side_cost(const Criterion* criterion, const Side* side, bint is_allowed) noexcept nogil:
    cdef double penalty = PENALTY[is_allowed & is_leaf_sized(criterion, side.n_rows, side.weight)]
    if criterion.is_entropy:
        return x_log_x(criterion, side.weight) - side.total + penalty
    return side.total / side.weight + penalty


cdef Threshold scan_any(
    Criterion criterion, const Node* node, Py_ssize_t n_scanned, Py_ssize_t n_entries, double bound, Buffers* buffers
) noexcept nogil:
    """Scan for either criterion and any number of classes, in constant time for each entry."""
    cdef const Entry* entries = buffers.entries
    cdef double* right_costs = buffers.right_costs
    cdef Threshold best = Threshold(INFINITY, 0, False)
    cdef Side side = empty_side(&criterion, node.n_classes, buffers.by_class)
    cdef Py_ssize_t i
    cdef double cost
    for i in range(n_scanned - 1, 0, -1):
        add(&criterion, &side, &entries[i])
        right_costs[i] = side_cost(&criterion, &side, entries[i].key != entries[i - 1].key)
    side = empty_side(&criterion, node.n_classes, buffers.by_class)
    for i in range(n_scanned, n_entries):
        add(&criterion, &side, &entries[i])
    for i in range(1, n_scanned):
        add(&criterion, &side, &entries[i - 1])
        cost = side_cost(&criterion, &side, True) + right_costs[i]
        if cost < bound:
            best = Threshold(cost, entries[i - 1].key, False)
            bound = cost - node.margin
    return best
