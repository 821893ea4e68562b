"""95% confidence intervals for pass rates and mean scores."""

from __future__ import annotations

import itertools
import math
import statistics
from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

from trialrun._stats.scores import check_scores

_Z = 1.959963984540054
# Case means that are equal on paper, such as those of (0.1, 0.2) and (0.3, 0), can differ in their last bits.
_ROUNDING_NOISE = 1e-12
# The search for the best cap: steps of this ratio, and then so many halvings of a step.
_CAP_RATIO = 1.05
_BISECTIONS = 30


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
    """Average each case's trial scores, then the cases. The interval counts cases, or the trials of a single one.

    A higher score never lowers either bound. Where each case scores 0 or 1, the interval is Wilson's.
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
    if set(case_means) <= {0, 1}:
        low, high = wilson(math.fsum(case_means), len(cases))
    else:
        low, high = _lower_bound(case_means), 1 - _lower_bound([1 - each for each in case_means])
    return Estimate(mean, stderr if stderr >= _ROUNDING_NOISE else 0.0, low, high)


def _lower_bound(scores: Sequence[float]) -> float:
    """Wilson's bound, carried over to graded scores.

    A t interval takes the sample's spread for the truth, and ten good scores say little of how often a case scores 0.
    This asks how many zeros could be mixed into the scores before their mean would be a surprise. That comes to
    Wilson's bound on a scale whose top is the mean square over the mean.

    One very high score adds more spread than it adds to the mean, and would lower the bound. So the result is the best
    bound that any cap on the scores gives.
    """
    rising, count = sorted(scores), len(scores)
    sums = [0.0, *itertools.accumulate(rising)]
    squares = [0.0, *itertools.accumulate(score * score for score in rising)]

    def capped_at(cap: float) -> tuple[float, bool]:
        """The bound, and whether it rises with the cap, which is the sign of its derivative."""
        under = bisect_left(rising, cap)
        total, square = sums[under] + (count - under) * cap, squares[under] + (count - under) * cap * cap
        mean, top = total / count, square / total
        bound = top * wilson(min(total / top, count), count)[0]
        return bound, 2 * mean * (top - bound) > (mean - bound) * (2 * cap - top)

    caps = {score for score in rising if score > _ROUNDING_NOISE}
    # The bound may rise, fall and rise again in a wide gap between two scores.
    step = min(caps, default=1.0)
    while (step := step * _CAP_RATIO) < rising[-1]:
        caps.add(step)
    tried = {cap: capped_at(cap) for cap in sorted(caps)}
    bounds = [bound for bound, _ in tried.values()]
    for low, high in itertools.pairwise(tried):
        if tried[low][1] and not tried[high][1]:
            for _ in range(_BISECTIONS):
                middle = (low + high) / 2
                low, high = (middle, high) if capped_at(middle)[1] else (low, middle)
            bounds.append(capped_at(low)[0])
    return max(bounds, default=0.0)
