"""`identity-eval calibrate`."""


def calibrate() -> None:
    """Not built yet."""
    raise NotImplementedError
