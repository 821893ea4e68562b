"""95% confidence intervals for pass rates and mean scores."""

from __future__ import annotations

import math

_Z = 1.959963984540054


def wilson(passes: float, trials: int) -> tuple[float, float]:
    """The 95% Wilson interval for a pass rate. `passes` may be a sum of scores from 0 to 1."""
    if trials < 1:
        raise ValueError(f"An interval needs at least one trial, but got {trials!r}.")
    if not 0 <= passes <= trials:
        raise ValueError(f"passes must be from 0 to the number of trials ({trials}), but got {passes!r}.")
    centre = (passes + _Z**2 / 2) / (trials + _Z**2)
    margin = _Z * math.sqrt(passes * (trials - passes) / trials + _Z**2 / 4) / (trials + _Z**2)
    # Rounding would otherwise leave a perfect record just outside its own interval.
    low = 0.0 if passes == 0 else max(0.0, centre - margin)
    high = 1.0 if passes == trials else min(1.0, centre + margin)
    return low, high
