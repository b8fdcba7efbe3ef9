"""The random forest: exact trees on bootstrap samples, whose nodes search randomly drawn columns. Start at `fit.py`."""
