"""Linear and quadratic discriminant analysis, under the module name that scikit-learn has."""

from fastclf.estimators.discriminant import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis

__all__ = ["LinearDiscriminantAnalysis", "QuadraticDiscriminantAnalysis"]
