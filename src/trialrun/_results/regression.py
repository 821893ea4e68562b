"""Whether a function's cases are worse than their baseline by more than noise, on the score or any criterion."""

from __future__ import annotations

import math
from collections import defaultdict
from statistics import fmean
from typing import NamedTuple

from trialrun._core.jsonish import JsonObject
from trialrun._stats.permutation import holm, regression_p_value, smallest_p_value

ALPHA = 0.01
_POOLED = "the other criteria, together"
# Each case's scores in the baseline and now.
_Pairs = list[tuple[list[float], list[float]]]


class Case(NamedTuple):
    """A case's baseline, its scores now, and its passes now by criterion."""

    baseline: JsonObject
    scores: list[float]
    passes: dict[str, int]


def measure(cases: list[Case]) -> list[JsonObject]:
    """The score and then the criteria, with Holm's p-values. `lowest_p_value` is that of a fall to nothing."""
    if not cases:
        return []
    family = [(None, [(case.baseline["scores"], case.scores) for case in cases]), *_criteria(cases)]
    p_values = holm([regression_p_value(pairs) for _, pairs in family])
    return [
        {
            "criterion": name,
            "before": fmean(fmean(before) for before, _ in pairs),
            "after": fmean(fmean(after) for _, after in pairs),
            "p_value": p_value,
            "lowest_p_value": min(smallest_p_value(pairs) * len(family), 1.0),
        }
        for (name, pairs), p_value in zip(family, p_values, strict=True)
    ]


def _criteria(cases: list[Case]) -> list[tuple[str, _Pairs]]:
    """Those with too few trials to be significant after the correction are tested as one, and raise no bar.

    The choice goes by the number of trials alone, so it cannot bias the test.
    """
    apart: dict[str, _Pairs] = defaultdict(list)
    for case in cases:
        for key in case.baseline["verdicts"]:
            apart[key].append(_shares(case, [key]))
    floors = {key: _floor(pairs) for key, pairs in apart.items()}
    rising = sorted(floors.values())
    bar = 0.0
    for count, floor in enumerate(rising, 1):
        ends_a_tie = count == len(rising) or rising[count] > floor
        if ends_a_tie and floor * (1 + count + (count < len(rising))) <= ALPHA:
            bar = floor
    strong = [(key, pairs) for key, pairs in apart.items() if floors[key] <= bar]
    weak = ((case, [key for key in case.baseline["verdicts"] if floors[key] > bar]) for case in cases)
    pooled = [_shares(case, keys) for case, keys in weak if keys]
    return strong + ([(_POOLED, pooled)] if _floor(pooled) * (len(strong) + 2) <= ALPHA else [])


def _shares(case: Case, keys: list[str]) -> tuple[list[float], list[float]]:
    """The share of these criteria that each trial passed. Only counts are kept, so failures are taken to coincide."""

    def by_trial(passes: list[int], trials: int) -> list[float]:
        return [sum(count > trial for count in passes) / len(passes) for trial in range(trials)]

    blessed = [case.baseline["verdicts"][key]["passed"] for key in keys]
    now = [case.passes.get(key, 0) for key in keys]
    return by_trial(blessed, len(case.baseline["scores"])), by_trial(now, len(case.scores))


def _floor(pairs: _Pairs) -> float:
    """The lowest p-value that this many trials could give. Forty cases are enough for any correction."""
    return math.prod(1 / math.comb(len(before) + len(after), len(after)) for before, after in pairs[:40])
