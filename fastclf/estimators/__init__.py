"""The scikit-learn estimators, which hold the hyperparameters, call a model's fit and keep its fitted state."""
