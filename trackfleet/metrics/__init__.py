"""Boxes in, scores out: curves, the rules of each benchmark, aggregation."""
