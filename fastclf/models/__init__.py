"""A sub-package per family: how it is fitted, and its fitted state."""
