"""Split documents into words or character n-grams, and count them.

The pass over the text knows only ASCII. It finds *runs*: unbroken sequences of ASCII letters, ASCII digits and
non-ASCII bytes. Unicode's rules then split each distinct run into words once, however often the run occurs.

Documents are passed on as two arrays. `indices` holds the term index of every token, and document d has the tokens
``indices[starts[d] : starts[d + 1]]``.
"""

from cpython.unicode cimport PyUnicode_AsEncodedString, PyUnicode_AsUTF8AndSize
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memcpy

from fastclf.kernels.interning cimport MAX_INLINE_LENGTH, Key, Table, long_hash, number_of

import re
from unicodedata import category, normalize

import numpy as np

cdef extern from "Python.h":
    bint PyUnicode_IS_ASCII(object text)

cdef bytes _FOLDED = bytes(b if b > 127 else ord(chr(b).lower()) if chr(b).isalnum() else 0 for b in range(256))
cdef bytes _PREFIXES = b"\xff" * MAX_INLINE_LENGTH + b"\0" * MAX_INLINE_LENGTH
cdef const uint8_t* FOLDED = _FOLDED  # maps a byte of a run to its lower case, and any other byte to 0
cdef const uint8_t* PREFIXES = _PREFIXES  # the bytes from MAX_INLINE_LENGTH - n on are a mask that keeps n bytes

# The soft hyphen, joiners, direction marks and variation selectors. The zero-width space is not here, as it ends a word.
_INVISIBLE = re.compile(
    "[\u00ad\u034f\u061c\u180b-\u180f\u200c-\u200f\u202a-\u202e\u2060-\u206f\ufe00-\ufe0f\ufeff\U000e0100-\U000e01ef]"
)


cdef Py_ssize_t find_edges(const uint8_t* text, uint32_t size, uint8_t* folded, uint32_t* edges) noexcept nogil:
    """Write the folded text to `folded` and each run's start and end to `edges`, and return the number of edges.

    The loop has no branch, as the CPU cannot predict the length of a word.
    """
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
    """Return the hash table's key for a run. However short it is, MAX_INLINE_LENGTH bytes must be readable."""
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
        start &= start_mask
        key.tail &= tail_mask
    key.head = <uint64_t>start << 32 | length
    return key


def find_runs(list documents):
    """Return the distinct runs of the documents, and the `indices` and `starts` that list each document's runs."""
    cdef Py_ssize_t i, document, size, n_runs = 0, end = 0, n_documents = len(documents)
    cdef str string
    cdef size_t[::1] texts = np.empty(n_documents + 1, np.uintp), sizes = np.zeros(n_documents + 1, np.uintp)
    cdef const char* text
    cdef list encoded = []
    for document in range(n_documents):
        string = <str?>documents[document]
        if PyUnicode_IS_ASCII(string):  # its memory is valid UTF-8 already, so nothing is copied
            text = PyUnicode_AsUTF8AndSize(string, &size)
        else:
            encoded.append(utf8 := PyUnicode_AsEncodedString(string, "utf-8", "replace"))
            text, size = utf8, len(utf8)
        texts[document], sizes[document] = <size_t>text, size + 1  # the NUL at its end closes its last run
    size = np.sum(sizes)

    cdef uint8_t[::1] folded = np.empty(size + MAX_INLINE_LENGTH, np.uint8)
    cdef uint32_t[::1] edges = np.empty(np.max(sizes) + 1, np.uint32)
    cdef uint32_t[::1] first_offsets = np.empty(size // 2 + 1, np.uint32)
    cdef int32_t[::1] indices = np.empty(size // 2, np.int32)
    cdef int64_t[::1] starts = np.zeros(n_documents + 1, np.int64)
    cdef Table table = Table(NULL, 0, 0)
    cdef uint32_t start, number
    cdef bint has_memory = True
    with nogil:
        for document in range(n_documents):
            for i in range(0, find_edges(<uint8_t*>texts[document], sizes[document], &folded[end], &edges[0]), 2):
                start = end + edges[i]
                number = number_of(&table, key_of(&folded[start], edges[i + 1] - edges[i]), start, &first_offsets[0])
                indices[n_runs] = number - 1
                n_runs += 1
                has_memory = has_memory and number
            starts[document + 1] = n_runs
            end = end + sizes[document]
    free(table.slots)
    if not has_memory:
        raise MemoryError
    runs = [(<char*>&folded[first_offsets[i]]).decode() for i in range(table.size)]
    return runs, np.asarray(indices)[:n_runs], np.asarray(starts)


def replace_terms(
    const int32_t[::1] indices, const int64_t[::1] starts, const int32_t[::1] parts, const int64_t[::1] part_starts
):
    """Return new `indices` and `starts`, with term t replaced by ``parts[part_starts[t] : part_starts[t + 1]]``."""
    cdef Py_ssize_t i, part, document, size = 0
    with nogil:
        for i in range(len(indices)):
            size += part_starts[indices[i] + 1] - part_starts[indices[i]]
    cdef int32_t[::1] replaced = np.empty(size, np.int32)
    cdef int64_t[::1] new_starts = np.zeros(len(starts), np.int64)
    with nogil:
        size = 0
        for document in range(len(starts) - 1):
            for i in range(starts[document], starts[document + 1]):
                for part in range(part_starts[indices[i]], part_starts[indices[i] + 1]):
                    replaced[size] = parts[part]
                    size += 1
            new_starts[document + 1] = size
    return np.asarray(replaced), np.asarray(new_starts)


def words_of_runs(list runs, stop_words, bint cleans):
    """Return the distinct words, and the `parts` and `part_starts` with which `replace_terms` maps runs to them."""
    cdef dict known = {}
    cdef list parts = [], part_starts = [0]
    for run in runs:
        for word in (run,) if PyUnicode_IS_ASCII(run) else words_of(cleaned(run) if cleans else run):
            if word not in stop_words:
                parts.append(known.setdefault(word, len(known)))
        part_starts.append(len(parts))
    return list(known), np.array(parts, np.int32), np.array(part_starts, np.int64)


cdef list _split(str text):
    """Return the unbroken sequences of letters, digits, and the combining marks that follow those."""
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
    """Return the words of a string: sequences of letters, digits and combining marks, NFKC-normalised and case-folded.

    The string is split before it is normalised, so that a sign such as ™ does not become letters. It is split again
    afterwards, because ½ becomes 1⁄2.
    """
    return [word for raw in _split(run) for word in _split(normalize("NFKC", normalize("NFKC", raw).casefold()))]


def cleaned(str text):
    """Remove the invisible characters that do not end a word, and the dot that case folding would leave on İ."""
    return _INVISIBLE.sub("", text).replace("\u0130", "i").replace("i\u0307", "i").replace("I\u0307", "i")


def character_ngrams(list words, Py_ssize_t shortest, Py_ssize_t longest):
    """Return the distinct n-grams of words, and the `parts` and `part_starts` that map each word to its n-grams.

    A word is padded with a space at each end. If that is too short for some length, it counts once as a whole.
    """
    cdef bytes joined = PyUnicode_AsEncodedString(f" {'  '.join(words)} ", "utf-8", "replace") + bytes(MAX_INLINE_LENGTH)
    cdef const uint8_t* text = joined
    cdef Py_ssize_t word, n, i, first = 0, n_parts = 0, n_words = len(words)
    # The offset of each character's first byte. The NUL after the last one gives its end.
    cdef uint32_t[::1] offsets = np.flatnonzero(np.frombuffer(joined, np.uint8) >> 6 != 2).astype(np.uint32)
    cdef int64_t[::1] lengths = np.fromiter(map(len, words), np.int64, n_words) + 2
    cdef int32_t[::1] parts = np.empty(len(offsets) * (longest - shortest + 1), np.int32)
    cdef uint32_t[::1] first_offsets = np.empty(len(parts), np.uint32), sizes = np.empty(len(parts), np.uint32)
    cdef int64_t[::1] part_starts = np.zeros(n_words + 1, np.int64)
    cdef Table table = Table(NULL, 0, 0)
    cdef uint32_t start, size, number
    cdef bint has_memory = True
    with nogil:
        for word in range(n_words):
            for n in range(min(shortest, lengths[word]), min(longest, lengths[word]) + 1):
                for i in range(first, first + lengths[word] - n + 1):
                    start = offsets[i]
                    size = offsets[i + n] - start
                    number = number_of(&table, key_of(text + start, size), start, &first_offsets[0])
                    has_memory = has_memory and number
                    if number and number == table.size:
                        sizes[number - 1] = size
                    parts[n_parts] = number - 1
                    n_parts += 1
            first = first + lengths[word]
            part_starts[word + 1] = n_parts
    free(table.slots)
    if not has_memory:
        raise MemoryError
    terms = [(<char*>text + first_offsets[i])[: sizes[i]].decode() for i in range(table.size)]
    return terms, np.asarray(parts)[:n_parts], np.asarray(part_starts)


def count_terms(const int32_t[::1] indices, const int64_t[::1] starts, Py_ssize_t n_terms):
    """Return the matrix of counts, documents by terms, as the ``data``, ``indices`` and ``indptr`` of a CSC matrix."""
    cdef Py_ssize_t i, term
    cdef int32_t document
    cdef int32_t[::1] last_document = np.full(n_terms, -1, np.int32)
    cdef int32_t[::1] sizes = np.zeros(n_terms + 1, np.int32)
    with nogil:
        for document in range(len(starts) - 1):
            for i in range(starts[document], starts[document + 1]):
                term = indices[i]
                sizes[term + 1] += last_document[term] != document
                last_document[term] = document
        last_document[:] = -1
    term_starts = np.cumsum(sizes, dtype=np.int32)
    cdef int32_t[::1] positions = term_starts - np.int32(1)
    cdef int32_t[::1] counts = np.zeros(term_starts[n_terms], np.int32), documents = np.empty(len(counts), np.int32)
    with nogil:
        for document in range(len(starts) - 1):
            for i in range(starts[document], starts[document + 1]):
                term = indices[i]
                positions[term] += last_document[term] != document
                last_document[term] = documents[positions[term]] = document
                counts[positions[term]] += 1
    return np.asarray(counts), np.asarray(documents), term_starts
