"""`identity-eval compare`."""


def compare() -> None:
    """Not built yet."""
    raise NotImplementedError
