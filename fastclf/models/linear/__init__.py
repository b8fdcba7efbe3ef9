"""Logistic, softmax and generalised linear models: one solver over small family objects."""
