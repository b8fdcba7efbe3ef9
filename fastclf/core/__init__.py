"""Small modules that every layer uses: array types, limits, checks of arguments and optional imports."""
