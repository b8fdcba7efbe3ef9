"""The random forest, under the module name that scikit-learn has."""

from fastclf.estimators.forest import RandomForestClassifier

__all__ = ["RandomForestClassifier"]
