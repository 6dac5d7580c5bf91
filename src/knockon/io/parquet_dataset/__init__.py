"""A Parquet log that stays on disk."""
