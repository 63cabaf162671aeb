"""`identity-eval blame`."""


def blame() -> None:
    """Not built yet."""
    raise NotImplementedError
