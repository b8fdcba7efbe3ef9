from libc.stdint cimport int32_t, uint32_t, uint64_t

from fastclf.kernels.tree.costs cimport Criterion, Node
from fastclf.kernels.tree.thresholds cimport Threshold
from fastclf.kernels.tree.workspace cimport Buffers

# What it takes to read a sort key, whose layout `sort_keys.pyx` gives.
cdef struct Rows:
    int label_bits  # 0 if the labels do not fit in the sort keys
    const int32_t* labels
    const double* weights  # NULL if every row has weight 1


cdef inline uint32_t key_of(uint64_t sort_key) noexcept nogil:
    return sort_key >> 32


cdef inline uint32_t row_of(const Rows* rows, uint64_t sort_key) noexcept nogil:
    return <uint32_t>sort_key >> rows.label_bits


cdef inline Py_ssize_t label_of(const Rows* rows, uint64_t sort_key) noexcept nogil:
    return sort_key & ((1 << rows.label_bits) - 1) if rows.label_bits else rows.labels[<uint32_t>sort_key]


cdef inline double weight_of(const Rows* rows, uint64_t sort_key) noexcept nogil:
    return rows.weights[row_of(rows, sort_key)] if rows.weights else 1.0


cdef Py_ssize_t count_up_to(const uint64_t* sort_keys, Py_ssize_t n, uint32_t key) noexcept nogil

cdef Threshold search_number(
    const Criterion* criterion, Rows rows, const Node* node, const uint64_t* sort_keys, double bound, Buffers* buffers
) noexcept nogil

cdef Py_ssize_t list_levels(
    Rows rows, const Node* node, const uint64_t* sort_keys, Py_ssize_t min_level_rows, Buffers* buffers
) noexcept nogil
