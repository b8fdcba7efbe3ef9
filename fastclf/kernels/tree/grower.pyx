"""Grow one tree of a forest.

The tree's rows are held in one array, of which each node is a range. A node is searched as soon as it is made, and
then waits in a heap until it is divided. The newest node comes first, so the tree grows depth first and a node's rows
stay in the cache. Under a limit on the leaves, the node with the greatest gain comes first instead.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t, UINT32_MAX, UINT64_MAX
from libc.string cimport memcpy, memset

import numpy as np

from fastclf.kernels.tree.costs cimport Criterion, Node, cost_of, is_left_heavier, is_missing, pointer_or_null
from fastclf.kernels.tree.node_search cimport NodeSearch, Range, Split, TreeRows
from fastclf.kernels.tree.ranked cimport Sample, add_by_cell

cdef enum:
    LEAF = -1
    WORK_BETWEEN_CHECKS = 1 << 22  # values searched before Ctrl-C gets its turn: some hundredths of a second

cdef struct Record:
    int32_t start  # of its rows
    int32_t stop
    int32_t depth
    int32_t left  # its left child, or LEAF; the right child is the next node
    int32_t column
    int32_t n_classes
    int32_t[2] adjacent_rows  # on either side of a number's threshold
    int64_t first_class  # where its part of `classes` and `counts` starts
    int32_t n_left_codes  # how many of `left_codes` are its own
    uint8_t missing_go_left
    uint8_t has_missing

RECORD = np.dtype(
    [
        *[(name, "i4") for name in ("start", "stop", "depth", "left", "column", "n_classes")],
        ("adjacent_rows", "i4", 2),
        ("first_class", "i8"),
        ("n_left_codes", "i4"),
        ("missing_go_left", "u1"),
        ("has_missing", "u1"),
    ],
    align=True,
)

cdef struct Waiting:
    int64_t priority
    int64_t node


cdef class Grower:
    """It grows one tree at a time from a `RankedTable`, on one thread, and reuses its buffers."""

    cdef NodeSearch search
    cdef Py_ssize_t n_classes, max_codes

    # The limits of the tree that is being grown.
    cdef Py_ssize_t max_depth, min_split_rows, max_splits
    cdef double min_gain, rounding
    cdef bint is_best_first
    cdef uint64_t seed

    # Its rows, and the side that each will take once its node has a split.
    cdef TreeRows rows
    cdef uint8_t* goes_right

    # Its nodes, with their classes and class weights, and the codes that go left.
    cdef Record[::1] records
    cdef int32_t[::1] classes, left_codes
    cdef double[::1] counts
    cdef Py_ssize_t n_nodes, n_counts, n_left_codes

    cdef Waiting* heap
    cdef Py_ssize_t n_waiting

    # Scratch buffers for dividing a node.
    cdef double* child_counts
    cdef int32_t* new_labels
    cdef uint8_t* is_left_code

    def __init__(self, table, Py_ssize_t n_classes, Py_ssize_t max_features):
        cdef Py_ssize_t max_rows = len(table.keys)
        self.search = NodeSearch(table, n_classes, max_features)
        self.n_classes = n_classes
        self.max_codes = table.n_codes.max()
        self.heap = <Waiting*>self.search.allocate(max_rows, sizeof(Waiting))
        self.child_counts = <double*>self.search.allocate(2 * n_classes, sizeof(double))
        self.new_labels = <int32_t*>self.search.allocate(n_classes, sizeof(int32_t))
        self.goes_right = <uint8_t*>self.search.allocate(max_rows, 1)
        self.is_left_code = <uint8_t*>self.search.allocate(self.max_codes, 1)
        memset(self.is_left_code, 0, self.max_codes)
        self.records = np.empty(1024, RECORD)
        self.classes = np.empty(1024, np.int32)
        self.counts = np.empty(1024)
        self.left_codes = np.empty(1024, np.int32)

    def grow(
        self,
        uint32_t[::1] rows,
        int32_t[::1] labels,
        double[::1] weights,
        const double[::1] x_log_x,
        rules,
        uint64_t seed,
        check_interrupt,
    ):
        """Grow a tree by `GrowthRules`, on rows in ascending order. The three arrays are reordered and overwritten.

        Return the nodes' records, and the classes, counts and left codes that these index. They are valid until the
        next call. `check_interrupt` is called every so often, and may raise.
        """
        self.search.start_tree(
            Criterion(rules.is_entropy, pointer_or_null(x_log_x), rules.min_leaf_rows, rules.min_leaf_weight)
        )
        self.max_depth = rules.max_depth
        self.min_split_rows = rules.min_split_rows
        self.min_gain = rules.min_gain
        self.rounding = rules.rounding
        self.is_best_first = rules.max_leaves is not None
        self.max_splits = min(len(rows), rules.max_leaves) - 1 if self.is_best_first else len(rows)
        self.seed = seed
        self.rows = TreeRows(&rows[0], &labels[0], &weights[0])
        self.n_nodes = self.n_counts = self.n_left_codes = self.n_waiting = 0
        self.make_room()
        with nogil:
            self.add_root(rows.shape[0])
        while not self.is_grown():
            check_interrupt()
            self.make_room()
            with nogil:
                self.divide_some()
        return (
            self.records.base[:self.n_nodes],
            self.classes.base[:self.n_counts],
            self.counts.base[:self.n_counts],
            self.left_codes.base[:self.n_left_codes],
        )

    cdef inline bint is_grown(self) noexcept nogil:
        return self.n_waiting == 0 or self.n_nodes // 2 == self.max_splits

    cdef inline bint has_room(self) noexcept nogil:
        """Return whether the outputs can take two more nodes."""
        return (
            self.n_nodes + 2 <= self.records.shape[0]
            and self.n_counts + 2 * self.n_classes <= self.counts.shape[0]
            and self.n_left_codes + 2 * self.max_codes <= self.left_codes.shape[0]
        )

    cdef make_room(self):
        self.records = with_room(self.records.base, self.n_nodes + 2)
        self.classes = with_room(self.classes.base, self.n_counts + 2 * self.n_classes)
        self.counts = with_room(self.counts.base, self.n_counts + 2 * self.n_classes)
        self.left_codes = with_room(self.left_codes.base, self.n_left_codes + 2 * self.max_codes)

    cdef void add_root(self, Py_ssize_t n_rows) noexcept nogil:
        cdef Py_ssize_t i
        memset(self.child_counts, 0, self.n_classes * sizeof(double))
        for i in range(n_rows):
            self.child_counts[self.rows.labels[i]] += self.rows.weights[i]
        self.add_node(Range(0, n_rows), 0, NULL, self.child_counts, self.n_classes)

    cdef void divide_some(self) noexcept nogil:
        cdef Py_ssize_t work = 0
        cdef Record* record
        while work < WORK_BETWEEN_CHECKS and not self.is_grown() and self.has_room():
            record = &self.records[self.pop()]
            work += (record.stop - record.start + 16) * self.search.max_features
            self.divide(record)

    cdef void add_node(
        self, Range rows, int depth, const int32_t* parent_classes, const double* counts, Py_ssize_t n_parent_classes
    ) noexcept nogil:
        """Record a node, given its weight in each of its parent's classes. If it can be split, it joins the heap."""
        cdef Record* record = &self.records[self.n_nodes]
        cdef Py_ssize_t i, k
        cdef double weight = 0
        memset(record, 0, sizeof(Record))
        record.start = rows.start
        record.stop = rows.stop
        record.depth = depth
        record.left = LEAF
        record.first_class = self.n_counts
        for k in range(n_parent_classes):
            self.new_labels[k] = self.n_counts - record.first_class
            self.classes[self.n_counts] = parent_classes[k] if parent_classes else k
            self.counts[self.n_counts] = counts[k]
            self.n_counts += counts[k] > 0
            weight += counts[k]
        record.n_classes = self.n_counts - record.first_class
        self.n_nodes += 1
        if (
            record.n_classes == 1
            or depth >= self.max_depth
            or rows.stop - rows.start < self.min_split_rows
            or weight < 2 * self.search.criterion.min_weight
        ):
            return
        if record.n_classes < n_parent_classes:
            for i in range(rows.start, rows.stop):
                self.rows.labels[i] = self.new_labels[self.rows.labels[i]]
        self.find_split(record, weight)

    cdef void find_split(self, Record* record, double weight) noexcept nogil:
        cdef const Criterion* criterion = &self.search.criterion
        cdef const double* counts = &self.counts[record.first_class]
        cdef double cost = cost_of(criterion, counts, record.n_classes)
        cdef double margin = self.rounding * (weight if criterion.is_entropy else cost)
        cdef Node node = Node(record.stop - record.start, record.n_classes, counts, cost, margin)
        # No two nodes of a tree have the same first row and number of rows, so these seed the node's draws.
        cdef uint64_t seed = self.seed + (<uint64_t>self.rows.indices[record.start] << 32 | node.n_rows)
        cdef Split split = self.search.best_split(&node, Range(record.start, record.stop), self.rows, seed)
        cdef double gain = cost - split.cost
        if split.cost == INFINITY or (self.min_gain > 0 and gain + margin < self.min_gain):
            return
        record.column = split.column
        record.missing_go_left = split.missing_go_left
        record.n_left_codes = split.n_left_codes
        if split.n_left_codes:
            memcpy(&self.left_codes[self.n_left_codes], self.search.left_codes, split.n_left_codes * sizeof(int32_t))
            self.n_left_codes += split.n_left_codes
            self.choose_sides_by_level(record, self.search.sample_of(split.column))
        else:
            self.choose_sides_by_threshold(record, self.search.sample_of(split.column), split.key)
        self.push(Waiting(rounded_gain(gain) if self.is_best_first else self.n_nodes, self.n_nodes - 1))

    cdef void divide(self, Record* record) noexcept nogil:
        """Give a node the children of its split."""
        cdef Py_ssize_t n_classes = record.n_classes
        cdef Py_ssize_t middle = record.start + self.partition(record)
        if not (record.n_left_codes or record.has_missing):
            record.missing_go_left = is_left_heavier(self.child_counts, n_classes)
        record.left = self.n_nodes
        cdef const int32_t* classes = &self.classes[record.first_class]
        self.add_node(Range(record.start, middle), record.depth + 1, classes, self.child_counts, n_classes)
        self.add_node(Range(middle, record.stop), record.depth + 1, classes, self.child_counts + n_classes, n_classes)

    cdef void choose_sides_by_level(self, const Record* record, const Sample* sample) noexcept nogil:
        cdef Py_ssize_t i
        cdef const int32_t* codes = self.search.left_codes
        cdef const uint32_t* keys = sample.keys
        cdef uint8_t* is_left_code = self.is_left_code
        cdef uint8_t* goes_right = self.goes_right + record.start
        for i in range(record.n_left_codes):
            is_left_code[codes[i]] = True
        for i in range(record.stop - record.start):
            goes_right[i] = not is_left_code[keys[i]]
        for i in range(record.n_left_codes):
            is_left_code[codes[i]] = False

    cdef void choose_sides_by_threshold(self, Record* record, const Sample* sample, uint32_t key) noexcept nogil:
        """It also finds the rows on either side of the threshold, from whose values that is computed."""
        cdef Py_ssize_t i
        cdef Py_ssize_t n_rows = record.stop - record.start
        cdef const uint32_t* keys = sample.keys
        cdef uint8_t* goes_right = self.goes_right + record.start
        cdef uint32_t first_right_key = key + 1
        cdef bint missing_go_left = record.missing_go_left
        # Subtracting the first key on the right wraps around, which puts the right side first and the left side last.
        cdef uint64_t item
        cdef uint64_t lowest = UINT64_MAX
        cdef uint64_t highest = 0
        for i in range(n_rows):
            goes_right[i] = (keys[i] >= first_right_key) & (not (is_missing(keys[i]) & missing_go_left))
        for i in range(n_rows):
            item = <uint64_t>(keys[i] - first_right_key) << 32 | i
            lowest = min(lowest, item)
            highest = max(highest, item)
        record.adjacent_rows[0] = self.rows.indices[record.start + <uint32_t>highest]
        record.adjacent_rows[1] = self.rows.indices[record.start + <uint32_t>lowest]
        record.has_missing = sample.has_missing

    cdef Py_ssize_t partition(self, const Record* record) noexcept nogil:
        """Put the rows that go left first, keeping their order, and return their number. Fill `child_counts`."""
        cdef Py_ssize_t i, side
        cdef Py_ssize_t n_rows = record.stop - record.start
        cdef int32_t n_classes = record.n_classes
        cdef Py_ssize_t n_right = 0
        cdef uint32_t* rows = self.rows.indices + record.start
        cdef int32_t* labels = self.rows.labels + record.start
        cdef double* weights = self.rows.weights + record.start
        cdef const uint8_t* goes_right = self.goes_right + record.start
        # The search's buffers are free here.
        cdef uint32_t* right_rows = self.search.blank_sample.keys
        cdef int32_t* right_labels = <int32_t*>self.search.blank_sample.order
        cdef double* right_weights = self.search.buffers.right_costs
        cdef uint32_t* cells = <uint32_t*>self.search.blank_sample.scratch
        for i in range(n_rows):
            cells[i] = labels[i] + (n_classes & -<int32_t>goes_right[i])
        add_by_cell(cells, weights, n_rows, self.child_counts, 2 * n_classes, right_weights)
        for i in range(n_rows):  # writing to both sides avoids a branch that nothing could predict
            side = goes_right[i]
            rows[i - n_right] = right_rows[n_right] = rows[i]
            labels[i - n_right] = right_labels[n_right] = labels[i]
            weights[i - n_right] = right_weights[n_right] = weights[i]
            n_right += side
        cdef Py_ssize_t n_left = n_rows - n_right
        memcpy(rows + n_left, right_rows, n_right * sizeof(uint32_t))
        memcpy(labels + n_left, right_labels, n_right * sizeof(int32_t))
        memcpy(weights + n_left, right_weights, n_right * sizeof(double))
        return n_left

    cdef void push(self, Waiting item) noexcept nogil:
        cdef Py_ssize_t i = self.n_waiting
        self.n_waiting += 1
        while i and comes_before(item, self.heap[(i - 1) // 2]):
            self.heap[i] = self.heap[(i - 1) // 2]
            i = (i - 1) // 2
        self.heap[i] = item

    cdef Py_ssize_t pop(self) noexcept nogil:
        cdef Py_ssize_t node = self.heap[0].node
        cdef Py_ssize_t i = 0
        cdef Py_ssize_t child
        self.n_waiting -= 1
        cdef Waiting last = self.heap[self.n_waiting]
        while 2 * i + 1 < self.n_waiting:
            child = 2 * i + 1
            if child + 1 < self.n_waiting and comes_before(self.heap[child + 1], self.heap[child]):
                child += 1
            if not comes_before(self.heap[child], last):
                break
            self.heap[i] = self.heap[child]
            i = child
        self.heap[i] = last
        return node


cdef inline bint comes_before(Waiting a, Waiting b) noexcept nogil:
    return a.priority > b.priority or (a.priority == b.priority and a.node < b.node)


cpdef int64_t rounded_gain(double gain) noexcept nogil:
    """Return an integer in the order of the gain, to 11 digits, so that gains equal but for rounding tie."""
    cdef int64_t bits
    gain = max(0.0, gain)
    memcpy(&bits, &gain, 8)
    return (bits + (1 << 15)) >> 16


cdef with_room(array, Py_ssize_t size):
    """Return the array if it is long enough, or else a copy of twice the size that is needed."""
    if len(array) >= size:
        return array
    longer = np.empty(2 * size, array.dtype)
    longer[:len(array)] = array
    return longer
