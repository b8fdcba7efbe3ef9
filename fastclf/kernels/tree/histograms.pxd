from libc.stdint cimport uint32_t

from fastclf.kernels.tree.costs cimport Criterion, Entry, Node
from fastclf.kernels.tree.workspace cimport Buffers

cdef double bound_bins(
    const Criterion* criterion, const Node* node, Py_ssize_t n_bins, bint has_missing, Buffers* buffers
) noexcept nogil


cdef inline Py_ssize_t append_bin(
    const Node* node, Py_ssize_t bin_index, uint32_t key, Py_ssize_t n_entries, Buffers* buffers
) noexcept nogil:
    """Append an entry for each class that a bin holds, and return the new number of entries."""
    cdef const double* counts = buffers.bin_counts + bin_index * node.n_classes
    cdef Py_ssize_t k
    cdef Py_ssize_t first = n_entries
    for k in range(node.n_classes):  # an empty class is written too, and then overwritten, which avoids a branch
        buffers.entries[n_entries] = Entry(counts[k], key, k, 0)
        n_entries += counts[k] > 0
    buffers.entries[first].n_rows = buffers.bin_rows[bin_index]
    return n_entries
