"""The nearest-neighbour estimators, under the module name that scikit-learn has."""

from fastclf.estimators.knn import KNeighborsClassifier
from fastclf.estimators.neighbours import NearestNeighbors

__all__ = ["KNeighborsClassifier", "NearestNeighbors"]
