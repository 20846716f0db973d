"""The only code that imports Ray. It runs plain functions and knows nothing of tracking."""
