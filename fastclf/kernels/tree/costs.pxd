# What the searches share. A side's *cost* is its weight times its impurity: half of Gini's, or entropy in nats.

from libc.math cimport log
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

cdef struct Problem:
    Py_ssize_t n_classes
    int label_bits  # 0 if the labels do not fit in the words
    bint is_entropy
    const int32_t* labels
    const double* weights  # NULL if every row has 1
    const double* x_log_x  # of each whole number, for entropy without weights; otherwise NULL
    Py_ssize_t least_rows  # in a leaf
    double least_weight

cdef struct Node:
    const uint64_t* words  # of the column in hand
    Py_ssize_t n
    const double* counts  # the weight of each class
    double margin  # costs that differ by less are equal, but for rounding


cdef inline uint32_t row_of(const Problem* problem, uint64_t word) noexcept nogil:
    return <uint32_t>word >> problem.label_bits


cdef inline Py_ssize_t label_of(const Problem* problem, uint64_t word) noexcept nogil:
    return word & ((1 << problem.label_bits) - 1) if problem.label_bits else problem.labels[<uint32_t>word]


cdef inline double weight_of(const Problem* problem, uint64_t word) noexcept nogil:
    return problem.weights[row_of(problem, word)] if problem.weights else 1.0


cdef inline double x_log_x(const Problem* problem, double x) noexcept nogil:
    return problem.x_log_x[<int64_t>x] if problem.x_log_x else x * log(x) if x > 0 else 0.0


cdef inline bint is_leaf_sized(const Problem* problem, Py_ssize_t n_rows, double weight) noexcept nogil:
    return n_rows >= problem.least_rows and weight >= problem.least_weight
