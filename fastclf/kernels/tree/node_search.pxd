from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from fastclf.kernels.tree.costs cimport Criterion, Node
from fastclf.kernels.tree.ranked cimport Column, Sample
from fastclf.kernels.tree.workspace cimport Workspace

cdef struct Split:
    double cost  # infinite if the node has no split
    Py_ssize_t column
    Py_ssize_t draw  # how many columns were drawn before this one
    uint32_t key  # for a number, the highest key that goes left
    bint missing_go_left
    Py_ssize_t n_left_codes  # for a category, the length of `NodeSearch.left_codes`

# A range of positions among a tree's rows.
cdef struct Range:
    int32_t start
    int32_t stop

# A drawn column whose histogram has not ruled it out.
cdef struct Candidate:
    double lower_bound
    Py_ssize_t column
    Py_ssize_t draw

cdef class NodeSearch(Workspace):
    cdef Criterion criterion
    cdef Sample sample
    cdef Column* columns
    cdef Py_ssize_t n_columns
    cdef Py_ssize_t max_features
    cdef int32_t* shuffled
    cdef int32_t* swaps
    cdef Range* constant_in
    cdef Candidate* candidates
    cdef int32_t* left_codes

    cdef void start_tree(self, Criterion criterion) noexcept nogil
    cdef Split best_split(self, const Node* node, Range rows, uint64_t seed) noexcept nogil
    cdef Py_ssize_t draw_column(self, Py_ssize_t n_drawn, uint64_t* state) noexcept nogil
    cdef bint search_exactly(self, const Node* node, Py_ssize_t n_entries, Split split, double bound, Split* best) noexcept nogil
    cdef void search_candidate(self, const Node* node, Candidate candidate, double ceiling, Split* best) noexcept nogil
