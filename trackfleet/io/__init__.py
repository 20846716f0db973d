"""Clips, datasets, decoding, Parquet schemas and storage."""
