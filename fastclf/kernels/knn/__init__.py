"""Exact nearest neighbours.

A search scores *sketches*, cheap rounded copies of the rows, a tile at a time (`scorers`), either
all of them (`scan`) or those that a k-d tree cannot rule out (`tree`). Each scorer knows how far its
rounding can mislead, so a query's `shortlist` keeps every row that could be among the nearest. Only
those are measured, in float64 from the original values (`ranking`, `distance`).
"""
