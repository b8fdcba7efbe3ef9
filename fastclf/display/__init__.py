"""Format results as plain text, as HTML for a notebook, or as JSON."""
