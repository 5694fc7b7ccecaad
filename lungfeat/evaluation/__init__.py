"""Splits, scores, intervals and comparisons, as plain data."""
