"""CSV, JSON and Parquet."""
