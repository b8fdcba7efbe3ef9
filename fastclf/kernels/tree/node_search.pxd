from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from fastclf.kernels.tree.costs cimport Criterion, Node
from fastclf.kernels.tree.ranked cimport MAX_GATHERED, Bins, Column, KeyMatrix, Sample
from fastclf.kernels.tree.workspace cimport Workspace

cdef struct Split:
    double cost  # infinite if the node has no split
    Py_ssize_t column
    Py_ssize_t turn  # how many columns were searched before this one
    uint32_t key  # for a number, the highest key that goes left
    bint missing_go_left
    Py_ssize_t n_left_codes  # for a category, the length of `NodeSearch.left_codes`

# A range of positions among a tree's rows.
cdef struct Range:
    int32_t start
    int32_t stop

# A tree's rows, of which each node has a range. A label is an index among the classes that the row's node has.
cdef struct TreeRows:
    uint32_t* indices
    int32_t* labels
    double* weights

# A drawn column that has so far only been bounded, by a histogram.
cdef struct Candidate:
    double lower_bound
    Py_ssize_t column
    Py_ssize_t turn

cdef class NodeSearch(Workspace):
    cdef Criterion criterion
    cdef KeyMatrix matrix
    cdef Column* columns
    cdef Py_ssize_t max_features
    cdef Range* constant_in  # for each column, the last node at which it was found to be constant
    cdef int32_t* left_codes

    # The node that is being searched, and its best split so far.
    cdef const Node* node
    cdef const uint32_t* rows
    cdef Sample blank_sample
    cdef Split best
    cdef double ceiling  # a cost that some split is known to reach
    cdef Candidate* candidates
    cdef Py_ssize_t n_candidates

    # The shuffle of the columns.
    cdef uint64_t random_state
    cdef int32_t* shuffled
    cdef int32_t* swaps
    cdef Py_ssize_t n_drawn

    # The columns whose keys were gathered last.
    cdef int32_t[MAX_GATHERED] gathered
    cdef Sample[MAX_GATHERED] samples
    cdef int n_gathered

    cdef void start_tree(self, Criterion criterion) noexcept nogil
    cdef Split best_split(self, const Node* node, Range span, TreeRows rows, uint64_t seed) noexcept nogil
    cdef const Sample* sample_of(self, Py_ssize_t column) noexcept nogil
    cdef void draw_columns(self, Range span, Py_ssize_t n_wanted) noexcept nogil
    cdef void undo_shuffle(self) noexcept nogil
    cdef void gather_columns(self) noexcept nogil
    cdef bint search_or_bound(self, Py_ssize_t column, Py_ssize_t turn, const Sample* sample) noexcept nogil
    cdef void search_candidate(self, Candidate candidate) noexcept nogil
    cdef bint search_entries(
        self, Py_ssize_t column, Py_ssize_t turn, Py_ssize_t n_entries, double bound
    ) noexcept nogil
