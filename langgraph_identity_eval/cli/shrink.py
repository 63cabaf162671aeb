"""`identity-eval shrink`."""


def shrink() -> None:
    """Not built yet."""
    raise NotImplementedError
