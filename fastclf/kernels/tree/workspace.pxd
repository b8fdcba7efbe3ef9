from libc.stdint cimport int64_t

from fastclf.kernels.tree.costs cimport Entry

cdef enum:
    MAX_BINS = 512  # of a histogram, besides its bin of missing values

# One level of a category, at one node.
cdef struct Level:
    int64_t code
    int64_t n_rows
    double weight
    double rate  # the fraction of its weight that one class has
    double* counts  # the weight of each class
    int64_t is_chosen

cdef struct Buffers:
    Entry* entries  # one for each row
    double* right_costs  # one for each entry
    double* by_class  # four for each class
    Level* levels
    double* level_counts
    double* bin_counts  # the weight of each class in each bin
    int64_t* bin_rows
    double* bin_bounds

cdef class Workspace:
    cdef Buffers buffers
    cdef list arrays
    cdef void* allocate(self, Py_ssize_t n_items, Py_ssize_t item_size) except NULL
