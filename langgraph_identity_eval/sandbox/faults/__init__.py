"""Fault injection: one module for each target, and `inject` to apply them. The kinds are in `schema/fault.py`."""
