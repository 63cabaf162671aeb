"""Manipulation tactics and the adversary."""
