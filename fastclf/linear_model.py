"""The linear models, under the module name that scikit-learn has."""

from fastclf.estimators.glm import LinearRegression
from fastclf.estimators.logistic import LogisticRegression

__all__ = ["LinearRegression", "LogisticRegression"]
