"""The estimates, held against exact answers in the tail where the gate decides."""

import itertools
import random

import numpy as np
import pytest
from scipy import signal, stats

from trialrun._stats.cumulants import Cumulants, SmoothTotal, cumulants_of
from trialrun._stats.resampling import estimated_chance
from trialrun._stats.strata import Problem, Stratum


def random_strata(kinds: int, *, size: int, drawn: int, repeats: int = 1, power: float = 1) -> dict[Stratum, int]:
    rng = random.Random(size)
    pools = [sorted(round(40 * rng.random() ** power) for _ in range(size)) for _ in range(kinds)]
    return {Stratum(tuple(value - pool[0] for value in pool), drawn): repeats for pool in pools if pool[0] != pool[-1]}


def exact_tail(strata: dict[Stratum, int], near: float) -> tuple[int, float]:
    """The lowest limit whose chance reaches `near`, and that chance."""
    chances = np.ones(1)
    for stratum, repeats in strata.items():
        ways = np.zeros((stratum.drawn + 1, stratum.highest_total + 1))
        ways[0, 0] = 1
        for value in stratum.values:
            ways[1:, value:] += ways[:-1, : ways.shape[1] - value].copy()
        for _ in range(repeats):
            chances = signal.convolve(chances, ways[-1] / ways[-1].sum())
    running = chances.cumsum()
    limit = int(running.searchsorted(near))
    return limit, float(running[limit])


SMOOTH = {
    "single runs": random_strata(30, size=2, drawn=1, repeats=20),
    "ten runs": random_strata(40, size=20, drawn=10, repeats=2),
    "skewed left": random_strata(20, size=11, drawn=1, repeats=60, power=0.2),
    "skewed right": random_strata(20, size=11, drawn=1, repeats=20, power=8),
    "rare failures on a coarse grid": {Stratum((0, *[1] * 10), 1): 250},
}
RESAMPLED = {
    "a few cases": random_strata(5, size=6, drawn=3),
    "one case of several blocks": random_strata(1, size=35, drawn=12),
    "a few cases that dwarf the rest": {Stratum((0, 0, 900, 900), 2): 5, Stratum((0, 1, 3), 1): 300},
    "more lumpy cases than the budget": random_strata(32, size=20, drawn=10, power=8),
}


@pytest.mark.parametrize("near", [0.5, 0.01, 0.001])
@pytest.mark.parametrize("name", SMOOTH)
def test_the_smooth_curve_is_within_6_percent(name: str, near: float) -> None:
    limit, expected = exact_tail(SMOOTH[name], near)
    assert estimated_chance(Problem(SMOOTH[name], limit)) == pytest.approx(expected, rel=0.06)


@pytest.mark.parametrize("name", RESAMPLED)
def test_resampling_is_within_its_sampling_error(name: str) -> None:
    limit, expected = exact_tail(RESAMPLED[name], 0.005)
    three_standard_errors = 3 * (expected / 50_000) ** 0.5
    assert estimated_chance(Problem(RESAMPLED[name], limit)) == pytest.approx(expected, abs=three_standard_errors)


@pytest.mark.parametrize(("size", "drawn"), [(2, 1), (3, 1), (3, 2), (4, 2), (9, 2), (9, 6), (12, 6)])
def test_cumulants_match_enumeration(size: int, drawn: int) -> None:
    values = tuple(index**3 for index in range(size))
    totals = [sum(draw) / 7 for draw in itertools.combinations(values, drawn)]
    second, third, fourth = stats.moment(totals, [2, 3, 4])
    expected = (np.mean(totals), second, third, fourth - 3 * second**2)
    assert cumulants_of(Stratum(values, drawn), unit=7) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(("third", "fourth"), list(itertools.product([-3, -0.2, 0, 0.2, 3], [-2, 0, 9])))
def test_the_smooth_curve_never_falls(third: float, fourth: float) -> None:
    total = SmoothTotal([Cumulants(0, 1, third, fourth)])
    chances = [total.chance_up_to(tenths / 10) for tenths in range(-100, 100)]
    assert chances == sorted(chances)
