"""The decision tree: exact greedy splits on thresholds, on subsets of levels, and on whether a number is missing."""
