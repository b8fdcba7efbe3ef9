"""The models. Each type has a sub-package with its fitting algorithm and its fitted state."""
