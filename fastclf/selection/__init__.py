"""Choose a model: folds, a comparison of the families, and the tuning of one."""
