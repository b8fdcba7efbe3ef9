"""A fitted tree's `tree_` attribute: its nodes as the arrays that scikit-learn's trees have."""

from typing import Any, NoReturn

import numpy as np
from sklearn.utils import Bunch

from fastclf.core.arrays import Floats, Integers, Rows
from fastclf.data.schema import Schema
from fastclf.estimators.attributes import frozen
from fastclf.models.tree.model import Tree

NO_SPLIT = -2
"""The feature and the threshold of a leaf."""


class TreeStructure(Bunch):
    """The nodes of a tree, numbered depth first. Nothing in it can be changed.

    A split on a category has the threshold NaN. `value` holds each class's fraction of a node's weight.
    """

    def __init__(self, tree: Tree, schema: Schema) -> None:
        nodes = tree.nodes
        weights = nodes.counts.totals
        features = np.full(len(nodes.rows), NO_SPLIT)
        features[nodes.splits] = tree.split_positions(schema)
        thresholds = np.where(nodes.columns < tree.n_numbers, nodes.thresholds, np.nan)
        fields = {
            "node_count": len(weights),
            "capacity": len(weights),
            "max_depth": int(nodes.depths.max()),
            "n_leaves": len(nodes.splits) + 1,
            "n_features": schema.width,
            "n_outputs": 1,
            "n_classes": np.array([nodes.counts.n_classes]),
            "max_n_classes": nodes.counts.n_classes,
            "children_left": nodes.lefts,
            "children_right": nodes.rights,
            "feature": features,
            "threshold": np.where(features == NO_SPLIT, NO_SPLIT, thresholds),
            "missing_go_to_left": nodes.missing_go_left.astype(np.uint8),
            "impurity": nodes.impurities(tree.criterion),
            "n_node_samples": nodes.rows,
            "weighted_n_node_samples": weights,
            "value": (nodes.counts.dense() / weights[:, None])[:, None],
        }
        super().__init__(**{name: frozen(value) for name, value in fields.items()})
        self.__dict__.update(_tree=tree, _schema=schema)  # these are attributes, and not keys

    @classmethod
    def of(cls, tree: Tree, schema: Schema) -> "TreeStructure":
        """Return a tree's structure. It is built once, since loops over the nodes ask for it at every step."""
        if "_structure" not in vars(tree):
            vars(tree)["_structure"] = cls(tree, schema)
        return vars(tree)["_structure"]

    def __setitem__(self, name: str, value: Any) -> NoReturn:
        raise AttributeError(f"tree_.{name} cannot be set. To change the tree, fit it with other parameters.")

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._tree, self._schema)

    def apply(self, X: Rows) -> Integers:
        """Return the leaf that each row ends in."""
        return self._tree.leaves(self._schema.encode(X))

    def decision_path(self, X: Rows) -> Any:
        """Return a sparse matrix with a 1 for each node that each row passes."""
        return self._tree.decision_paths(self.apply(X))

    def predict(self, X: Rows) -> Floats:
        """Return each class's fraction of the weight in each row's leaf."""
        return self.value[self.apply(X), 0]

    def compute_node_depths(self) -> Integers:
        """Return each node's depth, which is 1 at the root."""
        return self._tree.nodes.depths + 1

    def compute_feature_importances(self, normalize: bool = True) -> Floats:
        """Return each column's fall in impurity, as a fraction of the total unless `normalize` is off."""
        total = 1.0 if normalize else self._tree.nodes.gains(self._tree.criterion).sum()
        return self._tree.importances(self._schema) * total
