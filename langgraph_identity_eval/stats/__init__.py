"""Intervals and tests. Numbers in, numbers out."""
