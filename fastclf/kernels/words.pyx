"""Split documents into words, and count them.

The pass over the text knows only ASCII. It finds *runs*: of letters, digits, and the bytes of all other
characters. Unicode's rules are then applied once to each distinct run, and not to each time that it occurs.
"""

from cpython.unicode cimport PyUnicode_AsEncodedString, PyUnicode_AsUTF8AndSize
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memcpy

from fastclf.kernels.interning cimport MAX_INLINE_LENGTH, Key, Table, long_hash, number_of

from unicodedata import category, normalize

import numpy as np

cdef extern from "Python.h":
    bint PyUnicode_IS_ASCII(object text)

cdef bytes _FOLDED = bytes(b if b > 127 else ord(chr(b).lower()) * chr(b).isalnum() for b in range(256))
cdef bytes _PREFIXES = b"\xff" * MAX_INLINE_LENGTH + b"\0" * MAX_INLINE_LENGTH
cdef const uint8_t* FOLDED = _FOLDED  # a byte of a run in lower case, and 0 for any other
cdef const uint8_t* PREFIXES = _PREFIXES  # from MAX_INLINE_LENGTH - n on, a mask for n bytes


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
    """MAX_INLINE_LENGTH bytes must be readable."""
    cdef Key key = Key(0, 0, NULL, 0)
    cdef uint32_t start, start_mask
    cdef uint64_t tail_mask
    memcpy(&start, text, 4)
    if length > MAX_INLINE_LENGTH:
        key.tail, key.text = long_hash(text, length), text
    else:
        memcpy(&start_mask, PREFIXES + MAX_INLINE_LENGTH - length, 4)
        memcpy(&tail_mask, PREFIXES + MAX_INLINE_LENGTH - length + 4, 8)
        memcpy(&key.tail, text + 4, 8)
        start, key.tail = start & start_mask, key.tail & tail_mask
    key.head = <uint64_t>start << 32 | length
    return key


def find_runs(list documents):
    """The distinct runs of some documents; each run's index among those; and each document's first run."""
    cdef Py_ssize_t i, document, size, n_runs = 0, end = 0, n_documents = len(documents)
    cdef str each
    cdef size_t[::1] texts = np.empty(n_documents + 1, np.uintp), sizes = np.zeros(n_documents + 1, np.uintp)
    cdef const char* text
    cdef list encoded = []
    for document in range(n_documents):
        each = <str?>documents[document]
        if PyUnicode_IS_ASCII(each):  # which is UTF-8 as it lies
            text = PyUnicode_AsUTF8AndSize(each, &size)
        else:
            encoded.append(own := PyUnicode_AsEncodedString(each, "utf-8", "replace"))
            text, size = own, len(own)
        texts[document], sizes[document] = <size_t>text, size + 1  # the NUL at its end closes its last run
    size = np.sum(sizes)

    cdef uint8_t[::1] folded = np.empty(size + MAX_INLINE_LENGTH, np.uint8)
    cdef uint32_t[::1] edges = np.empty(np.max(sizes) + 1, np.uint32), firsts = np.empty(size // 2 + 1, np.uint32)
    cdef int32_t[::1] indices = np.empty(size // 2, np.int32)
    cdef int64_t[::1] starts = np.zeros(n_documents + 1, np.int64)
    cdef Table table = Table(NULL, 0, 0)
    cdef uint32_t start, number
    cdef bint has_room = True
    with nogil:
        for document in range(n_documents):
            for i in range(0, find_edges(<uint8_t*>texts[document], sizes[document], &folded[end], &edges[0]), 2):
                start = end + edges[i]
                number = number_of(&table, key_of(&folded[start], edges[i + 1] - edges[i]), start, &firsts[0])
                indices[n_runs] = number - 1
                n_runs, has_room = n_runs + 1, has_room and number
            starts[document + 1], end = n_runs, end + sizes[document]
    free(table.slots)
    if not has_room:
        raise MemoryError
    runs = [(<char*>&folded[firsts[i]]).decode() for i in range(table.size)]
    return runs, np.asarray(indices)[:n_runs], np.asarray(starts)


def replace_terms(
    const int32_t[::1] indices, const int64_t[::1] starts, const int32_t[::1] parts, const int64_t[::1] part_starts
):
    """New `indices` and `starts`, with term t replaced by ``parts[part_starts[t] : part_starts[t + 1]]``."""
    cdef Py_ssize_t i, place, document, size = 0
    with nogil:
        for i in range(len(indices)):
            size += part_starts[indices[i] + 1] - part_starts[indices[i]]
    cdef int32_t[::1] replaced = np.empty(size, np.int32)
    cdef int64_t[::1] new_starts = np.zeros(len(starts), np.int64)
    with nogil:
        size = 0
        for document in range(len(starts) - 1):
            for i in range(starts[document], starts[document + 1]):
                for place in range(part_starts[indices[i]], part_starts[indices[i] + 1]):
                    replaced[size] = parts[place]
                    size += 1
            new_starts[document + 1] = size
    return np.asarray(replaced), np.asarray(new_starts)


def words_of_runs(list runs, stop_words):
    """The distinct words, and the `parts` and `part_starts` that replace the runs by them."""
    cdef dict known = {}
    cdef list parts = [], part_starts = [0]
    for run in runs:
        for word in (run,) if PyUnicode_IS_ASCII(run) else words_of(run):
            if word not in stop_words:
                parts.append(known.setdefault(word, len(known)))
        part_starts.append(len(parts))
    return list(known), np.array(parts, np.int32), np.array(part_starts, np.int64)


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
    """Runs of letters, digits and combining marks, normalised (NFKC) and case-folded.

    Splitting comes first, so that a sign such as ™ is not made into letters; and last, as ½ becomes 1⁄2.
    """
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
