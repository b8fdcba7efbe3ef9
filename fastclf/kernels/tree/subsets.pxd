from libc.stdint cimport int64_t

from fastclf.kernels.tree.costs cimport Node, Problem

cdef struct Level:
    int64_t code
    int64_t start  # of its rows among the node's
    int64_t n_rows
    double weight
    double rate
    double* counts
    int64_t is_chosen

cdef struct Subset:
    double cost  # infinite if no subset was good enough
    Py_ssize_t n_levels
    Level* levels  # those that the node has, in no order

cdef Subset best_subset(const Problem* problem, Node node, double bound, double* spare) noexcept nogil
