"""Find the best column for each node of a single tree, and divide the nodes by those columns."""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t, UINT32_MAX
from libc.stdlib cimport qsort

import numpy as np

from fastclf.kernels.tree.costs cimport Criterion, Node, is_left_heavier, pointer_or_null, search_bound
from fastclf.kernels.tree.presorted cimport (
    Rows, count_up_to, key_of, label_of, list_levels, row_of, search_number, weight_of
)
from fastclf.kernels.tree.subsets cimport best_subset
from fastclf.kernels.tree.thresholds cimport Threshold
from fastclf.kernels.tree.workspace cimport Buffers, Level, Workspace


# Where the rows of one node are recorded as they are sent to its children.
cdef struct Children:
    uint64_t* goes_right  # a bit for each row of the table, so that all stay in the cache
    double* counts  # by side and class
    int64_t* n_rows  # by side
    Py_ssize_t n_classes


cdef class Splitter:
    """Its methods take nodes as a `Frontier`, and a `Workspace` that no other thread is using."""

    cdef Criterion criterion
    cdef Rows rows
    cdef const uint64_t[:, ::1] sort_keys
    cdef const uint8_t[::1] is_category
    cdef const int64_t[::1] min_level_rows
    cdef object arrays  # keeps alive what `criterion` and `rows` point into

    def __init__(
        self,
        sort_keys,
        is_category,
        min_level_rows,
        const int32_t[::1] labels,
        const double[::1] weights,
        const double[::1] x_log_x,
        int label_bits,
        bint is_entropy,
        Py_ssize_t min_rows,
        double min_weight,
    ):
        self.sort_keys = sort_keys
        self.is_category = is_category
        self.min_level_rows = min_level_rows
        self.arrays = labels, weights, x_log_x
        self.rows = Rows(label_bits, &labels[0], pointer_or_null(weights))
        self.criterion = Criterion(is_entropy, pointer_or_null(x_log_x), min_rows, min_weight)

    def search(
        self,
        nodes,
        Py_ssize_t first_column,
        Py_ssize_t stop_column,
        const uint8_t[:, ::1] allowed,
        double[::1] ceilings,
        Workspace workspace,
    ):
        """Return each node's least cost among these columns, and the first column that has it; or infinity and -1.

        `allowed[node, column]` limits the search, unless it is None. The threads share `ceilings`, a cost that some
        split of each node is known to reach. It only saves them from splits that are far from the best, so the result
        does not depend on which thread writes it when.
        """
        cdef const int64_t[::1] starts = nodes.starts, stops = nodes.stops
        cdef const double[:, ::1] counts = nodes.counts
        cdef const double[::1] node_costs = nodes.costs, margins = nodes.margins
        result = np.full(len(starts), INFINITY), np.full(len(starts), -1, np.int64)
        cdef double[::1] costs = result[0]
        cdef int64_t[::1] columns = result[1]
        cdef Buffers* buffers = &workspace.buffers
        cdef const uint64_t* sort_keys
        cdef Py_ssize_t i, j, n_levels
        cdef Node node
        cdef double bound, cost
        cdef bint are_all_allowed = allowed is None
        with nogil:
            for j in range(first_column, stop_column):
                for i in range(starts.shape[0]):
                    node = Node(stops[i] - starts[i], counts.shape[1], &counts[i, 0], node_costs[i], margins[i])
                    sort_keys = &self.sort_keys[j, starts[i]]
                    bound = search_bound(costs[i], ceilings[i], node.margin)
                    if key_of(sort_keys[0]) == key_of(sort_keys[node.n_rows - 1]) or bound <= 0:
                        continue
                    if not (are_all_allowed or allowed[i, j]):
                        continue
                    if self.is_category[j]:
                        n_levels = list_levels(self.rows, &node, sort_keys, self.min_level_rows[j], buffers)
                        cost = best_subset(&self.criterion, &node, n_levels, bound, buffers)
                    else:
                        cost = search_number(&self.criterion, self.rows, &node, sort_keys, bound, buffers).cost
                    if cost < INFINITY:
                        costs[i] = cost
                        columns[i] = j
                        ceilings[i] = min(cost, ceilings[i])
        return result

    def divide(self, nodes, const int64_t[::1] columns, uint64_t[::1] goes_right, Workspace workspace):
        """Split each node on its column, and set each row's bit in `goes_right`. Return the fields of a `Division`."""
        cdef const int64_t[::1] starts = nodes.starts, stops = nodes.stops
        cdef const double[:, ::1] counts = nodes.counts
        cdef const double[::1] node_costs = nodes.costs, margins = nodes.margins
        cdef Py_ssize_t i, j, n_levels, n_left, n_present, n_missing, n_sent, first
        cdef Py_ssize_t n_nodes = len(starts)
        cdef Py_ssize_t n_left_levels = 0
        max_left_levels = (nodes.stops - nodes.starts) @ np.asarray(self.is_category)[columns]
        cdef double[:, :, ::1] child_counts = np.zeros((n_nodes, 2, counts.shape[1]))
        cdef int64_t[:, ::1] child_rows = np.zeros((n_nodes, 2), np.int64)
        cdef int64_t[:, ::1] adjacent_rows = np.full((n_nodes, 2), -1, np.int64)
        cdef uint8_t[::1] missing_go_left = np.zeros(n_nodes, np.uint8)
        cdef uint8_t[::1] has_missing = np.zeros(n_nodes, np.uint8)
        cdef int64_t[:, ::1] left_levels = np.empty((max_left_levels, 2), np.int64)
        cdef Buffers* buffers = &workspace.buffers
        cdef const uint64_t* sort_keys
        cdef const Level* level
        cdef Node node
        cdef Children children
        cdef Threshold threshold
        cdef double no_bound = search_bound(INFINITY, INFINITY, 0)
        with nogil:
            for i in range(n_nodes):
                node = Node(stops[i] - starts[i], counts.shape[1], &counts[i, 0], node_costs[i], margins[i])
                sort_keys = &self.sort_keys[columns[i], starts[i]]
                children = Children(&goes_right[0], &child_counts[i, 0, 0], &child_rows[i, 0], node.n_classes)
                if self.is_category[columns[i]]:
                    n_levels = list_levels(self.rows, &node, sort_keys, self.min_level_rows[columns[i]], buffers)
                    best_subset(&self.criterion, &node, n_levels, no_bound, buffers)
                    qsort(buffers.levels, n_levels, sizeof(Level), compare_codes)
                    n_sent = 0
                    for j in range(n_levels):  # the rows between the chosen levels go right
                        level = &buffers.levels[j]
                        if level.is_chosen:
                            first = count_up_to(sort_keys, node.n_rows, level.code - 1)
                            send(&self.rows, sort_keys + n_sent, first - n_sent, True, children)
                            send(&self.rows, sort_keys + first, level.n_rows, False, children)
                            n_sent = first + level.n_rows
                            left_levels[n_left_levels, 0] = i
                            left_levels[n_left_levels, 1] = level.code
                            n_left_levels += 1
                    send(&self.rows, sort_keys + n_sent, node.n_rows - n_sent, True, children)
                    continue
                threshold = search_number(&self.criterion, self.rows, &node, sort_keys, no_bound, buffers)
                n_left = count_up_to(sort_keys, node.n_rows, threshold.key)
                n_present = count_up_to(sort_keys, node.n_rows, UINT32_MAX - 1)
                send(&self.rows, sort_keys, n_left, False, children)
                send(&self.rows, sort_keys + n_left, n_present - n_left, True, children)
                n_missing = node.n_rows - n_present
                send(&self.rows, sort_keys + n_present, n_missing, not threshold.missing_go_left, children)
                adjacent_rows[i, 0] = row_of(&self.rows, sort_keys[n_left - 1])
                adjacent_rows[i, 1] = row_of(&self.rows, sort_keys[n_left])
                has_missing[i] = n_missing > 0
                if has_missing[i]:
                    missing_go_left[i] = threshold.missing_go_left
                else:
                    missing_go_left[i] = is_left_heavier(children.counts, node.n_classes)
        return (
            child_counts.base,
            child_rows.base,
            adjacent_rows.base,
            missing_go_left.base.view(bool),
            has_missing.base.view(bool),
            left_levels.base[:n_left_levels].copy(),
        )


cdef int compare_codes(const void* first, const void* second) noexcept nogil:
    return (<const Level*>first).code - (<const Level*>second).code


cdef void send(const Rows* rows, const uint64_t* sort_keys, Py_ssize_t n, bint right, Children children) noexcept nogil:
    """Send these rows to one child."""
    cdef Py_ssize_t i
    cdef uint64_t row
    cdef uint64_t* bits
    cdef double* counts = children.counts + right * children.n_classes
    children.n_rows[right] += n
    for i in range(n):
        row = row_of(rows, sort_keys[i])
        bits = children.goes_right + (row >> 6)
        bits[0] = bits[0] & ~(<uint64_t>1 << (row & 63)) | <uint64_t>right << (row & 63)
        counts[label_of(rows, sort_keys[i])] += weight_of(rows, sort_keys[i])
