"""The fault injector. `values`, `messages` and `records` are pure edits; the others apply them to a sandbox."""
