"""Number the distinct strings of a Polars column, reading its memory through Arrow's C stream interface.

Arrow holds each string as a view of 16 bytes: its length, and then the string itself if that fits, or else
its first four bytes and where the rest is.
"""

from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memcpy, strcmp

from fastclf.kernels.interning cimport MAX_INLINE_LENGTH, Key, Table, length_of, long_hash, number_of

import numpy as np


cdef struct ArrowSchema:
    const char* format
    const char* name
    const char* metadata
    int64_t flags, n_children
    void* children
    void* dictionary
    void (*release)(ArrowSchema*) noexcept nogil
    void* private_data

cdef struct ArrowArray:
    int64_t length, null_count, offset, n_buffers, n_children
    const uint8_t** buffers
    void* children
    void* dictionary
    void (*release)(ArrowArray*) noexcept nogil
    void* private_data

cdef struct ArrowArrayStream:
    int (*get_schema)(ArrowArrayStream*, ArrowSchema*) noexcept nogil
    int (*get_next)(ArrowArrayStream*, ArrowArray*) noexcept nogil
    void* get_last_error
    void* release
    void* private_data


cdef inline Key key_at(const ArrowArray* array, int64_t i) noexcept nogil:
    """Return the hash table's key for string i of the array. All nulls have the same key."""
    cdef const uint8_t* view = array.buffers[1] + 16 * i
    cdef uint32_t length = length_of(view)
    cdef uint32_t[2] location  # of a long string: the index of its buffer, and its offset there
    cdef Key key = Key(~(<uint64_t>0), 0, NULL, 0)  # a null; no string is that long
    if array.null_count and array.buffers[0] and not array.buffers[0][i >> 3] >> (i & 7) & 1:
        return key
    memcpy(&key.head, view, 8)
    if length <= MAX_INLINE_LENGTH:
        memcpy(&key.tail, view + 8, 8)  # Arrow pads it with zeros
        return key
    memcpy(location, view + 8, 8)
    key.text = array.buffers[2 + location[0]] + location[1]
    key.tail = long_hash(key.text, length)
    return key


cdef bint number_rows(
    Table* table, const ArrowArray* array, int64_t start, uint32_t* indices, uint32_t* first_rows
) noexcept nogil:
    """Number the strings of one chunk, whose first row is `start`. Return False if memory ran out."""
    cdef int64_t i
    cdef uint32_t number
    for i in range(array.length):
        number = number_of(table, key_at(array, array.offset + i), start + i, first_rows)
        if not number:
            return False
        indices[start + i] = number - 1
    return True


cdef class _Chunk:
    """The owner of an Arrow array. It keeps alive the memory into which the hash table's keys point."""

    cdef ArrowArray array

    def __dealloc__(self):
        if self.array.release:
            self.array.release(&self.array)


def distinct_strings(column):
    """Return the first row of each distinct value in ascending order, and each row's index among those values.

    A null counts as a value.
    """
    capsule = column.__arrow_c_stream__()
    cdef ArrowArrayStream* stream = <ArrowArrayStream*>PyCapsule_GetPointer(capsule, "arrow_array_stream")
    cdef ArrowSchema schema
    cdef Table table = Table(NULL, 0, 0)
    cdef int64_t start = 0, n_rows = len(column)
    cdef bint has_memory = True
    cdef _Chunk chunk
    if stream.get_schema(stream, &schema):
        raise TypeError("The column cannot be read as Arrow.")
    is_string_view = not strcmp(schema.format, b"vu")
    schema.release(&schema)
    if not is_string_view or n_rows >= 2**32:
        raise TypeError("The column must hold fewer than 2**32 string views.")
    cdef uint32_t[::1] indices = np.empty(n_rows + 1, np.uint32)
    cdef uint32_t[::1] first_rows = np.empty(n_rows + 1, np.uint32)
    chunks = []
    try:
        while has_memory and start < n_rows:
            chunks.append(chunk := _Chunk())
            if stream.get_next(stream, &chunk.array) or not chunk.array.release or chunk.array.length > n_rows - start:
                raise TypeError("The column's chunks do not add up to its length.")
            with nogil:
                has_memory = number_rows(&table, &chunk.array, start, &indices[0], &first_rows[0])
            start += chunk.array.length
    finally:
        free(table.slots)
    if not has_memory:
        raise MemoryError
    return np.array(first_rows[: table.size]), np.asarray(indices)[:n_rows]
