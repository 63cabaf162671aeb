"""`identity-eval profile`."""


def profile() -> None:
    """Not built yet."""
    raise NotImplementedError
