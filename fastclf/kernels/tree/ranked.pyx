"""List a node's rows in one column's order, from their ranks. A forest's rows are not kept sorted."""

from libc.stdint cimport uint8_t, uint16_t, UINT32_MAX
from libc.string cimport memcpy, memset

from fastclf.kernels.tree.costs cimport Entry
from fastclf.kernels.tree.histograms cimport append_bin
from fastclf.kernels.tree.workspace cimport MAX_BINS

cdef enum:
    GATHER_ROWS = 128  # that stay in the L1 cache while each of their drawn columns is read
    N_COPIES = 4  # of a small histogram
    MIN_BINS = 8  # with fewer, a histogram rules out too little to pay
    MAX_INSERTION_SORT = 12  # items
    MAX_BUCKETS = 1024  # of one pass of the bucket sort

ctypedef fused key_type:
    uint8_t
    uint16_t
    uint32_t


cdef inline void gather_keys(
    const key_type* matrix,
    Py_ssize_t width,
    const uint32_t* rows,
    Py_ssize_t n_rows,
    const int32_t* columns,
    int n_columns,
    uint32_t* keys,
) noexcept nogil:
    cdef Py_ssize_t i, j, block, start, stop
    cdef const key_type* column
    for block in range((n_rows + GATHER_ROWS - 1) // GATHER_ROWS):
        start = block * GATHER_ROWS
        stop = min(start + GATHER_ROWS, n_rows)
        for j in range(n_columns):
            column = matrix + columns[j]
            for i in range(start, stop):
                keys[j * n_rows + i] = column[rows[i] * width]


cdef void gather(
    KeyMatrix matrix, const uint32_t* rows, Py_ssize_t n_rows, const int32_t* columns, int n_columns, uint32_t* keys
) noexcept nogil:
    """Write these rows' keys in each of these columns, one column after another."""
    if matrix.key_bytes == 1:
        gather_keys(<const uint8_t*>matrix.keys, matrix.n_columns, rows, n_rows, columns, n_columns, keys)
    elif matrix.key_bytes == 2:
        gather_keys(<const uint16_t*>matrix.keys, matrix.n_columns, rows, n_rows, columns, n_columns, keys)
    else:
        gather_keys(<const uint32_t*>matrix.keys, matrix.n_columns, rows, n_rows, columns, n_columns, keys)


cdef bint find_range(const Column* column, Py_ssize_t n_rows, Sample* sample) noexcept nogil:
    """Find the range of newly gathered keys, and give missing numbers the key UINT32_MAX. Return whether they vary."""
    cdef Py_ssize_t i
    cdef int32_t* keys = <int32_t*>sample.keys  # every CPU has vector comparisons of signed integers
    cdef int32_t missing_rank = column.missing_rank
    cdef int32_t low = keys[0]
    cdef int32_t high = keys[0]
    for i in range(n_rows):
        low = min(low, keys[i])
        high = max(high, keys[i])
    if low == high:
        return False
    sample.has_missing = high == missing_rank
    if sample.has_missing:
        high = low
        for i in range(n_rows):
            keys[i] = -1 if keys[i] == missing_rank else keys[i]
            high = max(high, keys[i])
    sample.low = low
    sample.high = high
    return True


cdef Bins choose_bins(const Column* column, const Node* node, const Sample* sample) noexcept nogil:
    """Choose a bin for each key where there are few keys, wider bins for a number at a large node, or else none."""
    cdef Py_ssize_t spread = sample.high - sample.low
    if spread < MAX_BINS and spread * node.n_classes <= 3 * node.n_rows:
        return Bins(spread + 1, 0)
    # A bin costs time for each class, so it should hold more rows than there are classes.
    cdef Py_ssize_t max_bins = min(node.n_rows // (6 + node.n_classes), MAX_BINS // 2)
    if column.is_category or max_bins < MIN_BINS:
        return Bins(0, 0)
    cdef int shift = 0
    while spread >> shift >= max_bins:
        shift += 1
    return Bins((spread >> shift) + 1, shift)


cdef inline Py_ssize_t bin_of(uint32_t key, uint32_t low, Bins bins) noexcept nogil:
    """The missing values fall in the bin after the last."""
    return min(<Py_ssize_t>((key - low) >> bins.shift), bins.n_bins)


cdef void add_by_cell(
    const uint32_t* cells, const double* weights, Py_ssize_t n, double* totals, Py_ssize_t n_cells, double* scratch
) noexcept nogil:
    """Write the total weight of the rows in each cell. `scratch` has room for a number for each row."""
    cdef Py_ssize_t i, k
    cdef Py_ssize_t n_done = 0
    memset(totals, 0, n_cells * sizeof(double))
    # With few cells, each addition would wait for the one before. So rows take turns among copies of the totals.
    if n >= 4 * N_COPIES * n_cells:
        memset(scratch, 0, N_COPIES * n_cells * sizeof(double))
        for i in range(n // N_COPIES):
            for k in range(N_COPIES):
                scratch[<Py_ssize_t>cells[i * N_COPIES + k] * N_COPIES + k] += weights[i * N_COPIES + k]
        for i in range(n_cells):
            for k in range(N_COPIES):
                totals[i] += scratch[i * N_COPIES + k]
        n_done = n // N_COPIES * N_COPIES
    for i in range(n_done, n):
        totals[cells[i]] += weights[i]


cdef void count_bins(
    const Node* node, const Sample* sample, Bins bins, bint needs_rows, Buffers* buffers
) noexcept nogil:
    """Fill the histogram. Unless it `needs_rows` for a limit, every bin counts as having one row."""
    cdef Py_ssize_t i, b
    cdef Py_ssize_t n_classes = node.n_classes
    cdef Py_ssize_t n_rows = node.n_rows
    cdef const uint32_t* keys = sample.keys
    cdef const int32_t* labels = sample.labels
    cdef const double* weights = sample.weights
    cdef uint32_t low = sample.low
    cdef uint32_t* cells = <uint32_t*>sample.scratch
    cdef int64_t* bin_rows = buffers.bin_rows
    # Finding each row's cell is a loop of its own, so that the compiler vectorises it.
    if sample.has_missing:
        for i in range(n_rows):
            cells[i] = bin_of(keys[i], low, bins) * n_classes + labels[i]
    elif n_classes == 2:
        for i in range(n_rows):
            cells[i] = 2 * ((keys[i] - low) >> bins.shift) + labels[i]
    else:
        for i in range(n_rows):
            cells[i] = <uint32_t>n_classes * ((keys[i] - low) >> bins.shift) + labels[i]
    add_by_cell(cells, weights, n_rows, buffers.bin_counts, (bins.n_bins + 1) * n_classes, buffers.right_costs)
    for b in range(bins.n_bins + 1):
        bin_rows[b] = not needs_rows
    if needs_rows:
        for i in range(n_rows):
            bin_rows[bin_of(keys[i], low, bins)] += 1


cdef inline Entry entry_of(const Sample* sample, uint64_t item) noexcept nogil:
    """An item of `sample.order` is a key, and below it the row's position in the sample."""
    return Entry(sample.weights[<uint32_t>item], item >> 32, sample.labels[<uint32_t>item], 1)


cdef Py_ssize_t list_rows(const Node* node, const Sample* sample, Buffers* buffers) noexcept nogil:
    """Write an entry for each row, in order, and return their number."""
    cdef Py_ssize_t i
    for i in range(node.n_rows):
        sample.order[i] = <uint64_t>sample.keys[i] << 32 | i
    sort(sample.order, node.n_rows, sample.low, UINT32_MAX if sample.has_missing else sample.high, sample.scratch)
    for i in range(node.n_rows):
        buffers.entries[i] = entry_of(sample, sample.order[i])
    return node.n_rows


cdef Py_ssize_t list_bins(
    const Node* node, const Sample* sample, Bins bins, double bound, Buffers* buffers
) noexcept nogil:
    """Write the histogram as entries, and return their number.

    A bin that covers several keys, and whose lower bound is below `bound`, gets an entry for each of its rows.
    """
    cdef uint8_t[MAX_BINS + 1] is_promising
    cdef Py_ssize_t i, b
    cdef Py_ssize_t n_selected = 0
    cdef Py_ssize_t n_entries = 0
    cdef uint64_t* order = sample.order
    cdef const uint32_t* keys = sample.keys
    cdef uint32_t low = sample.low
    cdef uint32_t last_key
    if bins.shift:
        for b in range(bins.n_bins):
            is_promising[b] = buffers.bin_bounds[b] < bound
        is_promising[bins.n_bins] = False
        for i in range(node.n_rows):  # every row is written, and most are then overwritten, which avoids a branch
            order[n_selected] = <uint64_t>keys[i] << 32 | i
            n_selected += is_promising[bin_of(keys[i], low, bins)]
        sort_unknown_range(order, n_selected, sample.scratch)
    i = 0
    for b in range(bins.n_bins):
        last_key = low + ((b + 1) << bins.shift) - 1
        if bins.shift and is_promising[b]:
            while i < n_selected and order[i] >> 32 <= last_key:
                buffers.entries[n_entries] = entry_of(sample, order[i])
                n_entries += 1
                i += 1
        else:
            n_entries = append_bin(node, b, last_key, n_entries, buffers)
    if sample.has_missing:
        n_entries = append_bin(node, bins.n_bins, UINT32_MAX, n_entries, buffers)
    return n_entries


cdef void sort_unknown_range(uint64_t* items, Py_ssize_t n, uint64_t* scratch) noexcept nogil:
    cdef Py_ssize_t i
    cdef uint32_t low = UINT32_MAX
    cdef uint32_t high = 0
    for i in range(n):
        low = min(low, <uint32_t>(items[i] >> 32))
        high = max(high, <uint32_t>(items[i] >> 32))
    if low < high:
        sort(items, n, low, high, scratch)


cdef void sort(uint64_t* items, Py_ssize_t n, uint32_t low, uint32_t high, uint64_t* scratch) noexcept nogil:
    """Sort items by their keys, stably. A bucket sort leaves each near its place, and an insertion sort finishes."""
    cdef uint32_t[MAX_BUCKETS + 1] ends
    cdef Py_ssize_t i, j, n_buckets
    cdef uint32_t count, start
    cdef uint64_t item
    cdef int shift = 0
    if n > MAX_INSERTION_SORT:
        while (high - low) >> shift >= min(3 * n, MAX_BUCKETS):
            shift += 1
        n_buckets = ((high - low) >> shift) + 1
        memset(ends, 0, n_buckets * sizeof(uint32_t))
        for i in range(n):
            ends[((items[i] >> 32) - low) >> shift] += 1
        start = 0
        for j in range(n_buckets):  # each bucket's start, which the next loop moves on to its end
            count = ends[j]
            ends[j] = start
            start += count
        for i in range(n):
            j = ((items[i] >> 32) - low) >> shift
            scratch[ends[j]] = items[i]
            ends[j] += 1
        memcpy(items, scratch, n * sizeof(uint64_t))
        if shift == 0:
            return
        start = 0
        for j in range(n_buckets):
            if ends[j] - start > MAX_INSERTION_SORT:
                sort_unknown_range(items + start, ends[j] - start, scratch)
            start = ends[j]
    for i in range(1, n):
        item = items[i]
        j = i
        while j and items[j - 1] > item:
            items[j] = items[j - 1]
            j -= 1
        items[j] = item
