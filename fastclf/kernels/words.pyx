"""Split documents into words, and count them.

The pass over the text knows only ASCII. It finds *runs*: of letters, digits, and the bytes of all other
characters. Unicode's rules are then applied once to each distinct run, and not to each time that it occurs.
"""

from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memcpy

from fastclf.kernels.interning cimport LONGEST_INLINE, Key, Table, long_hash, number_of

from unicodedata import category, normalize

import numpy as np

cdef bytes _FOLDED = bytes(b if b > 127 else ord(chr(b).lower()) * chr(b).isalnum() for b in range(256))
cdef bytes _PREFIXES = b"\xff" * LONGEST_INLINE + b"\0" * LONGEST_INLINE
cdef const uint8_t* FOLDED = _FOLDED  # a byte of a run in lower case, and 0 for any other
cdef const uint8_t* PREFIXES = _PREFIXES  # from LONGEST_INLINE - n on, a mask for n bytes


cdef Py_ssize_t find_edges(const uint8_t* text, uint32_t size, uint8_t* folded, uint32_t* edges) noexcept nogil:
    """Note where each run starts and ends, without a branch: the length of a word cannot be predicted."""
    cdef Py_ssize_t n_edges = 0
    cdef uint32_t i
    cdef bint inside, was_inside = False
    cdef const uint8_t* table = FOLDED
    cdef uint8_t byte
    for i in range(size):
        folded[i] = byte = table[text[i]]
        inside = byte != 0
        edges[n_edges] = i
        n_edges += inside ^ was_inside
        was_inside = inside
    return n_edges


cdef inline Key key_of(const uint8_t* text, uint32_t length) noexcept nogil:
    """LONGEST_INLINE bytes must be readable."""
    cdef Key key = Key(0, 0, NULL, 0)
    cdef uint32_t start, start_mask
    cdef uint64_t tail_mask
    memcpy(&start, text, 4)
    if length > LONGEST_INLINE:
        key.tail, key.text = long_hash(text, length), text
    else:
        memcpy(&start_mask, PREFIXES + LONGEST_INLINE - length, 4)
        memcpy(&tail_mask, PREFIXES + LONGEST_INLINE - length + 4, 8)
        memcpy(&key.tail, text + 4, 8)
        start, key.tail = start & start_mask, key.tail & tail_mask
    key.head = <uint64_t>start << 32 | length
    return key


def find_runs(const uint8_t[::1] text, const int64_t[::1] starts):
    """The distinct runs of some UTF-8 documents; each run's index among those; and each document's first run.

    Every document ends in a space, and `starts` ends with the end of the last, which is below 2**31.
    """
    cdef Py_ssize_t i, n_runs, document = 0
    cdef uint8_t[::1] folded = np.empty(len(text) + LONGEST_INLINE, np.uint8)
    cdef uint32_t[::1] edges = np.empty(len(text) + 1, np.uint32)
    with nogil:
        n_runs = find_edges(&text[0], len(text), &folded[0], &edges[0]) // 2
    cdef int32_t[::1] indices = np.empty(n_runs, np.int32)
    cdef uint32_t[::1] firsts = np.empty(n_runs + 1, np.uint32)
    cdef Table table = Table(NULL, 0, 0)
    cdef int64_t[::1] first_runs = np.empty(len(starts), np.int64)
    cdef uint32_t number = 1
    with nogil:
        i = 0
        for document in range(len(starts)):
            while number and i < n_runs and edges[2 * i] < starts[document]:
                number = number_of(&table, key_of(&folded[edges[2 * i]], edges[2 * i + 1] - edges[2 * i]), i, &firsts[0])
                indices[i] = number - 1
                i += 1
            first_runs[document] = i
    free(table.slots)
    if not number:
        raise MemoryError
    runs = []
    for i in range(table.size):
        number = 2 * firsts[i]
        runs.append(PyUnicode_DecodeUTF8(<char*>&folded[edges[number]], edges[number + 1] - edges[number], NULL))
    return runs, np.asarray(indices), np.asarray(first_runs)


cdef list _split(str text):
    cdef Py_UCS4 character
    cdef Py_ssize_t i, start = 0
    cdef list words = []
    for i, character in enumerate(text):
        if not (character.isalnum() or (i > start and character >= 0x300 and category(character)[0] == "M")):
            if i > start:
                words.append(text[start:i])
            start = i + 1
    return [*words, text[start:]] if start < len(text) else words


def words_of(str run):
    """Splitting comes first, so that a sign such as ™ is not made into letters; and last, as ½ becomes 1⁄2."""
    return [word for raw in _split(run) for word in _split(normalize("NFKC", normalize("NFKC", raw).casefold()))]


def count_terms(const int32_t[::1] indices, const int64_t[::1] starts, Py_ssize_t n_terms):
    """How often each document has each term: the counts, documents and starts of a CSC matrix."""
    cdef Py_ssize_t i, term
    cdef int32_t document
    cdef int32_t[::1] latest = np.full(n_terms, -1, np.int32), sizes = np.zeros(n_terms + 1, np.int32)
    with nogil:
        for document in range(len(starts) - 1):
            for i in range(starts[document], starts[document + 1]):
                term = indices[i]
                sizes[term + 1] += latest[term] != document
                latest[term] = document
        latest[:] = -1
    term_starts = np.cumsum(sizes, dtype=np.int32)
    cdef int32_t[::1] places = term_starts - np.int32(1)
    cdef int32_t[::1] counts = np.zeros(term_starts[n_terms], np.int32), documents = np.empty(len(counts), np.int32)
    with nogil:
        for document in range(len(starts) - 1):
            for i in range(starts[document], starts[document + 1]):
                term = indices[i]
                places[term] += latest[term] != document
                latest[term] = documents[places[term]] = document
                counts[places[term]] += 1
    return np.asarray(counts), np.asarray(documents), term_starts
