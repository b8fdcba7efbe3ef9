"""Find the best split of one node of a forest's tree, among randomly drawn columns."""

from libc.math cimport INFINITY
from libc.stdint cimport uint8_t

from fastclf.kernels.tree.costs cimport search_bound
from fastclf.kernels.tree.histograms cimport bound_bins
from fastclf.kernels.tree.ranked cimport choose_bins, count_bins, find_range, gather, list_bins, list_rows
from fastclf.kernels.tree.subsets cimport best_subset, count_levels
from fastclf.kernels.tree.thresholds cimport Threshold, best_threshold
from fastclf.kernels.tree.workspace cimport Buffers


cdef inline uint64_t next_random(uint64_t* state) noexcept nogil:
    """Advance a SplitMix64 generator, and return its output."""
    state[0] += 0x9E3779B97F4A7C15ULL
    cdef uint64_t z = state[0]
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9ULL
    z = (z ^ (z >> 27)) * 0x94D049BB133111EBULL
    return z ^ (z >> 31)


cdef class NodeSearch(Workspace):
    """One thread's search of a `RankedTable`."""

    def __init__(self, table, Py_ssize_t n_classes, Py_ssize_t max_features):
        cdef Py_ssize_t max_rows = len(table.keys)
        cdef Py_ssize_t max_levels = min(max_rows, table.n_codes.max())
        super().__init__(max_rows, n_classes, max_levels)
        cdef const uint8_t[:, ::1] key_bytes = table.keys.view("u1")
        cdef Py_ssize_t j
        cdef Py_ssize_t n_columns = table.keys.shape[1]
        self.arrays.append(table)
        self.matrix = KeyMatrix(&key_bytes[0, 0], n_columns, table.keys.itemsize)
        self.max_features = max_features
        self.columns = <Column*>self.allocate(n_columns, sizeof(Column))
        self.shuffled = <int32_t*>self.allocate(n_columns, sizeof(int32_t))
        self.swaps = <int32_t*>self.allocate(n_columns, sizeof(int32_t))
        self.constant_in = <Range*>self.allocate(n_columns, sizeof(Range))
        self.candidates = <Candidate*>self.allocate(n_columns, sizeof(Candidate))
        self.left_codes = <int32_t*>self.allocate(max_levels, sizeof(int32_t))
        self.blank_sample.keys = <uint32_t*>self.allocate(min(max_features, MAX_GATHERED) * max_rows, sizeof(uint32_t))
        self.blank_sample.order = <uint64_t*>self.allocate(max_rows, sizeof(uint64_t))
        self.blank_sample.scratch = <uint64_t*>self.allocate(max_rows, sizeof(uint64_t))
        for j in range(n_columns):
            self.columns[j].missing_rank = table.missing_ranks[j]
            self.columns[j].is_category = table.n_codes[j] > 0
            self.columns[j].min_level_rows = table.min_level_rows[j]
            self.shuffled[j] = j

    cdef void start_tree(self, Criterion criterion) noexcept nogil:
        cdef Py_ssize_t j
        self.criterion = criterion
        for j in range(self.matrix.n_columns):
            self.constant_in[j] = Range(0, 0)

    cdef Split best_split(self, const Node* node, Range span, TreeRows rows, uint64_t seed) noexcept nogil:
        """Search the first `max_features` drawn columns that vary at the node. Ties go to the one drawn first."""
        cdef Py_ssize_t i, j
        cdef Py_ssize_t n_searched = 0
        cdef Sample* sample
        self.node = node
        self.rows = rows.indices + span.start
        self.blank_sample.labels = rows.labels + span.start
        self.blank_sample.weights = rows.weights + span.start
        self.best = Split(INFINITY, -1, 0, 0, False, 0)
        self.ceiling = INFINITY
        self.n_candidates = 0
        self.random_state = seed
        # Once a split leaves two pure children, no later column can do better.
        while self.n_drawn < self.matrix.n_columns and n_searched < self.max_features and self.best.cost > node.margin:
            self.draw_columns(span, min(self.max_features - n_searched, MAX_GATHERED))
            self.gather_columns()
            for i in range(self.n_gathered):
                j = self.gathered[i]
                sample = &self.samples[i]
                if self.best.cost <= node.margin:
                    break
                if find_range(&self.columns[j], node.n_rows, sample) and self.search_or_bound(j, n_searched, sample):
                    n_searched += 1
                else:
                    self.constant_in[j] = span
        for i in range(self.n_candidates):
            self.search_candidate(self.candidates[i])
        self.undo_shuffle()
        return self.best

    cdef const Sample* sample_of(self, Py_ssize_t column) noexcept nogil:
        """Return the keys of a column that was searched at this node. They are gathered again if they are gone."""
        cdef Py_ssize_t i
        for i in range(self.n_gathered):
            if self.gathered[i] == column:
                return &self.samples[i]
        self.gathered[0] = column
        self.n_gathered = 1
        self.gather_columns()
        find_range(&self.columns[column], self.node.n_rows, &self.samples[0])
        return &self.samples[0]

    cdef void draw_columns(self, Range span, Py_ssize_t n_wanted) noexcept nogil:
        """Fill `gathered` with the next columns that may vary at the node.

        They come from a Fisher-Yates shuffle or, if every column is searched, in order.
        """
        cdef Py_ssize_t i, j
        cdef Py_ssize_t n_columns = self.matrix.n_columns
        self.n_gathered = 0
        while self.n_gathered < n_wanted and self.n_drawn < n_columns:
            i = j = self.n_drawn
            if self.max_features < n_columns:
                j += (next_random(&self.random_state) >> 32) * (n_columns - i) >> 32
            self.swaps[i] = j
            self.shuffled[i], self.shuffled[j] = self.shuffled[j], self.shuffled[i]
            self.n_drawn += 1
            j = self.shuffled[i]
            if self.constant_in[j].start <= span.start and span.stop <= self.constant_in[j].stop:
                continue  # it is constant at an ancestor
            if self.node.n_rows > self.columns[j].min_level_rows:
                self.gathered[self.n_gathered] = j
                self.n_gathered += 1

    cdef void undo_shuffle(self) noexcept nogil:
        """Put the columns back in order, so that a node's draws depend on its seed alone."""
        cdef Py_ssize_t i, j
        for i in range(self.n_drawn - 1, -1, -1):
            j = self.swaps[i]
            self.shuffled[i], self.shuffled[j] = self.shuffled[j], self.shuffled[i]
        self.n_drawn = 0

    cdef void gather_columns(self) noexcept nogil:
        cdef Py_ssize_t i
        gather(self.matrix, self.rows, self.node.n_rows, self.gathered, self.n_gathered, self.blank_sample.keys)
        for i in range(self.n_gathered):
            self.samples[i] = self.blank_sample
            self.samples[i].keys += i * self.node.n_rows

    cdef bint search_or_bound(self, Py_ssize_t column, Py_ssize_t turn, const Sample* sample) noexcept nogil:
        """Search a column, and return whether it can be split at all.

        A number that is counted in wide bins is only bounded, and becomes a candidate. By the end, another column has
        usually beaten its bound, and then its rows are never sorted.
        """
        cdef const Node* node = self.node
        cdef Buffers* buffers = &self.buffers
        cdef double bound = search_bound(self.best.cost, self.ceiling, node.margin)
        cdef Bins bins = choose_bins(&self.columns[column], node, sample)
        if bins.n_bins == 0:
            return self.search_entries(column, turn, list_rows(node, sample, buffers), bound)
        count_bins(node, sample, bins, max(self.criterion.min_rows, self.columns[column].min_level_rows) > 1, buffers)
        if bins.shift == 0:
            return self.search_entries(column, turn, list_bins(node, sample, bins, bound, buffers), bound)
        self.ceiling = min(self.ceiling, bound_bins(&self.criterion, node, bins.n_bins, sample.has_missing, buffers))
        cdef double lower_bound = INFINITY
        cdef Py_ssize_t b
        for b in range(bins.n_bins):
            lower_bound = min(lower_bound, buffers.bin_bounds[b])
        self.candidates[self.n_candidates] = Candidate(lower_bound, column, turn)
        self.n_candidates += 1
        return True

    cdef void search_candidate(self, Candidate candidate) noexcept nogil:
        """Search a bounded column exactly, unless its bound rules it out."""
        cdef const Node* node = self.node
        cdef Buffers* buffers = &self.buffers
        # A column that was drawn before the best one also wins a tie.
        cdef double to_beat = self.best.cost + 2 * node.margin if candidate.turn < self.best.turn else self.best.cost
        cdef double bound = search_bound(to_beat, self.ceiling, node.margin)
        if candidate.lower_bound >= bound:
            return
        cdef const Sample* sample = self.sample_of(candidate.column)
        cdef Bins bins = choose_bins(&self.columns[candidate.column], node, sample)
        count_bins(node, sample, bins, self.criterion.min_rows > 1, buffers)
        bound_bins(&self.criterion, node, bins.n_bins, sample.has_missing, buffers)
        self.search_entries(candidate.column, candidate.turn, list_bins(node, sample, bins, bound, buffers), bound)

    cdef bint search_entries(
        self, Py_ssize_t column, Py_ssize_t turn, Py_ssize_t n_entries, double bound
    ) noexcept nogil:
        """Search a column's entries, and replace `best` with any split below the bound.

        Return False if the column is a category that has a single level once its rare levels are merged.
        """
        cdef Split split = Split(INFINITY, column, turn, 0, False, 0)
        cdef Threshold threshold
        cdef Py_ssize_t j, n_levels
        if self.columns[column].is_category:
            n_levels = count_levels(self.node, n_entries, self.columns[column].min_level_rows, &self.buffers)
            if n_levels == 1:
                return False
            split.cost = best_subset(&self.criterion, self.node, n_levels, bound, &self.buffers)
            if split.cost < INFINITY:
                for j in range(n_levels):
                    if self.buffers.levels[j].is_chosen:
                        self.left_codes[split.n_left_codes] = self.buffers.levels[j].code
                        split.n_left_codes += 1
        else:
            threshold = best_threshold(&self.criterion, self.node, n_entries, bound, &self.buffers)
            split.cost = threshold.cost
            split.key = threshold.key
            split.missing_go_left = threshold.missing_go_left
        if split.cost < INFINITY:
            self.best = split
        return True
