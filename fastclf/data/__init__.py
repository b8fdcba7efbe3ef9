"""Turn the tables that users pass into the arrays that kernels read. Start at `Schema` and `Table`."""
