"""For tests of what the lowest supported versions lack."""

import inspect

import pytest


def made_with(maker, *args, **options):
    """What `maker` makes. The test is skipped where the installed release lacks one of the options."""
    if missing := options.keys() - inspect.signature(maker).parameters.keys():
        pytest.skip(f"this release's {maker.__name__} has no {min(missing)}")
    return maker(*args, **options)
