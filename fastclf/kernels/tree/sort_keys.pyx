"""Sort each column of a single tree's table once, and keep it sorted through the splits.

A column is held as 64-bit *sort keys*, one for each row: ``key << 32 | row << label_bits | label``. A number's key is
its rank among the column's distinct values, or UINT32_MAX if it is missing, and a category's key is its code. The
lower half is called the row's *tag*. A node is the same range of positions in every column. Splitting it partitions
that range stably, so each child's columns are sorted too.
"""

from cython cimport floating
from libc.stdint cimport int64_t, uint32_t, uint64_t, UINT32_MAX, UINT64_MAX
from libc.string cimport memcpy, memset

cdef enum:
    TILE_ROWS = 64  # of a table, which stay in the cache while each of their columns is read
    DIGIT_BITS = 12  # of the radix sort
    MAX_INSERTION_SORT = 96  # items, up to which an insertion sort is faster than counting the digits
    BATCH = 8  # rows whose sides are all read before any is moved, so that the reads overlap


def transpose(
    const floating[:, ::1] numbers, const int64_t[::1] positions, uint64_t[:, ::1] columns, Py_ssize_t first_row
):
    """Write each number's `ordinal` to ``columns[positions[column], first_row + row]``."""
    cdef Py_ssize_t i, j, tile
    cdef Py_ssize_t n = numbers.shape[0]
    with nogil:
        for tile in range((n + TILE_ROWS - 1) // TILE_ROWS):
            for j in range(numbers.shape[1]):
                for i in range(tile * TILE_ROWS, min(n, (tile + 1) * TILE_ROWS)):
                    columns[positions[j], first_row + i] = ordinal(numbers[i, j])


cdef inline uint64_t ordinal(double x) noexcept nogil:
    """Return an integer that sorts as the number does.

    Zero and minus zero are equal, NaN is the highest, and the trailing zero bits of a short mantissa stay zero.
    """
    cdef uint64_t bits
    cdef uint64_t middle = <uint64_t>1 << 63
    memcpy(&bits, &x, 8)
    cdef uint64_t sign = -(bits >> 63)
    return UINT64_MAX if x != x else middle + (((bits & (middle - 1)) ^ sign) - sign)


def sort_numbers(uint64_t[::1] column, const uint32_t[::1] tags, int tag_bits, int label_bits, uint64_t[::1] scratch):
    """Replace a column's ordinals with its sort keys, in order. `scratch` is twice as long as the column."""
    cdef Py_ssize_t i, stop
    cdef Py_ssize_t start = 0
    cdef Py_ssize_t n = column.shape[0]
    cdef uint64_t* items = &column[0]
    cdef uint64_t* ordinals = &scratch[n]
    cdef uint64_t x, prefix, previous, trailing_mask
    cdef uint64_t rank = 0
    cdef uint64_t low = UINT64_MAX
    cdef uint64_t high = 0
    cdef uint64_t used_bits = 0
    cdef uint64_t tag_mask = (<uint64_t>1 << tag_bits) - 1
    cdef uint64_t missing_prefix = UINT64_MAX >> max(tag_bits, 64 - 3 * DIGIT_BITS)
    cdef int n_trailing_bits = 0
    with nogil:
        for i in range(n):
            x = ordinals[i] = items[i]
            low = min(low, x)
            x = 0 if x == UINT64_MAX else x
            high = max(high, x)
            used_bits |= x
        # First sort by a prefix of leading bits. It tells any two float32 apart, and nearly any two float64.
        while high > low and (high - low) >> n_trailing_bits >= missing_prefix:
            n_trailing_bits += 1
        trailing_mask = (<uint64_t>1 << n_trailing_bits) - 1
        for i in range(n):
            prefix = missing_prefix if ordinals[i] == UINT64_MAX else (ordinals[i] - low) >> n_trailing_bits
            items[i] = prefix << tag_bits | tags[i]
        sort(items, n, tag_bits, &scratch[0])

        # Then sort each run of equal prefixes by the trailing bits, and number the distinct values.
        while start < n:
            prefix = items[start] >> tag_bits
            stop = start + 1
            while stop < n and items[stop] >> tag_bits == prefix:
                stop += 1
            if used_bits & trailing_mask and prefix != missing_prefix and stop - start > 1:
                for i in range(start, stop):
                    x = (ordinals[(items[i] & tag_mask) >> label_bits] - low) & trailing_mask
                    items[i] = x << tag_bits | items[i] & tag_mask
                sort(items + start, stop - start, tag_bits, &scratch[0])
            previous = items[start] >> tag_bits
            for i in range(start, stop):
                rank += items[i] >> tag_bits != previous
                previous = items[i] >> tag_bits
                items[i] = (<uint64_t>UINT32_MAX if prefix == missing_prefix else rank) << 32 | items[i] & tag_mask
            start = stop
            rank += 1


def sort_codes(uint64_t[::1] sort_keys, uint64_t[::1] scratch):
    """Put a category's sort keys in order."""
    with nogil:
        sort(&sort_keys[0], sort_keys.shape[0], 32, &scratch[0])


cdef void sort(uint64_t* items, Py_ssize_t n, int first_bit, uint64_t* scratch) noexcept nogil:
    """Radix-sort by three digits from this bit up, the lowest first. NumPy's sort is as fast on some CPUs only."""
    cdef Py_ssize_t i, j, digit
    cdef uint64_t item
    if n <= MAX_INSERTION_SORT:
        for i in range(1, n):
            item = items[i]
            j = i
            while j and items[j - 1] > item:
                items[j] = items[j - 1]
                j -= 1
            items[j] = item
        return
    cdef uint32_t[3][1 << DIGIT_BITS] offsets
    cdef uint32_t total, count
    cdef uint64_t mask = (1 << DIGIT_BITS) - 1
    cdef uint64_t* source = items
    cdef int shift
    memset(offsets, 0, sizeof(offsets))
    for i in range(n):
        for digit in range(3):
            offsets[digit][items[i] >> (first_bit + digit * DIGIT_BITS) & mask] += 1
    for digit in range(3):
        shift = first_bit + digit * DIGIT_BITS
        if offsets[digit][source[0] >> shift & mask] == n:  # every item has the same digit
            continue
        total = 0
        for j in range(1 << DIGIT_BITS):
            count = offsets[digit][j]
            offsets[digit][j] = total
            total += count
        for i in range(n):
            item = source[i]
            j = offsets[digit][item >> shift & mask]
            offsets[digit][item >> shift & mask] = j + 1
            scratch[j] = item
        source, scratch = scratch, source
    if source != items:
        memcpy(items, source, 8 * n)


cdef inline Py_ssize_t bit(const uint64_t* bits, uint64_t index) noexcept nogil:
    return bits[index >> 6] >> (index & 63) & 1


def partition(
    uint64_t[:, ::1] sort_keys,
    const int64_t[::1] starts,
    const int64_t[::1] stops,
    const uint64_t[::1] goes_right,
    int label_bits,
    uint64_t[::1] scratch,
):
    """In each of these columns and ranges, put the rows that go left first, keeping the order on both sides."""
    cdef Py_ssize_t i, j, b, node, n, n_right
    cdef uint64_t[BATCH] batch
    cdef Py_ssize_t[BATCH] batch_sides
    cdef uint64_t* keys
    cdef uint64_t* right = &scratch[0]
    cdef const uint64_t* sides = &goes_right[0]
    with nogil:
        for j in range(sort_keys.shape[0]):
            for node in range(starts.shape[0]):
                keys = &sort_keys[j, starts[node]]
                n = stops[node] - starts[node]
                if keys[0] >> 32 == keys[n - 1] >> 32:
                    continue  # the column is constant here, and so in every descendant: its rows are never read again
                n_right = 0
                i = 0
                while i + BATCH <= n:
                    for b in range(BATCH):
                        batch[b] = keys[i + b]
                        batch_sides[b] = bit(sides, <uint32_t>batch[b] >> label_bits)
                    for b in range(BATCH):  # writing to both sides avoids a branch that nothing could predict
                        keys[i + b - n_right] = right[n_right] = batch[b]
                        n_right += batch_sides[b]
                    i += BATCH
                for b in range(i, n):
                    keys[b - n_right] = right[n_right] = keys[b]
                    n_right += bit(sides, <uint32_t>right[n_right] >> label_bits)
                memcpy(keys + n - n_right, right, 8 * n_right)
