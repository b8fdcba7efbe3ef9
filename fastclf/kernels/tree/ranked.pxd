from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from fastclf.kernels.tree.costs cimport Criterion, Node
from fastclf.kernels.tree.workspace cimport Buffers

# A column of the whole table, with a key for each row: a number's rank, or a category's code.
cdef struct Column:
    const void* keys
    int key_bytes  # 1, 2 or 4
    int64_t missing_rank  # the rank of a number's missing values, which is the highest; or -1
    bint is_category
    Py_ssize_t min_level_rows  # a level with fewer rows at a node is merged with the missing values there

# One node's rows, and their keys in the column that is being searched.
cdef struct Sample:
    const uint32_t* rows
    const int32_t* labels  # indices among the classes that the node has
    const double* weights
    uint32_t* keys
    uint32_t low  # the least and the greatest key, apart from missing numbers
    uint32_t high
    bint has_missing
    uint64_t* order  # scratch buffers for sorting
    uint64_t* scratch

# Each bin of a histogram covers 2 ** shift keys.
cdef struct Bins:
    Py_ssize_t n_bins  # 0 if the rows are better sorted than counted
    int shift

cdef bint gather(const Column* column, Py_ssize_t n_rows, Sample* sample) noexcept nogil
cdef Bins choose_bins(const Column* column, const Node* node, const Sample* sample) noexcept nogil
cdef void count_bins(const Node* node, const Sample* sample, Bins bins, bint needs_rows, Buffers* buffers) noexcept nogil
cdef Py_ssize_t list_rows(const Node* node, const Sample* sample, Buffers* buffers) noexcept nogil
cdef Py_ssize_t list_bins(const Node* node, const Sample* sample, Bins bins, double bound, Buffers* buffers) noexcept nogil
