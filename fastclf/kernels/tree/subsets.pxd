from fastclf.kernels.tree.costs cimport Criterion, Node
from fastclf.kernels.tree.workspace cimport Buffers

cdef Py_ssize_t count_levels(
    const Node* node, Py_ssize_t n_entries, Py_ssize_t min_level_rows, Buffers* buffers
) noexcept nogil

cdef double best_subset(
    const Criterion* criterion, const Node* node, Py_ssize_t n_levels, double bound, Buffers* buffers
) noexcept nogil
