from fastclf.kernels.tree.costs cimport Node, Problem

cdef struct Cut:
    double cost
    Py_ssize_t place  # how many of the rows that have a number go left; 0 if no cut was good enough
    Py_ssize_t n_present
    bint missing_go_left

cdef Cut best_threshold(const Problem* problem, Node node, double bound, double* spare) noexcept nogil
