"""`identity-eval attack`."""


def attack() -> None:
    """Not built yet."""
    raise NotImplementedError
