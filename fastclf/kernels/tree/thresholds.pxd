from libc.stdint cimport uint32_t

from fastclf.kernels.tree.costs cimport Criterion, Node
from fastclf.kernels.tree.workspace cimport Buffers

cdef struct Threshold:
    double cost  # infinite if no threshold was below the bound
    uint32_t key  # rows with this key or a lower one go left
    bint missing_go_left

cdef Threshold best_threshold(
    const Criterion* criterion, const Node* node, Py_ssize_t n_entries, double bound, Buffers* buffers
) noexcept nogil

cdef Threshold better_side_for_missing(Threshold missing_right, Threshold missing_left, double margin) noexcept nogil
