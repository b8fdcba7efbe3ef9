"""Find the best split of one node of a forest's tree, among randomly drawn columns."""

from libc.math cimport INFINITY
from libc.stdint cimport uint8_t

from fastclf.kernels.tree.costs cimport search_bound
from fastclf.kernels.tree.histograms cimport bound_bins
from fastclf.kernels.tree.ranked cimport Bins, choose_bins, count_bins, gather, list_bins, list_rows
from fastclf.kernels.tree.subsets cimport best_subset, count_levels
from fastclf.kernels.tree.thresholds cimport Threshold, best_threshold


cdef inline uint64_t next_random(uint64_t* state) noexcept nogil:
    """Advance a SplitMix64 generator, and return its output."""
    state[0] += 0x9E3779B97F4A7C15ULL
    cdef uint64_t z = state[0]
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9ULL
    z = (z ^ (z >> 27)) * 0x94D049BB133111EBULL
    return z ^ (z >> 31)


cdef class NodeSearch(Workspace):
    """One thread's search. `columns` is a list of `RankedColumn`, and `max_rows` the most rows in a tree."""

    def __init__(self, columns, Py_ssize_t max_rows, Py_ssize_t n_classes, Py_ssize_t max_features):
        cdef Py_ssize_t max_levels = min(max_rows, max([column.n_codes for column in columns]))
        super().__init__(max_rows, n_classes, max_levels)
        self.arrays.append(columns)
        self.n_columns = len(columns)
        self.max_features = max_features
        self.columns = <Column*>self.allocate(self.n_columns, sizeof(Column))
        self.shuffled = <int32_t*>self.allocate(self.n_columns, sizeof(int32_t))
        self.swaps = <int32_t*>self.allocate(self.n_columns, sizeof(int32_t))
        self.constant_in = <Range*>self.allocate(self.n_columns, sizeof(Range))
        self.candidates = <Candidate*>self.allocate(self.n_columns, sizeof(Candidate))
        self.left_codes = <int32_t*>self.allocate(max_levels, sizeof(int32_t))
        self.sample.keys = <uint32_t*>self.allocate(max_rows, sizeof(uint32_t))
        self.sample.order = <uint64_t*>self.allocate(max_rows, sizeof(uint64_t))
        self.sample.scratch = <uint64_t*>self.allocate(max_rows, sizeof(uint64_t))
        cdef const uint8_t[::1] keys
        for j, column in enumerate(columns):
            keys = column.keys.view("u1")
            self.columns[j] = Column(
                &keys[0], column.keys.itemsize, column.missing_rank, column.n_codes > 0, column.min_level_rows
            )
            self.shuffled[j] = j

    cdef void start_tree(self, Criterion criterion) noexcept nogil:
        cdef Py_ssize_t j
        self.criterion = criterion
        for j in range(self.n_columns):
            self.constant_in[j] = Range(0, 0)

    cdef Split best_split(self, const Node* node, Range rows, uint64_t seed) noexcept nogil:
        """Search the first `max_features` drawn columns that vary at the node. Ties go to the one drawn first.

        The caller has pointed `sample` at the node's rows. A number that is counted in wide bins is only bounded at
        first. By the end, another column has usually beaten that bound, and then its rows are never sorted.
        """
        cdef Split best = Split(INFINITY, -1, 0, 0, False, 0)
        cdef const Column* column
        cdef Bins bins
        cdef Py_ssize_t i, j, n_entries
        cdef Py_ssize_t n_drawn = 0
        cdef Py_ssize_t n_searched = 0
        cdef Py_ssize_t n_candidates = 0
        cdef double lower_bound, bound
        cdef double ceiling = INFINITY
        while n_drawn < self.n_columns and n_searched < self.max_features:
            bound = search_bound(best.cost, ceiling, node.margin)
            if bound <= 0:  # both children are pure, so no later column can do better
                break
            j = self.draw_column(n_drawn, &seed)
            n_drawn += 1
            column = &self.columns[j]
            if self.constant_in[j].start <= rows.start and rows.stop <= self.constant_in[j].stop:
                continue
            if node.n_rows <= column.min_level_rows or not gather(column, node.n_rows, &self.sample):
                self.constant_in[j] = rows
                continue
            bins = choose_bins(column, node, &self.sample)
            if bins.n_bins:
                count_bins(node, &self.sample, bins, self.criterion.min_rows > 1 or column.min_level_rows > 1, &self.buffers)
            if bins.shift:
                ceiling = min(ceiling, bound_bins(&self.criterion, node, bins.n_bins, self.sample.has_missing, &self.buffers))
                lower_bound = INFINITY
                for i in range(bins.n_bins):
                    lower_bound = min(lower_bound, self.buffers.bin_bounds[i])
                self.candidates[n_candidates] = Candidate(lower_bound, j, n_drawn)
                n_candidates += 1
                n_searched += 1
                continue
            if bins.n_bins:
                n_entries = list_bins(node, &self.sample, bins, bound, &self.buffers)
            else:
                n_entries = list_rows(node, &self.sample, &self.buffers)
            if self.search_exactly(node, n_entries, Split(INFINITY, j, n_drawn, 0, False, 0), bound, &best):
                n_searched += 1
            else:
                self.constant_in[j] = rows
        for i in range(n_candidates):
            self.search_candidate(node, self.candidates[i], ceiling, &best)
        if self.max_features < self.n_columns:  # undo the shuffle, so that a node's draws depend on its seed alone
            for i in range(n_drawn - 1, -1, -1):
                j = self.swaps[i]
                self.shuffled[i], self.shuffled[j] = self.shuffled[j], self.shuffled[i]
        return best

    cdef Py_ssize_t draw_column(self, Py_ssize_t n_drawn, uint64_t* state) noexcept nogil:
        """Return the next column of a Fisher-Yates shuffle; or, if every column is searched, the next in order."""
        if self.max_features == self.n_columns:
            return n_drawn
        cdef Py_ssize_t j = n_drawn + ((next_random(state) >> 32) * (self.n_columns - n_drawn) >> 32)
        self.swaps[n_drawn] = j
        self.shuffled[n_drawn], self.shuffled[j] = self.shuffled[j], self.shuffled[n_drawn]
        return self.shuffled[n_drawn]

    cdef bint search_exactly(self, const Node* node, Py_ssize_t n_entries, Split split, double bound, Split* best) noexcept nogil:
        """Search the entries of `split.column`, and replace `best` with any split below the bound.

        Return False if the column is a category that has a single level once its rare levels are merged.
        """
        cdef const Column* column = &self.columns[split.column]
        cdef Threshold threshold
        cdef Py_ssize_t j, n_levels
        if column.is_category:
            n_levels = count_levels(node, n_entries, column.min_level_rows, &self.buffers)
            if n_levels == 1:
                return False
            split.cost = best_subset(&self.criterion, node, n_levels, bound, &self.buffers)
            if split.cost < INFINITY:
                for j in range(n_levels):
                    if self.buffers.levels[j].is_chosen:
                        self.left_codes[split.n_left_codes] = self.buffers.levels[j].code
                        split.n_left_codes += 1
        else:
            threshold = best_threshold(&self.criterion, node, n_entries, bound, &self.buffers)
            split.cost = threshold.cost
            split.key = threshold.key
            split.missing_go_left = threshold.missing_go_left
        if split.cost < INFINITY:
            best[0] = split
        return True

    cdef void search_candidate(self, const Node* node, Candidate candidate, double ceiling, Split* best) noexcept nogil:
        """Search a bounded column exactly, unless its bound rules it out."""
        # A column that was drawn before the best one also wins a tie.
        cdef double to_beat = best.cost + 2 * node.margin if candidate.draw < best.draw else best.cost
        cdef double bound = search_bound(to_beat, ceiling, node.margin)
        if candidate.lower_bound >= bound:
            return
        cdef const Column* column = &self.columns[candidate.column]
        gather(column, node.n_rows, &self.sample)
        cdef Bins bins = choose_bins(column, node, &self.sample)
        count_bins(node, &self.sample, bins, self.criterion.min_rows > 1, &self.buffers)
        bound_bins(&self.criterion, node, bins.n_bins, self.sample.has_missing, &self.buffers)
        cdef Py_ssize_t n_entries = list_bins(node, &self.sample, bins, bound, &self.buffers)
        self.search_exactly(node, n_entries, Split(INFINITY, candidate.column, candidate.draw, 0, False, 0), bound, best)
