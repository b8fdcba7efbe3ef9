"""The kernels of the decision tree and the random forest, in Cython.

Both find a node's best split on one column in the same way. They list the node's rows in the column's order, as
*entries* (`costs.pxd`), and pass these to `thresholds.pyx` or `subsets.pyx`. For a large node they first count the rows
in a histogram, and list one by one only the rows of the bins that could hold the best threshold (`histograms.pyx`).

They differ in how they get that order:

- A tree reads every column at every node, so it sorts each column once (`sort_keys.pyx`) and keeps it sorted through
  the splits (`splitter.pyx`, `presorted.pyx`).
- A forest's node reads a few columns, so it looks up the ranks of its rows in just those (`grower.pyx`, `ranked.pyx`).

`walk.pyx` sends rows down fitted trees.
"""
