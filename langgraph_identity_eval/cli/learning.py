"""`identity-eval learning`."""


def learning() -> None:
    """Not built yet."""
    raise NotImplementedError
