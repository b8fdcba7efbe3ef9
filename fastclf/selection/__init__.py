"""Model selection: cross-validation folds, model comparison and hyperparameter tuning."""
