from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from fastclf.kernels.tree.costs cimport Criterion, Node
from fastclf.kernels.tree.workspace cimport Buffers

cdef enum:
    MAX_GATHERED = 8  # columns whose keys are looked up in one pass over a node's rows

# The matrix of a `RankedTable`, which has a key for each row and column: a number's rank, or a category's code.
cdef struct KeyMatrix:
    const void* keys
    Py_ssize_t n_columns
    int key_bytes  # 1, 2 or 4

cdef struct Column:
    int64_t missing_rank  # the rank of a number's missing values, which is the highest; or -1
    bint is_category
    Py_ssize_t min_level_rows  # a level with fewer rows at a node is merged with the missing values there

# One node's rows, with their keys in one column.
cdef struct Sample:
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

cdef void gather(
    KeyMatrix matrix, const uint32_t* rows, Py_ssize_t n_rows, const int32_t* columns, int n_columns, uint32_t* keys
) noexcept nogil

cdef bint find_range(const Column* column, Py_ssize_t n_rows, Sample* sample) noexcept nogil

cdef Bins choose_bins(const Column* column, const Node* node, const Sample* sample) noexcept nogil

cdef void add_by_cell(
    const uint32_t* cells, const double* weights, Py_ssize_t n, double* totals, Py_ssize_t n_cells, double* scratch
) noexcept nogil

cdef void count_bins(
    const Node* node, const Sample* sample, Bins bins, bint needs_rows, Buffers* buffers
) noexcept nogil

cdef Py_ssize_t list_rows(const Node* node, const Sample* sample, Buffers* buffers) noexcept nogil

cdef Py_ssize_t list_bins(
    const Node* node, const Sample* sample, Bins bins, double bound, Buffers* buffers
) noexcept nogil
