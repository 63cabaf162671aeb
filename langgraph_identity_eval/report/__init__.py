"""Scores in, a Report out."""
