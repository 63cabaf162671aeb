"""`identity-eval faults`."""


def faults() -> None:
    """Not built yet."""
    raise NotImplementedError
