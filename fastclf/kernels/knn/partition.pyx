"""Median splits for the k-d tree."""

from cython cimport floating
from libc.stdint cimport int32_t, uint64_t

cdef enum:
    SPREAD_SAMPLE = 16  # how many points are sampled to find a node's widest column


def split_nodes(
    const floating[:, ::1] points, int32_t[::1] order, floating[::1] keys, Py_ssize_t size, Py_ssize_t smallest
):
    """Split a node at the median of its widest column, and then its halves, by permuting `order`.

    `order` holds the indices of the node's points. The node has capacity for `size` points, though it may hold fewer,
    and nodes of capacity `smallest` are not split. `keys` is a scratch buffer as long as `order`.
    """
    with nogil:
        split(points, &order[0], &keys[0], order.shape[0], size, smallest)


cdef void split(
    const floating[:, ::1] points, int32_t* order, floating* keys, Py_ssize_t n, Py_ssize_t size, Py_ssize_t smallest
) noexcept nogil:
    cdef Py_ssize_t i, column, half = size // 2
    if size <= smallest:
        return
    if n > half:
        column = widest_column(points, order, n)
        for i in range(n):
            keys[i] = points[order[i], column]
        select(keys, order, n, half)
        split(points, order + half, keys + half, n - half, half, smallest)
    split(points, order, keys, min(n, half), half, smallest)


cdef Py_ssize_t widest_column(const floating[:, ::1] points, int32_t* order, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i, j, widest = 0
    cdef floating x, low, high, spread = -1
    for j in range(points.shape[1]):
        low = high = points[order[0], j]
        for i in range(1, SPREAD_SAMPLE):
            x = points[order[i * n // SPREAD_SAMPLE], j]
            low, high = min(low, x), max(high, x)
        if high - low > spread:
            widest, spread = j, high - low
    return widest


cdef void select(floating* keys, int32_t* order, Py_ssize_t n, Py_ssize_t rank) noexcept nogil:
    """Reorder by quickselect, so that no key before index `rank` is above any key from that index on."""
    cdef Py_ssize_t below
    cdef floating a, b, c, pivot
    cdef uint64_t state = n
    while 0 < rank < n:
        a, b, c = keys[draw(&state, n)], keys[draw(&state, n)], keys[draw(&state, n)]
        pivot = max(min(a, b), min(max(a, b), c))
        below = move_to_front(keys, order, n, pivot, False)
        if below == 0:  # the pivot is the lowest key: set its copies aside, or ties would never shrink
            below = move_to_front(keys, order, n, pivot, True)
            if rank <= below:
                return
        if rank < below:
            n = below
        else:
            keys += below
            order += below
            n -= below
            rank -= below


cdef inline Py_ssize_t draw(uint64_t* state, Py_ssize_t n) noexcept nogil:
    """Return a pseudo-random index below n, from Knuth's linear congruential generator."""
    state[0] = state[0] * 6364136223846793005ULL + 1442695040888963407ULL
    return ((state[0] >> 32) * n) >> 32


cdef inline Py_ssize_t move_to_front(
    floating* keys, int32_t* order, Py_ssize_t n, floating pivot, bint with_equals
) noexcept nogil:
    """Move the keys below the pivot (or also equal to it) to the front, and return their number.

    This is Lomuto's partition. It always swaps, so that no branch depends on the data.
    """
    cdef Py_ssize_t i, front = 0
    cdef floating key
    for i in range(n):
        key = keys[i]
        keys[i], keys[front] = keys[front], key
        order[i], order[front] = order[front], order[i]
        front += (key <= pivot) if with_equals else (key < pivot)
    return front
