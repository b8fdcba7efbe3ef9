"""Plot KNN's decision regions. A small K follows every point, and a large K smooths the boundary."""

from matplotlib import pyplot
from sklearn.datasets import make_moons

from fastclf import KNeighborsClassifier
from fastclf.report import plot_decision_regions

X, y = make_moons(300, noise=0.3, random_state=0)
figure, panels = pyplot.subplots(1, 3, figsize=(12, 4), layout="constrained")
for k, ax in zip([1, 15, 100], panels, strict=True):
    plot_decision_regions(KNeighborsClassifier(k).fit(X, y), X, y, ax).set_title(f"K = {k}")
figure.savefig("knn_regions.png")
