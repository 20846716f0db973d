"""Frames in, boxes out: features, filters and one module per tracker."""
