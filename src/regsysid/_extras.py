"""Packages that an extra brings, with a message for those who lack them."""

from typing import Any

from regsysid._errors import RegsysidError


def python_control() -> Any:
    """The ``control`` module."""
    try:
        import control
    except ImportError:
        raise RegsysidError("This needs python-control: pip install control.") from None
    return control
