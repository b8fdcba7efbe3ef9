# The types and formulas that the split searches share.
#
# The *cost* of some rows is their total weight times their impurity: half of the Gini impurity, or the entropy in nats.
# The cost of a split is the sum of the costs of its two sides.

from libc.math cimport log
from libc.stdint cimport int64_t, uint32_t, UINT32_MAX

cdef struct Criterion:
    bint is_entropy
    const double* x_log_x  # a table for entropy when all weights are whole numbers; otherwise NULL
    Py_ssize_t min_rows  # in a leaf
    double min_weight  # in a leaf

cdef struct Node:
    Py_ssize_t n_rows
    Py_ssize_t n_classes
    const double* counts  # the weight of each class
    double cost  # of all its rows, unsplit
    double margin  # two costs that differ by less are equal but for rounding

# One row, or several rows of one class that no threshold need separate. The searches take entries in order of key.
cdef struct Entry:
    double weight
    uint32_t key  # a number's rank, or a category's code
    uint32_t label
    Py_ssize_t n_rows  # only the total over the entries of one key matters


cdef inline bint is_missing(uint32_t key) noexcept nogil:
    """A missing number has the highest key, so it sorts last."""
    return key == UINT32_MAX


cdef inline double x_log_x(const Criterion* criterion, double x) noexcept nogil:
    if criterion.x_log_x:
        return criterion.x_log_x[<int64_t>x]
    return x * log(x) if x > 0 else 0.0


cdef inline bint is_leaf_sized(const Criterion* criterion, Py_ssize_t n_rows, double weight) noexcept nogil:
    return (n_rows >= criterion.min_rows) & (weight >= criterion.min_weight)


cdef inline double cost_of(const Criterion* criterion, const double* counts, Py_ssize_t n_classes) noexcept nogil:
    """Return the cost of rows with these class weights."""
    cdef Py_ssize_t k
    cdef double weight = 0
    cdef double total = 0
    for k in range(n_classes):
        # Gini's cost is summed over pairs of classes, which keeps its digits when the rows are nearly pure.
        total += x_log_x(criterion, counts[k]) if criterion.is_entropy else counts[k] * weight
        weight += counts[k]
    if criterion.is_entropy:
        return x_log_x(criterion, weight) - total
    return total / weight if weight > 0 else 0.0


cdef inline double search_bound(double best_cost, double ceiling, double margin) noexcept nogil:
    """Return the cost that a split must stay below, given the best so far and a cost that some split is known to reach.

    The ceiling is far enough above that cost never to decide a tie. The result stays finite when it is multiplied out.
    """
    return min(best_cost - margin, ceiling + 1000 * margin, 1e200)


cdef inline bint is_left_heavier(const double* child_counts, Py_ssize_t n_classes) noexcept nogil:
    """Return whether the left child outweighs the right, given the class weights of one and then the other."""
    cdef Py_ssize_t k
    cdef double excess = 0
    for k in range(n_classes):
        excess += child_counts[k] - child_counts[n_classes + k]
    return excess > 0


cdef inline const double* pointer_or_null(const double[::1] array) noexcept:
    if array is None:
        return NULL
    return &array[0]
