"""Whether scores fell by more than noise: a one-sided permutation test, stratified by case."""

from __future__ import annotations

import itertools
import math
import sys
from collections import Counter
from collections.abc import Sequence

from trialrun._stats.exact import exact_chance
from trialrun._stats.resampling import estimated_chance
from trialrun._stats.scores import check_scores
from trialrun._stats.strata import restate, to_units

_SMALLEST_P = sys.float_info.min


def regression_p_value(cases: Sequence[tuple[Sequence[float], Sequence[float]]]) -> float:
    """How often noise alone would lower the sum of the case means this far. Each case is (baseline, current) scores.

    It is exact for scores of 0 and 1 with the same runs throughout, and wherever else that is cheap. Otherwise it is
    resampled from a fixed seed, or for large suites approximated from the exact first four cumulants. It ignores the
    order of cases and trials, and is never 0. Below about 0.00002 an estimate only means "at least this rare".
    """
    for baseline, current in cases:
        check_scores(baseline)
        check_scores(current)
    problem = restate(cases)
    if problem.limit >= sum(stratum.highest_total * repeats for stratum, repeats in problem.strata.items()):
        return 1.0
    exact = exact_chance(problem)
    return max(_SMALLEST_P, estimated_chance(problem) if exact is None else exact)


def smallest_p_value(cases: Sequence[tuple[Sequence[float], Sequence[float]]]) -> float:
    """The exact p-value had every current trial scored 0."""
    shapes = Counter((len(before) - to_units(before).count(0), len(before), len(now)) for before, now in cases)
    return _collapse_p_value([(*shape, repeats) for shape, repeats in shapes.items()])


def runs_needed(cases: Sequence[Sequence[float]], threshold: float) -> int | None:
    """The fewest runs per case at which a total collapse would give a p-value of `threshold` or less.

    Each case keeps its share of trials that score above 0, rounded down to whole trials. None when no trial does.
    """
    if not _SMALLEST_P <= threshold < 1:
        raise ValueError(f"The threshold must be above 0 and below 1, but got {threshold!r}.")
    tallies = _tally(cases)
    if not any(scoring for scoring, _ in tallies):
        return None

    def p_value_with(runs: int) -> float:
        return _collapse_p_value([(scoring * runs // had, runs, runs, n) for (scoring, had), n in tallies.items()])

    return next(runs for runs in itertools.count(1) if p_value_with(runs) <= threshold)


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's adjusted p-values, in the order given. Compare each with the threshold meant for the whole family."""
    for p_value in p_values:
        if not 0 <= p_value <= 1:
            raise ValueError(f"A p-value must be from 0 to 1, but got {p_value!r}.")
    adjusted, highest = [0.0] * len(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = max(highest, p_values[index] * (len(p_values) - rank))
        adjusted[index] = min(1.0, highest)
    return adjusted


def _tally(cases: Sequence[Sequence[float]]) -> Counter[tuple[int, int]]:
    """Count the cases by their trials that scored above 0, and their runs."""
    for scores in cases:
        check_scores(scores)
    return Counter((len(scores) - to_units(scores).count(0), len(scores)) for scores in cases)


def _collapse_p_value(shapes: Sequence[tuple[int, int, int, int]]) -> float:
    """Only a deal that leaves every scoring trial in the baseline is as extreme as a collapse.

    Each shape is a case's scoring trials, its trials before and now, and how many cases are like that.
    """
    extreme: int = math.prod(math.perm(before, scoring) ** repeats for scoring, before, _, repeats in shapes)
    possible: int = math.prod(math.perm(before + now, scoring) ** repeats for scoring, before, now, repeats in shapes)
    return max(_SMALLEST_P, extreme / possible)
