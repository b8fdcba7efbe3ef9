"""The naive Bayes classifiers, under the module name that scikit-learn has."""

from fastclf.estimators.naive_bayes_presets import BernoulliNB, CategoricalNB, GaussianNB, MultinomialNB

__all__ = ["BernoulliNB", "CategoricalNB", "GaussianNB", "MultinomialNB"]
