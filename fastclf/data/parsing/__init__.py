"""Parse text as numbers and dates, for every source of rows. Importing any module here imports Polars."""
