"""From what a user passes to what a kernel reads: `Schema` and `Table`."""
