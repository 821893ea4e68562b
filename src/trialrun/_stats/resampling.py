"""Estimates the chance of a low total where the exact one is out of reach.

Cases are resampled from a fixed seed. When there are too many for that, only those large enough to make the total
lumpy are, and a smooth curve with the right first four cumulants stands in for the rest.
"""

from __future__ import annotations

import functools
import itertools
import math
import random
from bisect import bisect_right
from collections.abc import Callable, Sequence

from trialrun._stats.cumulants import Cumulants, SmoothTotal, cumulants_of
from trialrun._stats.strata import Problem, Stratum

# One random number deals a whole block of a case's values.
_BLOCK = 10
_DRAW_BUDGET = 3_000_000
_MIN_RESAMPLES = 50_000
_MAX_RESAMPLES = 200_000
_MAX_BLOCKS = _DRAW_BUDGET // _MIN_RESAMPLES
# A total is smooth when its standard deviation is this many times the range of any one case's values.
_SMOOTH_RATIO = 4


def estimated_chance(problem: Problem) -> float:
    """The chance of a total at or under the limit. The same problem always gives the same answer."""
    strata = [stratum for stratum, repeats in problem.strata.items() for _ in range(repeats)]
    strata.sort(key=lambda stratum: stratum.values[-1], reverse=True)
    if sum(map(_blocks, strata)) <= _MAX_BLOCKS:
        totals = _resample(strata)
        return (1 + sum(total <= problem.limit for total in totals)) / (1 + len(totals))
    return _partly_smoothed_chance(strata, problem.limit)


def _partly_smoothed_chance(strata: Sequence[Stratum], limit: int) -> float:
    unit = strata[0].values[-1]
    cumulants = {stratum: cumulants_of(stratum, unit) for stratum in set(strata)}
    parts = [cumulants[stratum] for stratum in strata]
    lumpy = _count_lumpy(strata, parts, unit)
    rest = SmoothTotal(parts[lumpy:])
    step = math.gcd(*itertools.chain.from_iterable(stratum.values for stratum in strata[lumpy:]))

    def chance_given(total: int) -> float:
        # The rest moves in whole steps, so the curve is read halfway between the last that fits and the next.
        return rest.chance_up_to((2 * ((limit - total) // step) + 1) * step / (2 * unit))

    if lumpy == 0:
        return chance_given(0)
    totals = _resample(strata[:lumpy])
    return (1 + math.fsum(map(chance_given, totals))) / (1 + len(totals))


def _count_lumpy(strata: Sequence[Stratum], parts: Sequence[Cumulants], unit: int) -> int:
    """How many of the widest strata to resample: enough to leave a smooth rest, as far as the budget goes."""
    variances_onward = list(itertools.accumulate(part.variance for part in reversed(parts)))[::-1]
    blocks_so_far = itertools.accumulate(map(_blocks, strata))
    return next(
        index
        for index, (stratum, variance, blocks) in enumerate(zip(strata, variances_onward, blocks_so_far, strict=True))
        if blocks > _MAX_BLOCKS or math.sqrt(variance) >= _SMOOTH_RATIO * (stratum.values[-1] / unit)
    )


def _blocks(stratum: Stratum) -> int:
    return math.ceil(len(stratum.values) / _BLOCK)


def _resample(strata: Sequence[Stratum]) -> list[int]:
    # Of the generator's methods, only random() is promised to give the same numbers in every Python version.
    uniform = random.Random(0).random
    totals = [0] * min(_MAX_RESAMPLES, _DRAW_BUDGET // sum(map(_blocks, strata)))
    for stratum in strata:
        totals = _add_draws(totals, stratum, uniform)
    return totals


def _add_draws(totals: list[int], stratum: Stratum, uniform: Callable[[], float]) -> list[int]:
    """Add an independent draw from the stratum to each total, choosing a subset of one block at a time."""
    wanted = [stratum.drawn] * len(totals)
    for start in range(0, len(stratum.values), _BLOCK):
        block = stratum.values[start : start + _BLOCK]
        values_after = len(stratum.values) - start - len(block)
        sums, sizes = _subset_sums(block), _subset_sums([1] * len(block))
        chances = {count: _cumulative_chances(len(block), values_after, count) for count in set(wanted)}
        subsets = [bisect_right(chances[count], uniform()) for count in wanted]
        totals = [total + sums[subset] for total, subset in zip(totals, subsets, strict=True)]
        if values_after:
            wanted = [count - sizes[subset] for count, subset in zip(wanted, subsets, strict=True)]
    return totals


def _subset_sums(values: Sequence[int]) -> list[int]:
    """The sum of every subset, indexed by its bit mask."""
    sums = [0]
    for value in values:
        sums += [total + value for total in sums]
    return sums


@functools.lru_cache(maxsize=128)
def _cumulative_chances(block_size: int, values_after: int, wanted: int) -> list[float]:
    """Each subset of a block is as likely as the ways to draw what is still wanted from the values after it."""
    ways = [math.comb(values_after, wanted - size) if size <= wanted else 0 for size in range(block_size + 1)]
    running = list(itertools.accumulate(ways[subset.bit_count()] for subset in range(1 << block_size)))
    return [count / running[-1] for count in running]
