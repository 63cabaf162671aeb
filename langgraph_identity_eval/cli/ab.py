"""`identity-eval ab`."""


def ab() -> None:
    """Not built yet."""
    raise NotImplementedError
