"""Find each node's best column, and divide nodes by theirs."""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

import numpy as np

from fastclf.kernels.tree.costs cimport Node, Problem, label_of, row_of, weight_of
from fastclf.kernels.tree.subsets cimport Level, Subset, best_subset
from fastclf.kernels.tree.thresholds cimport Cut, best_threshold

cdef enum:
    MISSING = 1  # the code of a gap, as in data/table.py

cdef double UNBOUNDED = 1e200  # above any cost, but finite when it is multiplied out


cdef class Splitter:
    """Nodes are given as a `Frontier`, and `spare` is scratch space that no other thread is using."""

    cdef Problem problem
    cdef const uint64_t[:, ::1] words
    cdef const uint8_t[::1] is_category
    cdef object arrays  # that `problem` points into

    def __init__(
        self,
        words,
        is_category,
        const int32_t[::1] labels,
        const double[::1] weights,
        Py_ssize_t n_classes,
        int label_bits,
        bint is_entropy,
        Py_ssize_t least_rows,
        double least_weight,
    ):
        wholes = np.arange(len(labels) + 1.0 if is_entropy and weights is None else 0)
        cdef double[::1] table = wholes * np.log(np.maximum(wholes, 1))
        self.words, self.is_category, self.arrays = words, is_category, (labels, weights, table)
        self.problem = Problem(n_classes, label_bits, is_entropy, &labels[0], NULL, NULL, least_rows, least_weight)
        if weights is not None:
            self.problem.weights = &weights[0]
        elif is_entropy:
            self.problem.x_log_x = &table[0]

    def search(
        self,
        nodes,
        Py_ssize_t first,
        Py_ssize_t last,
        const uint8_t[:, ::1] allowed,
        double[::1] ceilings,
        double[::1] spare,
    ):
        """Each node's least cost among these columns, and the first that has it. With none, infinity and -1.

        The threads share `ceilings`: some cost that is known for each node. It only spares them splits that are
        far from the best, so it does not matter which of them writes it when.
        """
        cdef const int64_t[::1] starts = nodes.starts, stops = nodes.stops
        cdef const double[:, ::1] counts = nodes.counts
        cdef const double[::1] margins = nodes.margins
        found = np.full(len(starts), INFINITY), np.full(len(starts), -1, np.int64)
        cdef double[::1] costs = found[0]
        cdef int64_t[::1] columns = found[1]
        cdef Py_ssize_t i, j
        cdef Node node
        cdef double bound, cost
        cdef bint is_any_allowed = allowed is None
        with nogil:
            for j in range(first, last):
                for i in range(starts.shape[0]):
                    node = Node(&self.words[j, starts[i]], stops[i] - starts[i], &counts[i, 0], margins[i])
                    bound = min(costs[i] - node.margin, ceilings[i] + 1000 * node.margin, UNBOUNDED)
                    if node.words[0] >> 32 == node.words[node.n - 1] >> 32 or bound <= 0:
                        continue
                    if not (is_any_allowed or allowed[i, j]):
                        continue
                    if self.is_category[j]:
                        cost = best_subset(&self.problem, node, bound, &spare[0]).cost
                    else:
                        cost = best_threshold(&self.problem, node, bound, &spare[0]).cost
                    if cost < INFINITY:
                        costs[i], columns[i], ceilings[i] = cost, j, min(cost, ceilings[i])
        return found

    def divide(self, nodes, const int64_t[::1] columns, uint64_t[::1] goes_right, double[::1] spare):
        """Mark each row's side. Returns the fields of a `Division`."""
        cdef const int64_t[::1] starts = nodes.starts, stops = nodes.stops
        cdef const double[:, ::1] counts = nodes.counts
        cdef const double[::1] margins = nodes.margins
        cdef Py_ssize_t i, j, n = len(starts), n_listed = 0
        room = (nodes.stops - nodes.starts) @ np.asarray(self.is_category)[columns]
        found = np.zeros((n, 2, self.problem.n_classes)), np.zeros((n, 2), np.int64), np.full((n, 2), -1, np.int64)
        found += np.zeros((n, 2), np.uint8), np.empty((room, 2), np.int64)
        cdef double[:, :, ::1] child_counts = found[0]
        cdef int64_t[:, ::1] child_rows = found[1], neighbours = found[2], listed = found[4]
        cdef uint8_t[:, ::1] gaps = found[3]
        cdef Node node
        cdef Sides sides
        cdef Cut cut
        cdef Subset subset
        cdef Level level
        cdef bint are_chosen_listed, is_listed
        with nogil:
            for i in range(n):
                node = Node(&self.words[columns[i], starts[i]], stops[i] - starts[i], &counts[i, 0], margins[i])
                sides = Sides(&goes_right[0], &child_counts[i, 0, 0], &child_rows[i, 0])
                if self.is_category[columns[i]]:
                    subset = best_subset(&self.problem, node, UNBOUNDED, &spare[0])
                    are_chosen_listed = not is_default(subset)
                    for j in range(subset.n_levels):
                        level = subset.levels[j]
                        is_listed = (level.is_chosen != 0) == are_chosen_listed
                        send(&self.problem, node.words + level.start, level.n_rows, not is_listed, sides)
                        if is_listed:
                            listed[n_listed, 0], listed[n_listed, 1], n_listed = i, level.code, n_listed + 1
                    continue
                cut = best_threshold(&self.problem, node, UNBOUNDED, &spare[0])
                send(&self.problem, node.words, cut.place, False, sides)
                send(&self.problem, node.words + cut.place, cut.n_present - cut.place, True, sides)
                send(&self.problem, node.words + cut.n_present, node.n - cut.n_present, not cut.missing_go_left, sides)
                neighbours[i, 0] = row_of(&self.problem, node.words[cut.place - 1])
                neighbours[i, 1] = row_of(&self.problem, node.words[cut.place])
                gaps[i, 1] = cut.n_present < node.n
                gaps[i, 0] = cut.missing_go_left if gaps[i, 1] else is_left_heavier(&self.problem, sides)
        return *found[:3], found[3].view(bool), found[4][:n_listed].copy()


cdef struct Sides:
    uint64_t* goes_right  # a bit for each row, so that all stay in the cache
    double* counts  # by side and class
    int64_t* n_rows  # by side


cdef void send(const Problem* problem, const uint64_t* words, Py_ssize_t n, bint right, Sides sides) noexcept nogil:
    cdef Py_ssize_t i
    cdef uint64_t row
    cdef uint64_t* bits
    cdef double* counts = sides.counts + right * problem.n_classes
    sides.n_rows[right] += n
    for i in range(n):
        row = row_of(problem, words[i])
        bits = sides.goes_right + (row >> 6)
        bits[0] = bits[0] & ~(<uint64_t>1 << (row & 63)) | <uint64_t>right << (row & 63)
        counts[label_of(problem, words[i])] += weight_of(problem, words[i])


cdef bint is_left_heavier(const Problem* problem, Sides sides) noexcept nogil:
    cdef Py_ssize_t k
    cdef double excess = 0
    for k in range(problem.n_classes):
        excess += sides.counts[k] - sides.counts[problem.n_classes + k]
    return excess > 0


cdef bint is_default(Subset subset) noexcept nogil:
    """Whether a level that the node has not seen goes with the chosen ones: as its gaps do, or with the most weight."""
    cdef Py_ssize_t j
    cdef double excess = 0
    for j in range(subset.n_levels):
        if subset.levels[j].code == MISSING:
            return subset.levels[j].is_chosen != 0
        excess += subset.levels[j].weight if subset.levels[j].is_chosen else -subset.levels[j].weight
    return excess > 0
