"""Rule out the bins of a histogram that cannot hold the best threshold.

A histogram has the class weights of a node's rows in consecutive ranges of one number column, and then those of its
missing values. That gives the cost of each threshold between two bins, and a lower bound on the cost of any threshold
within a bin. So only the rows of the few bins whose bound is below the best known cost have to be sorted and scanned,
and the result is still exact.
"""

from libc.math cimport INFINITY
from libc.string cimport memcpy, memset

from fastclf.kernels.tree.costs cimport cost_of, is_leaf_sized

# The sums here subtract from the node's totals, so every result is widened by this fraction of the node's weight. That
# is far more than their rounding.
cdef double SLACK = 1e-7


cdef double bound_bins(
    const Criterion* criterion, const Node* node, Py_ssize_t n_bins, bint has_missing, Buffers* buffers
) noexcept nogil:
    """Write a lower bound for the thresholds in or just after each bin. Return a cost that some threshold reaches."""
    cdef Py_ssize_t b
    cdef double ceiling
    for b in range(n_bins):
        buffers.bin_bounds[b] = INFINITY
    memset(buffers.by_class, 0, node.n_classes * sizeof(double))
    ceiling = sweep(criterion[0], node, n_bins, 0, buffers)
    if has_missing:  # they may go left as well
        memcpy(buffers.by_class, buffers.bin_counts + n_bins * node.n_classes, node.n_classes * sizeof(double))
        ceiling = min(ceiling, sweep(criterion[0], node, n_bins, buffers.bin_rows[n_bins], buffers))
    return ceiling


cdef inline double sweep(
    Criterion criterion, const Node* node, Py_ssize_t n_bins, Py_ssize_t n_left_rows, Buffers* buffers
) noexcept nogil:
    """Move the bins to the left side one by one. Its class weights start as those in `buffers.by_class`."""
    if criterion.is_entropy:
        return sweep_entropy(criterion, node, n_bins, n_left_rows, buffers)
    if node.n_classes == 2:  # as a constant, so that the compiler unrolls the loops over the classes
        return sweep_gini(criterion, node, 2, n_bins, n_left_rows, buffers)
    return sweep_gini(criterion, node, node.n_classes, n_bins, n_left_rows, buffers)


cdef inline double total(const double* counts, Py_ssize_t n_classes) noexcept nogil:
    cdef Py_ssize_t k
    cdef double weight = 0
    for k in range(n_classes):
        weight += counts[k]
    return weight


cdef double sweep_entropy(
    Criterion criterion, const Node* node, Py_ssize_t n_bins, Py_ssize_t n_left_rows, Buffers* buffers
) noexcept nogil:
    """Adding rows to a side never lowers its cost. So a bin's bound is the cost of both sides without that bin."""
    cdef Py_ssize_t b, k
    cdef Py_ssize_t n_classes = node.n_classes
    cdef double* left = buffers.by_class
    cdef double* right = left + n_classes
    cdef double weight = total(node.counts, n_classes)
    cdef double slack = SLACK * weight
    cdef double left_cost = cost_of(&criterion, left, n_classes)
    cdef double ceiling = INFINITY
    cdef double right_cost, lighter
    for b in range(n_bins):
        for k in range(n_classes):
            left[k] += buffers.bin_counts[b * n_classes + k]
            right[k] = max(node.counts[k] - left[k], 0)
        right_cost = cost_of(&criterion, right, n_classes)
        buffers.bin_bounds[b] = min(buffers.bin_bounds[b], left_cost + right_cost - slack)
        left_cost = cost_of(&criterion, left, n_classes)
        n_left_rows += buffers.bin_rows[b]
        lighter = min(total(left, n_classes), total(right, n_classes))
        if is_leaf_sized(&criterion, min(n_left_rows, node.n_rows - n_left_rows), lighter - slack):
            ceiling = min(ceiling, left_cost + right_cost + slack)
    return ceiling


cdef inline double sweep_gini(
    Criterion criterion,
    const Node* node,
    Py_ssize_t n_classes,
    Py_ssize_t n_bins,
    Py_ssize_t n_left_rows,
    Buffers* buffers,
) noexcept nogil:
    """Bound the gain, which is the node's cost less the split's.

    Let the node have weight W and class fractions p, and the two sides weights L and R. The *excess* of class k is its
    weight on the left less p[k] L. Then the gain is W / (2 L R) × Σ excess². Within a bin, each excess lies between
    its value if that class's rows come first and its value if they come last, and L R is least at one end of the bin.

    That bound is infinite where a side is empty. There the gain is bounded by that of putting each of the bin's classes
    on a side of its own, which is at most the bin's cost plus the gain of splitting off the whole bin.
    """
    cdef Py_ssize_t b, k
    cdef double* excess = buffers.by_class
    cdef double* fractions = excess + n_classes
    cdef const double* counts
    cdef double weight = total(node.counts, n_classes)
    cdef double slack = SLACK * weight
    cdef double left = total(excess, n_classes)
    cdef double squares = 0
    cdef double best_gain = -INFINITY
    cdef double bin_weight, max_squares, highest, lowest, gain, scale, previous_gain, previous_scale, max_gain
    for k in range(n_classes):
        fractions[k] = node.counts[k] / weight
        excess[k] -= fractions[k] * left
        squares += excess[k] * excess[k]
    scale = gain_scale(left, weight, slack)
    gain = squares * scale if scale < INFINITY else 0
    for b in range(n_bins):
        counts = buffers.bin_counts + b * n_classes
        bin_weight = total(counts, n_classes)
        squares = 0
        max_squares = 0
        for k in range(n_classes):
            highest = excess[k] + counts[k] * (1 - fractions[k])
            lowest = excess[k] - (bin_weight - counts[k]) * fractions[k]
            max_squares += max(highest * highest, lowest * lowest)
            excess[k] += counts[k] - fractions[k] * bin_weight
            squares += excess[k] * excess[k]
        left += bin_weight
        n_left_rows += buffers.bin_rows[b]
        previous_gain = gain
        previous_scale = scale
        scale = gain_scale(left, weight, slack)
        gain = squares * scale if scale < INFINITY else 0
        if max(scale, previous_scale) < INFINITY:
            max_gain = max_squares * max(scale, previous_scale)
        else:
            max_gain = cost_of(&criterion, counts, n_classes) + max(gain, previous_gain) + 4 * slack
            if min(scale, previous_scale) == INFINITY:
                max_gain = node.cost
        buffers.bin_bounds[b] = min(buffers.bin_bounds[b], node.cost - max_gain - slack)
        if is_leaf_sized(&criterion, min(n_left_rows, node.n_rows - n_left_rows), min(left, weight - left) - slack):
            best_gain = max(best_gain, gain)
    return node.cost - best_gain + slack


cdef inline double gain_scale(double left, double weight, double slack) noexcept nogil:
    """Return W / (2 L R), or infinity if a side is empty or so light that rounding would dominate it."""
    return weight / (2 * left * (weight - left)) if min(left, weight - left) > slack else INFINITY
