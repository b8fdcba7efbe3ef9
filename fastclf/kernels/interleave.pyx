"""Copy separate columns into the rows of one array.

TILE_ROWS rows are filled from every column before the next rows are, so the scattered writes stay in the cache.
"""

from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t, uintptr_t

import numpy as np

ctypedef fused number:
    int8_t
    int16_t
    int32_t
    int64_t
    uint8_t
    uint16_t
    uint32_t
    uint64_t
    float
    double

ctypedef fused real:
    float
    double

cdef enum:
    TILE_ROWS = 256

cdef enum:
    INT8, INT16, INT32, INT64, UINT8, UINT16, UINT32, UINT64, FLOAT32, FLOAT64

_TYPES = {np.dtype(name): i for i, name in enumerate(["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8"])}


cdef struct Source:
    uintptr_t address
    Py_ssize_t step  # the stride, in items
    Py_ssize_t type  # one of INT8 to FLOAT64


cdef class _Sources:
    """The columns' addresses, together with the arrays that keep those valid."""

    cdef list arrays
    cdef Py_ssize_t[:, ::1] fields

    def __init__(self, columns, Py_ssize_t n_rows, fallback_type):
        self.arrays = []
        fields = []
        for column in columns:
            if column.shape != (n_rows,):
                raise ValueError("Each column must have one value for each row.")
            if column.dtype not in _TYPES or not column.flags.aligned or column.strides[0] % column.itemsize:
                column = column.astype(fallback_type)
            self.arrays.append(column)
            address = column.__array_interface__["data"][0]
            fields.append((address, column.strides[0] // column.itemsize, _TYPES[column.dtype]))
        self.fields = np.array(fields, np.intp).reshape(-1, 3)

    cdef inline Source at(self, Py_ssize_t j) noexcept nogil:
        return Source(self.fields[j, 0], self.fields[j, 1], self.fields[j, 2])


cdef inline void copy_as(
    const number* values, Py_ssize_t step, real* out, Py_ssize_t width, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(start, stop):
        out[i * width] = <real>values[i * step]


cdef inline void copy(Source source, real* out, Py_ssize_t width, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    if source.type == INT8:
        copy_as(<int8_t*>source.address, source.step, out, width, start, stop)
    elif source.type == INT16:
        copy_as(<int16_t*>source.address, source.step, out, width, start, stop)
    elif source.type == INT32:
        copy_as(<int32_t*>source.address, source.step, out, width, start, stop)
    elif source.type == INT64:
        copy_as(<int64_t*>source.address, source.step, out, width, start, stop)
    elif source.type == UINT8:
        copy_as(<uint8_t*>source.address, source.step, out, width, start, stop)
    elif source.type == UINT16:
        copy_as(<uint16_t*>source.address, source.step, out, width, start, stop)
    elif source.type == UINT32:
        copy_as(<uint32_t*>source.address, source.step, out, width, start, stop)
    elif source.type == UINT64:
        copy_as(<uint64_t*>source.address, source.step, out, width, start, stop)
    elif source.type == FLOAT32:
        copy_as(<float*>source.address, source.step, out, width, start, stop)
    else:
        copy_as(<double*>source.address, source.step, out, width, start, stop)


def interleave(columns, real[:, ::1] out):
    """Set ``out[i, j] = columns[j][i]``. The columns may be of any real types."""
    cdef _Sources sources = _Sources(columns, out.shape[0], np.float64)
    cdef Py_ssize_t j, start = 0, stop, width = out.shape[1]
    if len(sources.arrays) != width:
        raise ValueError("There must be one array for each column.")
    with nogil:
        while start < out.shape[0]:
            stop = min(start + TILE_ROWS, out.shape[0])
            for j in range(width):
                copy(sources.at(j), &out[0, j], width, start, stop)
            start = stop


cdef inline bint look_up_as(
    const number* indices,
    Py_ssize_t step,
    const int32_t* table,
    uint64_t size,
    int32_t* out,
    Py_ssize_t width,
    Py_ssize_t start,
    Py_ssize_t stop,
) noexcept nogil:
    cdef Py_ssize_t i
    cdef uint64_t index
    for i in range(start, stop):
        index = <uint64_t><int64_t>indices[i * step]
        if index >= size:
            return False
        out[i * width] = table[index]
    return True


cdef inline bint look_up(
    Source source, const int32_t* table, uint64_t size, int32_t* out, Py_ssize_t width, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    """Return False if an index is outside the table, or is not an integer."""
    if source.type == INT8:
        return look_up_as(<int8_t*>source.address, source.step, table, size, out, width, start, stop)
    if source.type == INT16:
        return look_up_as(<int16_t*>source.address, source.step, table, size, out, width, start, stop)
    if source.type == INT32:
        return look_up_as(<int32_t*>source.address, source.step, table, size, out, width, start, stop)
    if source.type == INT64 or source.type == UINT64:
        return look_up_as(<int64_t*>source.address, source.step, table, size, out, width, start, stop)
    if source.type == UINT8:
        return look_up_as(<uint8_t*>source.address, source.step, table, size, out, width, start, stop)
    if source.type == UINT16:
        return look_up_as(<uint16_t*>source.address, source.step, table, size, out, width, start, stop)
    if source.type == UINT32:
        return look_up_as(<uint32_t*>source.address, source.step, table, size, out, width, start, stop)
    return False


def interleave_codes(indices, tables, int32_t[:, ::1] out):
    """Set ``out[i, j] = tables[j][indices[j][i]]``. The indices may be of any integer types."""
    cdef _Sources sources = _Sources(indices, out.shape[0], np.int64)
    cdef const int32_t[::1] entries = np.concatenate([*tables, [0]], dtype=np.int32)
    cdef const int64_t[::1] offsets = np.cumsum([0, *map(len, tables)], dtype=np.int64)
    cdef Py_ssize_t j, start = 0, stop, width = out.shape[1]
    cdef bint is_valid = True
    if not len(sources.arrays) == len(tables) == width:
        raise ValueError("There must be one array and one table for each column.")
    with nogil:
        while start < out.shape[0]:
            stop = min(start + TILE_ROWS, out.shape[0])
            for j in range(width):
                is_valid &= look_up(
                    sources.at(j), &entries[offsets[j]], offsets[j + 1] - offsets[j], &out[0, j], width, start, stop
                )
            start = stop
    if not is_valid:
        raise IndexError("An index is outside its table.")
