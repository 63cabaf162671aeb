"""`identity-eval audit`."""


def audit() -> None:
    """Not built yet."""
    raise NotImplementedError
