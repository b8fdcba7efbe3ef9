"""The passes of a generative model over its rows: statistics by class, and log-densities."""
