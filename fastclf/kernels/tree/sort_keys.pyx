"""Make each column's sorted words, and partition them."""

from cython cimport floating
from libc.stdint cimport int64_t, uint32_t, uint64_t, UINT32_MAX, UINT64_MAX
from libc.string cimport memcpy, memset

cdef enum:
    TILE_ROWS = 64  # of a table, which stay in the cache while each of their columns is read
    DIGIT_BITS = 12
    FEW_WORDS = 96  # up to which insertion sorts them sooner than the digits are counted
    BATCH = 8  # words whose sides are all read before any is moved, so that the reads overlap


def transpose(const floating[:, ::1] numbers, const int64_t[::1] places, uint64_t[:, ::1] words, Py_ssize_t first):
    """Write each number as an integer of the same order, to ``words[places[column], first + row]``."""
    cdef Py_ssize_t i, j, tile, n = numbers.shape[0]
    with nogil:
        for tile in range((n + TILE_ROWS - 1) // TILE_ROWS):
            for j in range(numbers.shape[1]):
                for i in range(tile * TILE_ROWS, min(n, (tile + 1) * TILE_ROWS)):
                    words[places[j], first + i] = ordinal(numbers[i, j])


cdef inline uint64_t ordinal(double x) noexcept nogil:
    """Both zeros are one, NaN is the highest, and the zeros that end a short mantissa stay zeros."""
    cdef uint64_t bits, middle = <uint64_t>1 << 63
    memcpy(&bits, &x, 8)
    cdef uint64_t sign = -(bits >> 63)
    return UINT64_MAX if x != x else middle + (((bits & (middle - 1)) ^ sign) - sign)


def sort_numbers(uint64_t[::1] column, const uint32_t[::1] tags, int tag_bits, int label_bits, uint64_t[::1] spare):
    """From a column's ordinals to its sorted words. `spare` is twice as long."""
    cdef Py_ssize_t i, start = 0, stop, n = column.shape[0]
    cdef uint64_t* words = &column[0]
    cdef uint64_t* ordinals = &spare[n]
    cdef uint64_t x, head, previous, rank = 0, low = UINT64_MAX, high = 0, seen = 0
    cdef uint64_t tag = (<uint64_t>1 << tag_bits) - 1, gap = UINT64_MAX >> max(tag_bits, 64 - 3 * DIGIT_BITS)
    cdef int cut = 0
    with nogil:
        for i in range(n):
            x = ordinals[i] = words[i]
            low = min(low, x)
            x = 0 if x == UINT64_MAX else x
            high, seen = max(high, x), seen | x
        # Sort by the leading bits. They tell any two float32 apart, and nearly any two float64.
        while high > low and (high - low) >> cut >= gap:
            cut += 1
        for i in range(n):
            words[i] = (gap if ordinals[i] == UINT64_MAX else (ordinals[i] - low) >> cut) << tag_bits | tags[i]
        sort(words, n, tag_bits, &spare[0])

        while start < n:
            head, stop = words[start] >> tag_bits, start + 1
            while stop < n and words[stop] >> tag_bits == head:
                stop += 1
            if seen & ((<uint64_t>1 << cut) - 1) and head != gap and stop - start > 1:  # and then by the others
                for i in range(start, stop):
                    x = (ordinals[(words[i] & tag) >> label_bits] - low) & ((<uint64_t>1 << cut) - 1)
                    words[i] = x << tag_bits | words[i] & tag
                sort(words + start, stop - start, tag_bits, &spare[0])
            previous = words[start] >> tag_bits
            for i in range(start, stop):
                rank, previous = rank + (words[i] >> tag_bits != previous), words[i] >> tag_bits
                words[i] = (<uint64_t>UINT32_MAX if head == gap else rank) << 32 | words[i] & tag
            start, rank = stop, rank + 1


def sort_codes(uint64_t[::1] words, uint64_t[::1] spare):
    with nogil:
        sort(&words[0], words.shape[0], 32, &spare[0])


cdef void sort(uint64_t* words, Py_ssize_t n, int first_bit, uint64_t* spare) noexcept nogil:
    """By three digits from this bit up, the lowest first. NumPy's sort is as quick on some CPUs only."""
    cdef Py_ssize_t i, j, digit
    cdef uint64_t word
    if n <= FEW_WORDS:
        for i in range(1, n):
            word, j = words[i], i
            while j and words[j - 1] > word:
                words[j], j = words[j - 1], j - 1
            words[j] = word
        return
    cdef uint32_t[3][1 << DIGIT_BITS] places
    cdef uint32_t total
    cdef uint64_t mask = (1 << DIGIT_BITS) - 1
    cdef uint64_t* source = words
    cdef int shift
    memset(places, 0, sizeof(places))
    for i in range(n):
        for digit in range(3):
            places[digit][words[i] >> (first_bit + digit * DIGIT_BITS) & mask] += 1
    for digit in range(3):
        shift, total = first_bit + digit * DIGIT_BITS, 0
        if places[digit][source[0] >> shift & mask] == n:
            continue
        for j in range(1 << DIGIT_BITS):
            places[digit][j], total = total, total + places[digit][j]
        for i in range(n):
            word = source[i]
            j = places[digit][word >> shift & mask]
            places[digit][word >> shift & mask], spare[j] = j + 1, word
        source, spare = spare, source
    if source != words:
        memcpy(words, source, 8 * n)


cdef inline Py_ssize_t bit(const uint64_t* bits, uint64_t place) noexcept nogil:
    return bits[place >> 6] >> (place & 63) & 1


def partition(
    uint64_t[:, ::1] words,
    const int64_t[::1] starts,
    const int64_t[::1] stops,
    const uint64_t[::1] goes_right,
    int label_bits,
    uint64_t[::1] spare,
):
    """In each of these columns and ranges, put the rows that go left first, keeping the order on both sides."""
    cdef Py_ssize_t i, j, b, node, n, n_right
    cdef uint64_t[BATCH] batch
    cdef Py_ssize_t[BATCH] batch_sides
    cdef uint64_t* own
    cdef uint64_t* right = &spare[0]
    cdef const uint64_t* sides = &goes_right[0]
    with nogil:
        for j in range(words.shape[0]):
            for node in range(starts.shape[0]):
                own, n, n_right = &words[j, starts[node]], stops[node] - starts[node], 0
                if own[0] >> 32 == own[n - 1] >> 32:
                    continue  # constant here, and so in every descendant: its rows are never read again
                i = 0
                while i + BATCH <= n:
                    for b in range(BATCH):
                        batch[b] = own[i + b]
                        batch_sides[b] = bit(sides, <uint32_t>batch[b] >> label_bits)
                    for b in range(BATCH):  # writing to both sides spares a branch that nothing could predict
                        own[i + b - n_right] = right[n_right] = batch[b]
                        n_right += batch_sides[b]
                    i += BATCH
                for b in range(i, n):
                    own[b - n_right] = right[n_right] = own[b]
                    n_right += bit(sides, <uint32_t>right[n_right] >> label_bits)
                memcpy(own + n - n_right, right, 8 * n_right)
