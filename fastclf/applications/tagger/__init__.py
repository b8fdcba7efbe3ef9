"""A sequence tagger, which is a linear-chain conditional random field. Start at `fit.py`."""
