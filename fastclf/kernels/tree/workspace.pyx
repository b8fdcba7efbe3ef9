"""The scratch buffers of one thread's split searches."""

from libc.stdint cimport uint8_t

import numpy as np


cdef class Workspace:
    """Room for the largest node. Pages that no search touches take no memory."""

    def __init__(self, Py_ssize_t n_rows, Py_ssize_t n_classes, Py_ssize_t max_levels):
        self.arrays = []
        self.buffers.entries = <Entry*>self.allocate(n_rows + 1, sizeof(Entry))
        self.buffers.right_costs = <double*>self.allocate(n_rows, sizeof(double))
        self.buffers.by_class = <double*>self.allocate(4 * n_classes, sizeof(double))
        self.buffers.levels = <Level*>self.allocate(max_levels + 1, sizeof(Level))
        self.buffers.level_counts = <double*>self.allocate((max_levels + 1) * n_classes, sizeof(double))
        self.buffers.bin_counts = <double*>self.allocate((MAX_BINS + 1) * n_classes, sizeof(double))
        self.buffers.bin_rows = <int64_t*>self.allocate(MAX_BINS + 1, sizeof(int64_t))
        self.buffers.bin_bounds = <double*>self.allocate(MAX_BINS + 1, sizeof(double))

    cdef void* allocate(self, Py_ssize_t n_items, Py_ssize_t item_size) except NULL:
        """Return uninitialised memory that lives as long as this object."""
        cdef uint8_t[::1] array = np.empty(max(1, n_items * item_size), np.uint8)
        self.arrays.append(array)
        return &array[0]
