"""The weight of each class in each node of a tree, without its zeros. Most nodes hold few of many classes."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np

from fastclf.core.arrays import Array, Floats, Integers
from fastclf.core.limits import MAX_CLASSES
from fastclf.kernels.threads import blocks
from fastclf.models.base import expect, expect_array

MAX_DENSE_CELLS = 1 << 21
"""The most counts, nodes times classes, that are held at once as a dense array."""


class ClassCounts(NamedTuple):
    """A sparse matrix in CSR form, with a row for each node."""

    starts: Integers
    classes: Integers
    weights: Floats
    n_classes: int

    @classmethod
    def of(cls, dense: Floats) -> Self:
        n_nodes, n_classes = dense.shape
        positions = np.flatnonzero(dense != 0)
        starts = np.zeros(n_nodes + 1, np.int64)
        np.cumsum(np.bincount(positions // n_classes, minlength=n_nodes), out=starts[1:])
        return cls(starts, (positions % n_classes).astype(np.int32), dense.take(positions), n_classes)

    @classmethod
    def joined(cls, parts: Sequence["ClassCounts"]) -> Self:
        starts = np.concatenate([[0], *(np.diff(part.starts) for part in parts)]).cumsum()
        classes = np.concatenate([part.classes for part in parts])
        return cls(starts, classes, np.concatenate([part.weights for part in parts]), parts[0].n_classes)

    @property
    def n_nodes(self) -> int:
        return len(self.starts) - 1

    def take(self, nodes: Integers) -> "ClassCounts":
        sizes = self.starts[nodes + 1] - self.starts[nodes]
        starts = np.zeros(len(nodes) + 1, np.int64)
        np.cumsum(sizes, out=starts[1:])
        positions = np.arange(starts[-1]) + (self.starts[nodes] - starts[:-1]).repeat(sizes)
        return ClassCounts(starts, self.classes[positions], self.weights[positions], self.n_classes)

    def dense(self, nodes: Integers | None = None) -> Floats:
        """Return ``counts[node, class]`` for some nodes, or for all."""
        chosen = self if nodes is None else self.take(nodes)
        dense = np.zeros((chosen.n_nodes, self.n_classes))
        dense[np.arange(chosen.n_nodes).repeat(np.diff(chosen.starts)), chosen.classes] = chosen.weights
        return dense

    def probabilities(self, nodes: Integers | None, smoothing: float, classes: slice = slice(None)) -> Floats:
        """Return ``probabilities[node, class]``, after adding `smoothing` to each class that has weight at the root."""
        nodes = np.arange(self.n_nodes) if nodes is None else nodes
        added = smoothing * (self.dense(np.zeros(1, np.int64))[0] > 0)
        result = np.empty((len(nodes), len(added[classes])))
        for part in blocks(len(nodes), max(1, MAX_DENSE_CELLS // self.n_classes)):
            counts = self.dense(nodes[part]) + added
            result[part] = counts[:, classes] / counts.sum(axis=1, keepdims=True)
        return result

    def each(self, function: Callable[[Floats], Array]) -> Array:
        """Return a value for each node, from a function of the dense counts of some nodes at a time."""
        parts = blocks(self.n_nodes, max(1, MAX_DENSE_CELLS // self.n_classes))
        return np.concatenate([function(self.dense(np.arange(part.start, part.stop))) for part in parts])

    @property
    def totals(self) -> Floats:
        return self.each(lambda counts: counts.sum(axis=1))

    @property
    def fractions(self) -> Floats:
        """`weights`, each as a fraction of its node's total."""
        return self.weights / np.add.reduceat(self.weights, self.starts[:-1]).repeat(np.diff(self.starts))

    def check(self, n_nodes: int, n_classes: int) -> None:
        """Raise `ModelFileError` unless the kernels can trust this matrix."""
        expect_array(self.starts, (n_nodes + 1,), "list of counts", np.int64)
        expect(self.starts[0] == 0 and (self.starts[1:] > self.starts[:-1]).all(), "list of counts")
        expect_array(self.classes, (self.starts[-1],), "list of counts", np.int32)
        expect_array(self.weights, (self.starts[-1],), "list of counts")
        expect(type(self.n_classes) is int and self.n_classes == n_classes, "list of counts")
        expect(n_classes <= MAX_CLASSES and np.diff(self.starts).max() <= n_classes, "list of counts")
        expect(((self.classes >= 0) & (self.classes < n_classes)).all(), "list of counts")
        expect(((self.weights > 0) & (self.weights < np.inf)).all(), "count")
