"""`identity-eval review`."""


def review() -> None:
    """Not built yet."""
    raise NotImplementedError
