"""Fit a small tree to the UCI Wine data, and draw it as tree.png."""

from matplotlib import pyplot
from sklearn.datasets import load_wine

from fastclf.tree import DecisionTreeClassifier, plot_tree

wine = load_wine()
tree = DecisionTreeClassifier(criterion="entropy", max_depth=2, random_state=0).fit(wine.data, wine.target)

print(f"Training accuracy {tree.score(wine.data, wine.target):.3f}")
for column, threshold, n_rows in zip(tree.tree_.feature, tree.tree_.threshold, tree.tree_.n_node_samples, strict=True):
    if column >= 0:
        print(f"{n_rows} rows are split at {wine.feature_names[column]} = {threshold:.3f}")

pyplot.figure(figsize=(10, 5))
plot_tree(tree, feature_names=wine.feature_names, class_names=wine.target_names, filled=True, rounded=True)
pyplot.savefig("tree.png")
