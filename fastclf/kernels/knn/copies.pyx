"""Find the rows that repeat an earlier row, bit for bit."""

from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcmp

import numpy as np

from fastclf.core.arrays import scratch
from fastclf.kernels.threads import map_blocks

cdef extern from *:
    """
    #if defined(__GNUC__)
    #define prefetch(address) __builtin_prefetch(address)
    #else
    #define prefetch(address)
    #endif
    """
    void prefetch(const void*) noexcept nogil

cdef enum:
    LOOK_AHEAD = 16  # how many rows ahead a slot of the hash table is prefetched

cdef uint64_t GOLDEN = 0x9E3779B97F4A7C15ULL  # 2^64 / the golden ratio, the multiplier of Fibonacci hashing


def find_copies(numbers, codes):
    """Return the first occurrence of each distinct row, in order, and for every row its next duplicate or -1.

    The second array is empty if no row repeats.
    """
    if numbers.shape[1] * numbers.itemsize % 4:  # narrow numbers are padded to whole words
        numbers = np.pad(numbers, [(0, 0), (0, -numbers.shape[1] % 4)])
    left, right = numbers.view(np.uint32), codes.view(np.uint32)  # the two parts of each row, as raw bits
    hashes = scratch((len(left),), np.uint32)
    map_blocks(lambda rows: _hash(left[rows], right[rows], hashes[rows]), len(left), left.shape[1] + right.shape[1])
    slots = scratch((len(left) * 3 // 2 + 1,), np.uint64)
    is_first = np.ones(len(left), np.uint8)
    next_copy = scratch((len(left),), np.int32)
    next_copy.fill(-1)
    _link(left, right, hashes, slots, is_first, next_copy)
    slots = hashes = None  # free the hash table before the result is allocated
    if is_first.all():
        next_copy = next_copy[:0].copy()
        return np.arange(len(left), dtype=np.int32), next_copy
    return np.flatnonzero(is_first.view(bool)).astype(np.int32), next_copy


cdef inline uint64_t mix(uint64_t state, const uint32_t* words, Py_ssize_t n) noexcept nogil:
    """Mix n 32-bit words into a hash state, two at a time."""
    cdef Py_ssize_t j
    for j in range(0, n, 2):
        state = (state ^ words[j] ^ (<uint64_t>words[min(j + 1, n - 1)] << 32)) * GOLDEN
        state ^= state >> 32
    return state


def _hash(const uint32_t[:, ::1] left, const uint32_t[:, ::1] right, uint32_t[::1] hashes):
    cdef Py_ssize_t i
    cdef uint64_t state
    with nogil:
        for i in range(hashes.shape[0]):
            state = 1
            if left.shape[1]:
                state = mix(state, &left[i, 0], left.shape[1])
            if right.shape[1]:
                state = mix(state, &right[i, 0], right.shape[1])
            hashes[i] = (state * GOLDEN) >> 32


def _link(
    const uint32_t[:, ::1] left,
    const uint32_t[:, ::1] right,
    const uint32_t[::1] hashes,
    uint64_t[::1] slots,
    uint8_t[::1] is_first,
    int32_t[::1] next_copy,
):
    """Link each row to its next duplicate, through a hash table with open addressing.

    A slot holds a hash in its high half, and 1 + the index of the latest row with those values in its low half.
    """
    cdef Py_ssize_t i, latest, n = hashes.shape[0]
    cdef uint64_t slot, n_slots = slots.shape[0]
    with nogil:
        for i in range(n):
            prefetch(&slots[hashes[min(i + LOOK_AHEAD, n - 1)] * n_slots >> 32])
            slot = hashes[i] * n_slots >> 32
            while slots[slot]:
                latest = <uint32_t>slots[slot] - 1
                if (
                    slots[slot] >> 32 == hashes[i]
                    and (left.shape[1] == 0 or memcmp(&left[i, 0], &left[latest, 0], 4 * left.shape[1]) == 0)
                    and (right.shape[1] == 0 or memcmp(&right[i, 0], &right[latest, 0], 4 * right.shape[1]) == 0)
                ):
                    next_copy[latest] = i
                    is_first[i] = False
                    break
                slot = slot + 1 if slot + 1 < n_slots else 0
            slots[slot] = <uint64_t>hashes[i] << 32 | (i + 1)
