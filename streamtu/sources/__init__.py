"""Rows in: every kind of input becomes a `Source` of numbers."""
