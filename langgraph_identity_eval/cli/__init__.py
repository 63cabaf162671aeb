"""The `identity-eval` command. Each verb loads the rest of the package only when it runs."""

from .app import main

__all__ = ["main"]
