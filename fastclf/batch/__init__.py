"""Fit and predict out of core: over the chunks of a table, on this machine or on a Dask cluster."""
