"""Exact nearest-neighbour search.

A search first scores a *quantised copy* of the rows, which is rounded to a narrow type so that more values fit a SIMD
register. It scores a tile (a block of values held in registers) at a time (`scorers`), either for all the rows (`scan`)
or for those that a k-d tree cannot rule out (`tree`). Each scorer has a bound on its rounding error, so a query's
`shortlist` keeps every row that could be among the nearest. Only those rows get an exact distance, in float64 from the
original values (`ranking`, `distance`). Sparse rows have a search of their own (`sparse`).
"""
