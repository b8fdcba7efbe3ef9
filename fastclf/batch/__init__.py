"""Fit and predict over the chunks of a table, here or on Dask."""
