"""A hash table that numbers distinct strings in order of first appearance.

A key is laid out like Arrow's string view, so a string of up to twelve bytes is hashed and compared as two uint64.
"""

from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcmp, memcpy


cdef struct Key:
    uint64_t head  # the length and the first four bytes
    uint64_t tail  # the next eight bytes, or the hash of a string longer than MAX_INLINE_LENGTH
    const uint8_t* text  # the bytes of such a long string, and otherwise NULL
    uint32_t number  # counted from 1; 0 marks an empty slot

cdef struct Table:
    Key* slots
    uint64_t mask  # the number of slots, a power of two, minus 1
    uint32_t size

cdef enum:
    MAX_INLINE_LENGTH = 12


cdef inline uint64_t mix_hash(uint64_t state, uint64_t word) noexcept nogil:
    state = (state ^ word) * 0x9E3779B97F4A7C15ULL
    return state ^ (state >> 32)


cdef inline uint32_t length_of(const void* view) noexcept nogil:
    cdef uint32_t length
    memcpy(&length, view, 4)
    return length


cdef inline uint64_t long_hash(const uint8_t* text, uint32_t length) noexcept nogil:
    cdef uint64_t word, state = 0
    cdef uint32_t start = 0
    while start + 8 < length:
        memcpy(&word, text + start, 8)
        state = mix_hash(state, word)
        start += 8
    memcpy(&word, text + length - 8, 8)
    return mix_hash(state, word)


cdef inline Key* find_slot(const Table* table, Key key) noexcept nogil:
    """Return the slot that holds the key, or the empty slot where it belongs, by linear probing."""
    cdef uint64_t i = mix_hash(mix_hash(0, key.head), key.tail)
    cdef Key* slot
    while True:
        slot = &table.slots[i & table.mask]
        if not slot.number:
            return slot
        if slot.head == key.head and slot.tail == key.tail:
            if not key.text or not memcmp(slot.text, key.text, length_of(&key.head)):
                return slot
        i += 1


cdef inline bint grow(Table* table) noexcept nogil:
    """Allocate the first slots, or move the keys to four times as many. Return False if memory ran out."""
    cdef Table old = table[0]
    cdef uint64_t i, n_slots = 4 * (old.mask + 1) if old.slots else 256
    cdef Key* slots = <Key*>calloc(n_slots, sizeof(Key))
    if not slots:
        return False
    table.slots, table.mask = slots, n_slots - 1
    for i in range(old.mask + 1 if old.slots else 0):
        if old.slots[i].number:
            find_slot(table, old.slots[i])[0] = old.slots[i]
    free(old.slots)
    return True


cdef inline uint32_t number_of(Table* table, Key key, uint32_t location, uint32_t* first_locations) noexcept nogil:
    """Return the key's number, counted from 1, or 0 if memory ran out.

    A new key gets the next number, and its `location` is appended to `first_locations`.
    """
    if 2 * <uint64_t>table.size >= table.mask and not grow(table):
        return 0
    cdef Key* slot = find_slot(table, key)
    if not slot.number:
        first_locations[table.size] = location
        table.size += 1
        key.number = table.size
        slot[0] = key
    return slot.number
