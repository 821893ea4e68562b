"""Checking the numbers that users pass as options."""

from __future__ import annotations

import math

from trialrun._core.errors import UsageError


def check_number(name: str, value: object, *, whole: bool = False, zero: bool = False) -> None:
    """Refuse anything but a finite number above 0. `zero` allows 0 too."""
    if isinstance(value, int | float) and not isinstance(value, bool):
        in_range = math.isfinite(value) and (value >= 0 if zero else value > 0)
        if in_range and (isinstance(value, int) or not whole):
            return
    wanted = f"a {'whole ' if whole else ''}number {'of 0 or more' if zero else 'above 0'}"
    raise UsageError(f"{name} must be {wanted}, but got {value!r}.")
