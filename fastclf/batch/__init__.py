"""Fit and predict over the chunks of a file."""
