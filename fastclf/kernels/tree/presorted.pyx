"""Search one column at one node of a single tree, where the node's rows are already in that column's order."""

from libc.math cimport INFINITY
from libc.stdint cimport int64_t, UINT32_MAX
from libc.string cimport memset

from fastclf.kernels.tree.costs cimport Entry, is_leaf_sized, is_missing, search_bound
from fastclf.kernels.tree.histograms cimport append_bin, bound_bins
from fastclf.kernels.tree.subsets cimport count_levels
from fastclf.kernels.tree.thresholds cimport best_threshold, better_side_for_missing
from fastclf.kernels.tree.workspace cimport MAX_BINS

cdef enum:
    BLOCK_ROWS = 32  # that `scan_unweighted_pair` tries to rule out at once
    MIN_BINS = 3  # with fewer, a histogram rules out too little to pay


cdef Py_ssize_t count_up_to(const uint64_t* sort_keys, Py_ssize_t n, uint32_t key) noexcept nogil:
    """Return how many of the rows have this key or a lower one, by binary search."""
    cdef Py_ssize_t start = 0
    while n > 1:
        start += (key_of(sort_keys[start + n // 2]) <= key) * (n // 2)
        n -= n // 2
    return start + (n > 0 and key_of(sort_keys[start]) <= key)


cdef Threshold search_number(
    const Criterion* criterion, Rows rows, const Node* node, const uint64_t* sort_keys, double bound, Buffers* buffers
) noexcept nogil:
    """Return the cheapest threshold that costs less than the bound."""
    cdef Py_ssize_t n_present = node.n_rows
    if is_missing(key_of(sort_keys[n_present - 1])):
        n_present = count_up_to(sort_keys, n_present, UINT32_MAX - 1)
    cdef Threshold missing_right, missing_left
    if node.n_classes == 2 and not (criterion.is_entropy or rows.weights):
        missing_right = scan_unweighted_pair(criterion, node, sort_keys, node.n_rows, bound)
        if n_present == node.n_rows:
            return missing_right
        bound = min(bound, missing_right.cost + node.margin)
        missing_left = scan_unweighted_pair(criterion, node, sort_keys, n_present, bound)
        return better_side_for_missing(missing_right, missing_left, node.margin)
    # A bin costs time for each class, so it should hold more rows than there are classes.
    cdef Py_ssize_t bin_rows = max(12 + node.n_classes, n_present // (MAX_BINS // 2 - 1) + 1)
    if n_present < MIN_BINS * bin_rows:
        return best_threshold(criterion, node, append_rows(&rows, sort_keys, node.n_rows, 0, buffers), bound, buffers)
    return search_bins(criterion, &rows, node, sort_keys, n_present, bin_rows, bound, buffers)


cdef Py_ssize_t list_levels(
    Rows rows, const Node* node, const uint64_t* sort_keys, Py_ssize_t min_level_rows, Buffers* buffers
) noexcept nogil:
    """Fill `buffers.levels` for a category, and return the number of levels."""
    cdef Py_ssize_t n_level_rows
    cdef Py_ssize_t start = 0
    cdef Py_ssize_t n_entries = 0
    while start < node.n_rows:
        n_level_rows = count_up_to(sort_keys + start, node.n_rows - start, key_of(sort_keys[start]))
        if n_level_rows <= node.n_classes:
            n_entries = append_rows(&rows, sort_keys + start, n_level_rows, n_entries, buffers)
        else:
            fill_bin(&rows, node, sort_keys + start, n_level_rows, 0, buffers)
            n_entries = append_bin(node, 0, key_of(sort_keys[start]), n_entries, buffers)
        start += n_level_rows
    return count_levels(node, n_entries, min_level_rows, buffers)


cdef inline Py_ssize_t append_rows(
    const Rows* rows, const uint64_t* sort_keys, Py_ssize_t n, Py_ssize_t n_entries, Buffers* buffers
) noexcept nogil:
    """Append an entry for each of these rows, and return the new number of entries."""
    cdef Py_ssize_t i
    cdef Entry* entries = buffers.entries + n_entries
    for i in range(n):
        entries[i] = Entry(weight_of(rows, sort_keys[i]), key_of(sort_keys[i]), label_of(rows, sort_keys[i]), 1)
    return n_entries + n


cdef inline void fill_bin(
    const Rows* rows, const Node* node, const uint64_t* sort_keys, Py_ssize_t n, Py_ssize_t bin_index, Buffers* buffers
) noexcept nogil:
    cdef Py_ssize_t i
    cdef double* counts = buffers.bin_counts + bin_index * node.n_classes
    cdef double weight, second_weight
    cdef double first = 0
    cdef double second = 0
    buffers.bin_rows[bin_index] = n
    if node.n_classes == 2:  # in registers, as each sum in memory would wait for the one before
        for i in range(n):
            weight = weight_of(rows, sort_keys[i])
            second_weight = weight * <int>(sort_keys[i] & 1)
            first += weight - second_weight
            second += second_weight
        counts[0] = first
        counts[1] = second
        return
    memset(counts, 0, node.n_classes * sizeof(double))
    for i in range(n):
        counts[label_of(rows, sort_keys[i])] += weight_of(rows, sort_keys[i])


cdef inline Py_ssize_t end_of_bin(
    const uint64_t* sort_keys, Py_ssize_t start, Py_ssize_t n, Py_ssize_t bin_rows
) noexcept nogil:
    """Return where a bin of about `bin_rows` rows ends. A value is never divided, and a frequent one is alone."""
    cdef Py_ssize_t stop = start + bin_rows
    if stop >= n:
        return n
    cdef uint32_t key = key_of(sort_keys[stop])
    if key != key_of(sort_keys[stop - 1]):
        return stop
    if key == key_of(sort_keys[start]):
        return stop + count_up_to(sort_keys + stop, n - stop, key)
    return start + count_up_to(sort_keys + start, bin_rows, key - 1)


cdef Threshold search_bins(
    const Criterion* criterion,
    const Rows* rows,
    const Node* node,
    const uint64_t* sort_keys,
    Py_ssize_t n_present,
    Py_ssize_t bin_rows,
    double bound,
    Buffers* buffers,
) noexcept nogil:
    """Count the rows in a histogram, and scan one by one only those of the bins that could hold the best threshold."""
    cdef Py_ssize_t b, stop
    cdef Py_ssize_t start = 0
    cdef Py_ssize_t n_bins = 0
    cdef Py_ssize_t n_entries = 0
    while start < n_present:  # any two bins in a row hold more than `bin_rows` rows, so MAX_BINS is enough
        stop = end_of_bin(sort_keys, start, n_present, bin_rows)
        fill_bin(rows, node, sort_keys + start, stop - start, n_bins, buffers)
        n_bins += 1
        start = stop
    fill_bin(rows, node, sort_keys + n_present, node.n_rows - n_present, n_bins, buffers)
    cdef double ceiling = bound_bins(criterion, node, n_bins, n_present < node.n_rows, buffers)
    bound = min(bound, search_bound(INFINITY, ceiling, node.margin))
    cdef bint is_any_promising = False
    for b in range(n_bins):
        is_any_promising |= buffers.bin_bounds[b] < bound
    if not is_any_promising:
        return Threshold(INFINITY, 0, False)
    start = 0
    for b in range(n_bins):
        stop = start + buffers.bin_rows[b]
        if buffers.bin_bounds[b] < bound and key_of(sort_keys[start]) != key_of(sort_keys[stop - 1]):
            n_entries = append_rows(rows, sort_keys + start, stop - start, n_entries, buffers)
        else:
            n_entries = append_bin(node, b, key_of(sort_keys[stop - 1]), n_entries, buffers)
        start = stop
    n_entries = append_bin(node, n_bins, UINT32_MAX, n_entries, buffers)
    return best_threshold(criterion, node, n_entries, bound, buffers)


cdef inline bint is_below(double zeros, double ones, const double* counts, double bound) noexcept nogil:
    """Return whether the Gini cost is below the bound with these counts on the left. It is multiplied out for speed."""
    cdef double left = zeros + ones
    cdef double right = counts[0] + counts[1] - left
    return zeros * ones * right + (counts[0] - zeros) * (counts[1] - ones) * left < bound * left * right


cdef Threshold scan_unweighted_pair(
    const Criterion* criterion, const Node* node, const uint64_t* sort_keys, Py_ssize_t n_scanned, double bound
) noexcept nogil:
    """Try each threshold among the first `n_scanned` rows, with any later rows on the left.

    It serves the Gini cost of two classes without weights, where counting a block is one vectorised sum of label bits.
    """
    cdef Threshold best = Threshold(INFINITY, 0, False)
    cdef const double* counts = node.counts
    cdef Py_ssize_t i, stop
    cdef Py_ssize_t start = 0
    cdef int64_t n_block_ones
    cdef int64_t n_ones = 0
    cdef double zeros, ones, block_zeros, block_ones, left, right, cost
    for i in range(n_scanned, node.n_rows):
        n_ones += sort_keys[i] & 1
    while start < n_scanned - 1:
        stop = min(start + BLOCK_ROWS, n_scanned - 1)
        n_block_ones = 0
        for i in range(start, stop):
            n_block_ones += sort_keys[i] & 1
        zeros = node.n_rows - n_scanned + start - n_ones
        ones = n_ones
        block_zeros = stop - start - n_block_ones
        block_ones = n_block_ones
        # The two counts on the left move within a rectangle, and the cost is concave in them. So no threshold in the
        # block is cheaper than the cheapest corner.
        if key_of(sort_keys[start]) != key_of(sort_keys[stop]) and (
            is_below(zeros + block_zeros, ones, counts, bound)
            | is_below(zeros, ones + block_ones, counts, bound)
            | is_below(zeros + block_zeros, ones + block_ones, counts, bound)
            | is_below(zeros, ones, counts, bound)
        ):
            for i in range(start, stop):
                zeros += <int64_t>(~sort_keys[i] & 1)
                ones += <int64_t>(sort_keys[i] & 1)
                if is_below(zeros, ones, counts, bound) and key_of(sort_keys[i]) != key_of(sort_keys[i + 1]):
                    left = zeros + ones
                    right = node.n_rows - left
                    if is_leaf_sized(criterion, <Py_ssize_t>min(left, right), min(left, right)):
                        cost = zeros * ones / left + (counts[0] - zeros) * (counts[1] - ones) / right
                        best = Threshold(cost, key_of(sort_keys[i]), False)
                        bound = cost - node.margin
        start = stop
        n_ones += n_block_ones
    return best
