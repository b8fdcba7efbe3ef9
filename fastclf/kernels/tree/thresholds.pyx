"""The best threshold on one number, at one node."""

from libc.math cimport INFINITY
from libc.stdint cimport int64_t, uint64_t, UINT32_MAX
from libc.string cimport memset

from fastclf.kernels.tree.costs cimport is_leaf_sized, label_of, weight_of, x_log_x

cdef enum:
    BLOCK = 32  # rows that `scan_two_classes` tries to pass over at once


cdef Cut best_threshold(const Problem* problem, Node node, double bound, double* spare) noexcept nogil:
    """The cheapest cut below the bound; of equals, the lowest. `spare` holds the rows, and the classes twice."""
    cdef Py_ssize_t n_present = node.n
    while node.words[n_present - 1] >> 32 == UINT32_MAX:
        n_present -= 1
    # Gaps are sorted last, so a scan of every row sends them right, and ends by splitting them off.
    cdef Cut other, best = scan(problem, node, node.n, bound, spare)
    if n_present < node.n:
        other = scan(problem, node, n_present, min(bound, best.cost + node.margin) if best.place else bound, spare)
        if other.place and (not best.place or other.place < best.place or other.cost < best.cost - node.margin):
            best, best.missing_go_left = other, True
    best.n_present = n_present
    return best


cdef inline Cut scan(const Problem* problem, Node node, Py_ssize_t n, double bound, double* spare) noexcept nogil:
    """Try each cut among the first n rows. Any others are on the left."""
    if problem.n_classes == 2 and not (problem.is_entropy or problem.weights):
        return scan_two_classes(problem, node, n, bound)
    return scan_any(problem, node, n, bound, spare)


cdef inline bint is_below(double zeros, double ones, const double* counts, double bound) noexcept nogil:
    """Whether Gini's cost is below the bound with these on the left, multiplied out to spare the divisions."""
    cdef double left = zeros + ones, right = counts[0] + counts[1] - left
    return zeros * ones * right + (counts[0] - zeros) * (counts[1] - ones) * left < bound * left * right


cdef Cut scan_two_classes(const Problem* problem, Node node, Py_ssize_t n, double bound) noexcept nogil:
    cdef Cut best = Cut(INFINITY, 0, 0, False)
    cdef const uint64_t* words = node.words
    cdef Py_ssize_t i, start = 0, stop
    cdef int64_t ones = 0, more_ones
    cdef double a, b, more_a, more_b, left, right
    for i in range(n, node.n):
        ones += words[i] & 1
    while start < n - 1:
        stop, more_ones = min(start + BLOCK, n - 1), 0
        for i in range(start, stop):
            more_ones += words[i] & 1
        a, b, more_a, more_b = node.n - n + start - ones, ones, stop - start - more_ones, more_ones
        # The counts on the left move within a rectangle, and the cost is concave in them. So no cut in the
        # block is cheaper than the cheapest corner.
        if words[start] >> 32 != words[stop] >> 32 and (
            is_below(a + more_a, b, node.counts, bound)
            | is_below(a, b + more_b, node.counts, bound)
            | is_below(a + more_a, b + more_b, node.counts, bound)
            | is_below(a, b, node.counts, bound)
        ):
            for i in range(start, stop):
                a, b = a + <int64_t>(~words[i] & 1), b + <int64_t>(words[i] & 1)
                if is_below(a, b, node.counts, bound) and words[i] >> 32 != words[i + 1] >> 32:
                    left, right = a + b, node.n - a - b
                    if is_leaf_sized(problem, <Py_ssize_t>min(left, right), min(left, right)):
                        best.cost = a * b / left + (node.counts[0] - a) * (node.counts[1] - b) / right
                        best.place, bound = i + 1, best.cost - node.margin
        start, ones = stop, ones + more_ones
    return best


cdef struct Side:
    double weight
    double total  # for Gini, Σ of the products of two classes' counts; for entropy, Σ count · log count
    double* counts
    double* logs  # each class's part of the entropy's total


cdef inline Side empty_side(const Problem* problem, double* spare) noexcept nogil:
    memset(spare, 0, 16 * problem.n_classes)
    return Side(0, 0, spare, spare + problem.n_classes)


cdef inline void add(const Problem* problem, Side* side, uint64_t word) noexcept nogil:
    cdef Py_ssize_t k = label_of(problem, word)
    cdef double part, weight = weight_of(problem, word)
    if problem.is_entropy:
        part = x_log_x(problem, side.counts[k] + weight)
        side.total, side.logs[k] = side.total + (part - side.logs[k]), part
    else:
        side.total += weight * (side.weight - side.counts[k])
    side.counts[k] += weight
    side.weight += weight


cdef inline double cost(const Problem* problem, Side* side, Py_ssize_t n_rows) noexcept nogil:
    if not is_leaf_sized(problem, n_rows, side.weight):
        return INFINITY
    return x_log_x(problem, side.weight) - side.total if problem.is_entropy else side.total / side.weight


cdef Cut scan_any(const Problem* given, Node node, Py_ssize_t n, double bound, double* spare) noexcept nogil:
    """Each side is added up from its own end: taking it from the whole would lose a light side to rounding."""
    cdef Problem problem = given[0]  # a copy, which the compiler knows that no store can change
    cdef Cut best = Cut(INFINITY, 0, 0, False)
    cdef double* right_costs = spare + 2 * problem.n_classes
    cdef Py_ssize_t i
    cdef double both
    cdef Side side = empty_side(&problem, spare)
    for i in range(n - 1, 0, -1):
        add(&problem, &side, node.words[i])
        right_costs[i] = cost(&problem, &side, n - i) if node.words[i] >> 32 != node.words[i - 1] >> 32 else INFINITY
    side = empty_side(&problem, spare)
    for i in range(n, node.n):
        add(&problem, &side, node.words[i])
    for i in range(1, n):
        add(&problem, &side, node.words[i - 1])
        if right_costs[i] < bound:
            both = cost(&problem, &side, node.n - n + i) + right_costs[i]
            if both < bound:
                best.cost, best.place, bound = both, i, both - node.margin
    return best
