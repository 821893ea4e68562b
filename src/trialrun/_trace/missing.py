"""`MISSING`, for an argument that a model left out."""

from __future__ import annotations


class _Missing:
    """Matches an argument that was left out."""

    def __repr__(self) -> str:
        return "MISSING"

    def __reduce__(self) -> str:
        """So that a copy is the same object."""
        return "MISSING"


MISSING = _Missing()
"""In a check on tool calls, it matches an argument that the model left out. One sent as null is `None`."""
