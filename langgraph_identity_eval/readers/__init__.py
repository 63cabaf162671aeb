"""Threads, logs and traces in; turns out, each source saying what it could not show."""
