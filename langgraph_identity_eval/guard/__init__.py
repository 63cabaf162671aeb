"""The rules in a live graph: a call that would break one is blocked, put to a person, or only recorded."""

from .middleware import guard_middleware
from .node import guard_node

__all__ = ["guard_middleware", "guard_node"]
