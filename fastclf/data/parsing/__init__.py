"""From text to numbers and dates, for every source of rows. Importing its modules imports Polars."""
