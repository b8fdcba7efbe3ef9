"""A generative model's passes over its rows: statistics by class, and log-densities."""
