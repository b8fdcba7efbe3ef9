"""The decision tree: exact greedy splits on thresholds, sets of levels and gaps."""
