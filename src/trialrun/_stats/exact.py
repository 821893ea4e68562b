"""The exact chance of a low total, where that is cheap: by convolution on a grid, or by meeting in the middle."""

from __future__ import annotations

import itertools
import math
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from trialrun._stats.strata import Problem, Stratum

# Each budget is a few tenths of a second. They count work and not time, so every machine picks the same method.
_COUNTING_BUDGET = 2_000_000
_CONVOLUTION_BUDGET = 300_000_000
_ENUMERATION_BUDGET = 600_000

# Chances on the grid are fixed-point numbers. A slot has room for the product of two.
_FRACTION_BITS = 79
_SLOT_BYTES = 20
# Further out than this many standard deviations, a bell curve is below the smallest fixed-point number.
_REACH = 10


def exact_chance(problem: Problem) -> float | None:
    """The chance of a total at or under the limit, or None when working it out would be slow."""
    only_pass_counts = all(stratum.values[-1] == 1 for stratum in problem.strata)
    if not only_pass_counts and not _cheap_to_count(problem):
        return None
    if only_pass_counts or _cheap_to_convolve(problem):
        return _convolve(problem)
    return _meet_in_the_middle(problem)


def _ways_by_total(stratum: Stratum) -> dict[int, int]:
    """How many of the possible draws give each total."""
    ways = {(stratum.drawn, 0): 1}
    values_left = len(stratum.values)
    for value, copies in Counter(stratum.values).items():
        values_left -= copies
        extended: defaultdict[tuple[int, int], int] = defaultdict(int)
        for (wanted, total), count in ways.items():
            for taken in range(max(0, wanted - values_left), min(wanted, copies) + 1):
                extended[wanted - taken, total + taken * value] += count * math.comb(copies, taken)
        ways = extended
    return {total: count for (_, total), count in ways.items()}


def _cheap_to_count(problem: Problem) -> bool:
    return all(work <= _COUNTING_BUDGET for work in itertools.accumulate(map(_counting_work, problem.strata)))


def _counting_work(stratum: Stratum) -> int:
    """An upper bound on the steps that `_ways_by_total` takes."""
    step, drawn = math.gcd(*stratum.values), stratum.drawn
    all_draws = math.comb(len(stratum.values), drawn)
    work, states = 0, 1
    for value, copies in Counter(stratum.values).items():
        moves = states * (1 if value == stratum.values[-1] else min(copies, drawn) + 1)
        work += states + moves
        states = min(moves, all_draws, (drawn + 1) * (drawn * value // step + 2) // 2)
    return work


class _Grid(NamedTuple):
    """The chances of the totals `start`, `start + 1` and so on, each rounded down to fixed point."""

    start: int
    chances: list[int]


def _cheap_to_convolve(problem: Problem) -> bool:
    span = sum(stratum.highest_total * repeats for stratum, repeats in problem.strata.items())
    spread = math.isqrt(sum(_variance(stratum) * repeats for stratum, repeats in problem.strata.items()))
    width = min(span, 2 * _REACH * spread + max(stratum.highest_total for stratum in problem.strata))
    return width**2 * (len(problem.strata).bit_length() + 1) <= _CONVOLUTION_BUDGET


def _variance(stratum: Stratum) -> int:
    """The variance of the stratum's total, rounded up."""
    size, drawn = len(stratum.values), stratum.drawn
    scatter = size * sum(value * value for value in stratum.values) - sum(stratum.values) ** 2
    return scatter * drawn * (size - drawn) // (size * size * (size - 1)) + 1


def _convolve(problem: Problem) -> float:
    grids = [_repeated(_grid(stratum), repeats) for stratum, repeats in problem.strata.items()]
    total = _combined(grids)
    # Taking the complement counts all that was rounded away as low, so the answer errs upward, by under 1e-15.
    above = sum(total.chances[max(0, problem.limit + 1 - total.start) :])
    return ((1 << _FRACTION_BITS) - above) / (1 << _FRACTION_BITS)


def _grid(stratum: Stratum) -> _Grid:
    ways = _ways_by_total(stratum)
    all_ways, totals = sum(ways.values()), range(min(ways), max(ways) + 1)
    return _trimmed(totals.start, [(ways.get(total, 0) << _FRACTION_BITS) // all_ways for total in totals])


def _repeated(grid: _Grid, times: int) -> _Grid:
    if times == 1:
        return grid
    half = _repeated(grid, times // 2)
    doubled = _added(half, half)
    return _added(doubled, grid) if times % 2 else doubled


def _combined(grids: list[_Grid]) -> _Grid:
    if len(grids) == 1:
        return grids[0]
    return _added(_combined(grids[::2]), _combined(grids[1::2]))


def _added(first: _Grid, second: _Grid) -> _Grid:
    """Convolve by multiplying two long integers that hold a chance in each slot, which moves the loop into C."""
    length = (len(first.chances) + len(second.chances) - 1) * _SLOT_BYTES
    product = (_packed(first) * _packed(second)).to_bytes(length, "little")
    slots = (product[offset : offset + _SLOT_BYTES] for offset in range(0, length, _SLOT_BYTES))
    return _trimmed(first.start + second.start, [int.from_bytes(slot, "little") >> _FRACTION_BITS for slot in slots])


def _packed(grid: _Grid) -> int:
    return int.from_bytes(b"".join([chance.to_bytes(_SLOT_BYTES, "little") for chance in grid.chances]), "little")


def _trimmed(start: int, chances: list[int]) -> _Grid:
    kept = [index for index, chance in enumerate(chances) if chance]
    return _Grid(start + kept[0], chances[kept[0] : kept[-1] + 1])


def _meet_in_the_middle(problem: Problem) -> float | None:
    """List the totals of two halves of the cases, and count the low pairs without forming them."""
    halves, work = [{0: 1}, {0: 1}], 0
    for stratum, repeats in problem.strata.items():
        ways = _ways_by_total(stratum)
        for _ in range(repeats):
            halves.sort(key=len)
            work += len(halves[0]) * len(ways)
            if work > _ENUMERATION_BUDGET:
                return None
            halves[0] = _ways_of_both(halves[0], ways)
    first, second = halves
    totals = sorted(second)
    ways_up_to = [0, *itertools.accumulate(second[total] for total in totals)]
    low = sum(count * ways_up_to[bisect_right(totals, problem.limit - total)] for total, count in first.items())
    return low / (sum(first.values()) * ways_up_to[-1])


def _ways_of_both(first: Mapping[int, int], second: Mapping[int, int]) -> dict[int, int]:
    ways: defaultdict[int, int] = defaultdict(int)
    for total, count in first.items():
        for other_total, other_count in second.items():
            ways[total + other_total] += count * other_count
    return ways
