"""Restates a stratified permutation test in whole numbers.

With a case's scores pooled, its difference of means depends only on the sum of those dealt to the current run: it is
a constant less that sum times `1/baseline_runs + 1/current_runs`. So the p-value is the chance that drawing without
replacement from each case's weighted scores gives a total no higher than the one observed.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import NamedTuple

# Scores of up to six decimals, and fractions such as thirds and sevenths, are whole numbers on this scale.
_SCALE = math.lcm(10**6, *range(1, 23))


class Stratum(NamedTuple):
    """One case: `drawn` of the sorted `values`, which start at 0, go to the current run."""

    values: tuple[int, ...]
    drawn: int

    @property
    def highest_total(self) -> int:
        return sum(self.values[-self.drawn :])


class Problem(NamedTuple):
    """The p-value is the chance that the draws total `limit` or less. `strata` counts the cases of each kind."""

    strata: dict[Stratum, int]
    limit: int


def to_units(scores: Iterable[float]) -> list[int]:
    """Scores as whole numbers, so that sums that tie on paper tie here."""
    return [round(float(score) * _SCALE) for score in scores]


def restate(cases: Iterable[tuple[Sequence[float], Sequence[float]]]) -> Problem:
    """Pool, weight and group the cases in a fixed order, leaving out those whose scores are all the same."""
    pooled: Counter[Stratum] = Counter()
    limits: Counter[tuple[int, int]] = Counter()
    for baseline, current in cases:
        drawn = to_units(current)
        values = sorted(to_units(baseline) + drawn)
        if values[0] != values[-1]:
            pooled[Stratum(tuple([value - values[0] for value in values]), len(drawn))] += 1
            # A unit of slack for each value keeps the ties between scores that the scale had to round.
            limits[len(values), len(drawn)] += sum(drawn) - values[0] * len(drawn) + len(values)
    weights = _whole_weights(limits)
    step = math.gcd(*(math.gcd(*values) * weights[len(values), drawn] for values, drawn in pooled)) or 1
    strata = {}
    for (shifted, count), repeats in sorted(pooled.items()):
        weight = weights[len(shifted), count]
        strata[Stratum(tuple([value * weight // step for value in shifted]), count)] = repeats
    return Problem(strata, sum(limit * weights[shape] for shape, limit in limits.items()) // step)


def _whole_weights(shapes: Iterable[tuple[int, int]]) -> dict[tuple[int, int], int]:
    weights = {(size, drawn): Fraction(1, size - drawn) + Fraction(1, drawn) for size, drawn in shapes}
    denominator = math.lcm(*(weight.denominator for weight in weights.values()))
    return {shape: int(weight * denominator) for shape, weight in weights.items()}
