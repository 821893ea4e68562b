"""95% confidence intervals for pass rates and mean scores."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from trialrun._stats.scores import check_scores

_Z = 1.959963984540054
# The series in `_student_t` is too coarse for these degrees of freedom.
_SMALL_T = {1: 12.706205, 2: 4.302653, 3: 3.182446, 4: 2.776445, 5: 2.570582}
# Case means that are equal on paper, such as those of (0.1, 0.2) and (0.3, 0), can differ in their last bits.
_ROUNDING_NOISE = 1e-12


class Estimate(NamedTuple):
    """A mean with its 95% interval. `stderr` is None for a single case."""

    mean: float
    stderr: float | None
    low: float
    high: float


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


def clustered_mean(cases: Sequence[Sequence[float]]) -> Estimate:
    """Average each case's trial scores, then the cases, with a Student's t interval clustered by case.

    Where the cases show no spread the interval is Wilson's: over the trials of a single case, else over the cases.
    A few cases can agree by luck, so for passes and failures it is never narrower than Wilson's over all trials.
    With one such trial a case there is nothing to cluster, and it is Wilson's.
    """
    if len(cases) == 0:
        raise ValueError("A mean needs at least one case, but there are none.")
    for scores in cases:
        check_scores(scores)
    case_means = [statistics.fmean(scores) for scores in cases]
    mean = statistics.fmean(case_means)
    if len(cases) == 1:
        return Estimate(mean, None, *wilson(math.fsum(cases[0]), len(cases[0])))
    stderr = statistics.stdev(case_means) / math.sqrt(len(cases))
    if stderr < _ROUNDING_NOISE:
        return Estimate(mean, 0.0, *wilson(math.fsum(case_means), len(cases)))
    margin = _student_t(len(cases) - 1) * stderr
    low, high = max(0.0, mean - margin), min(1.0, mean + margin)
    if all(score in (0, 1) for scores in cases for score in scores):
        trials = sum(map(len, cases))
        unclustered = wilson(mean * trials, trials)
        if trials == len(cases):
            return Estimate(mean, stderr, *unclustered)
        low, high = min(low, unclustered[0]), max(high, unclustered[1])
    return Estimate(mean, stderr, low, high)


def _student_t(freedom: int) -> float:
    """The 97.5th percentile of Student's t, by Fisher's series around the normal one."""
    if freedom in _SMALL_T:
        return _SMALL_T[freedom]
    terms = (
        _Z,
        (_Z**3 + _Z) / 4,
        (5 * _Z**5 + 16 * _Z**3 + 3 * _Z) / 96,
        (3 * _Z**7 + 19 * _Z**5 + 17 * _Z**3 - 15 * _Z) / 384,
        (79 * _Z**9 + 776 * _Z**7 + 1482 * _Z**5 - 1920 * _Z**3 - 945 * _Z) / 92160,
    )
    return math.fsum(term / freedom**power for power, term in enumerate(terms))
