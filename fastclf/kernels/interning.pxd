"""A hash table that numbers distinct strings in the order in which they come.

A key is laid out as Arrow's string view is, so a string of up to twelve bytes is hashed and compared as two words.
"""

from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcmp, memcpy


cdef struct Key:
    uint64_t head  # the length and the first four bytes
    uint64_t tail  # the next eight bytes, or else a hash of all
    const uint8_t* text  # of a long string
    uint32_t number  # from 1; 0 in an empty slot

cdef struct Table:
    Key* slots
    uint64_t mask
    uint32_t size

cdef enum:
    MAX_INLINE_LENGTH = 12


cdef inline uint64_t mixed(uint64_t state, uint64_t word) noexcept nogil:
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
        state, start = mixed(state, word), start + 8
    memcpy(&word, text + length - 8, 8)
    return mixed(state, word)


cdef inline Key* slot_of(const Table* table, Key key) noexcept nogil:
    """The one that holds the key, or the empty one where it belongs."""
    cdef uint64_t i = mixed(mixed(0, key.head), key.tail)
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
    cdef Table old = table[0]
    cdef uint64_t i, n_slots = 4 * (old.mask + 1) if old.slots else 256
    cdef Key* slots = <Key*>calloc(n_slots, sizeof(Key))
    if not slots:
        return False
    table.slots, table.mask = slots, n_slots - 1
    for i in range(old.mask + 1 if old.slots else 0):
        if old.slots[i].number:
            slot_of(table, old.slots[i])[0] = old.slots[i]
    free(old.slots)
    return True


cdef inline uint32_t number_of(Table* table, Key key, uint32_t place, uint32_t* firsts) noexcept nogil:
    """From 1, or 0 if memory ran out. The `place` of a new key is added to `firsts`."""
    if 2 * <uint64_t>table.size >= table.mask and not grow(table):
        return 0
    cdef Key* slot = slot_of(table, key)
    if not slot.number:
        firsts[table.size] = place
        table.size += 1
        key.number = table.size
        slot[0] = key
    return slot.number
