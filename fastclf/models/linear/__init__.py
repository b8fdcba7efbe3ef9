"""Logistic, softmax and generalised linear models: one solver for every GLM family. Start reading at `fit.py`."""
