"""Results as people and programs read them: as text, as HTML in a notebook, or as JSON."""
