"""A linear-chain conditional random field. Start at `fit.py`."""
