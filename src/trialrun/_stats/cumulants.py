"""A smooth stand-in for the total of many small draws: the normal curve, corrected for skew and kurtosis."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import NamedTuple

from trialrun._stats.strata import Stratum

# The Cornish-Fisher series stops rising in the far tails and for strong skew or kurtosis. Within these it rises.
_MAX_DEVIATIONS = 4.0
_MAX_SHAPE = 0.4


class Cumulants(NamedTuple):
    """The first four cumulants of a total. Those of independent totals add."""

    mean: float
    variance: float
    third: float
    fourth: float


def cumulants_of(stratum: Stratum, unit: int) -> Cumulants:
    """The exact cumulants of a draw without replacement, with values measured in `unit`."""
    size, drawn, total = len(stratum.values), stratum.drawn, sum(stratum.values)
    squares = cubes = fourth_powers = 0.0
    for value in stratum.values:
        deviation = (value * size - total) / (size * unit)
        square = deviation * deviation
        squares += square
        cubes += square * deviation
        fourth_powers += square * square
    # The chances that one, two, three and four given values are all drawn.
    one, two, three, four = (math.perm(drawn, count) / (math.perm(size, count) or 1) for count in (1, 2, 3, 4))
    variance = (one - two) * squares
    third = (one - 3 * two + 2 * three) * cubes
    fourth_moment = (one - 7 * two + 12 * three - 6 * four) * fourth_powers
    fourth_moment += 3 * (two - 2 * three + four) * squares * squares
    return Cumulants(total * drawn / (size * unit), variance, third, fourth_moment - 3 * variance * variance)


class SmoothTotal:
    """The sum of independent totals, by the Cornish-Fisher expansion. It is accurate when none of them dominates."""

    def __init__(self, parts: Iterable[Cumulants]) -> None:
        self._mean, variance, third, fourth = map(math.fsum, zip(*parts, strict=True))
        self._spread = math.sqrt(variance)
        self._skew = _clipped(third / variance / self._spread, _MAX_SHAPE)
        self._kurtosis = _clipped(fourth / variance / variance, _MAX_SHAPE)

    def chance_up_to(self, limit: float) -> float:
        deviations = (limit - self._mean) / self._spread
        z = _clipped(deviations, _MAX_DEVIATIONS)
        correction = self._skew * (z * z - 1) / 6 + self._kurtosis * z * (z * z - 3) / 24
        correction -= self._skew * self._skew * z * (4 * z * z - 7) / 36
        return math.erfc((correction - deviations) / math.sqrt(2)) / 2


def _clipped(value: float, bound: float) -> float:
    return max(-bound, min(bound, value))
