"""A truncated sequential probability ratio test: stop repeating a test once the evidence is enough.

Recordings hold as many trials as a plan asked for, so a plan must be the same on every machine. Its boundaries are
integers, its logarithms come from `decimal`, and its floats meet only the operations that IEEE 754 fixes to the bit.
"""

from __future__ import annotations

import decimal
import functools
import itertools
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

FALSE_FAIL_RATE = 1 / 5000
MISS_RATE = 0.05
MAX_CAP = 1000

# Evidence is the log-likelihood ratio of healthy to broken, in whole units of this many to the nat.
_NAT = 1 << 16
# Far wider than the recursion's rounding error, so a rate that lands exactly on a limit always counts as over it.
_MARGIN = 1 - 1e-7
# Running into the cap may use this share of each error rate. More would shorten the cap and lengthen the usual run.
_CAP_SHARE = 0.5


class Characteristics(NamedTuple):
    """What a plan does to a test with a given true pass rate."""

    accept_chance: float
    expected_trials: float


@dataclass(frozen=True)
class SequentialPlan:
    """Tells a test that passes at the rate `healthy` from one that passes at `broken`, in at most `cap` trials.

    At `healthy` or better it rejects at most 1 time in 5,000. At `broken` or worse it rejects at least 95% of the time.
    """

    healthy: float = 0.9
    broken: float = 0.3
    cap: int = field(init=False, compare=False)
    _rule: _Rule = field(init=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        if not 0 <= self.broken < self.healthy <= 1:
            raise ValueError(
                "healthy and broken must be pass rates from 0 to 1, with broken the lower, "
                f"but got healthy={self.healthy!r} and broken={self.broken!r}."
            )
        rule = _quickest_rule(self.healthy, self.broken)
        object.__setattr__(self, "_rule", rule)
        object.__setattr__(self, "cap", rule.longest_run())

    def decide(self, passes: int, failures: int) -> bool | None:
        """True to accept, False to reject, None to run another trial.

        Ask after every trial, in trial order: the error rates hold for the first answer that is not None.
        """
        if passes < 0 or failures < 0:
            raise ValueError(f"Counts can't be negative, but got {passes} passes and {failures} failures.")
        if passes + failures >= self.cap:
            return self._rule.decide(passes, failures) is True
        return self._rule.decide(passes, failures)

    def characteristics(self, pass_rate: float) -> Characteristics:
        """The chance of accepting a test that truly passes at `pass_rate`, and the trials it takes on average."""
        if not 0 <= pass_rate <= 1:
            raise ValueError(f"A pass rate must be from 0 to 1, but got {pass_rate!r}.")
        return self._rule.characteristics(pass_rate)


@functools.lru_cache(maxsize=128)
def sequential_plan(healthy: float = 0.9, broken: float = 0.3) -> SequentialPlan:
    """The plan for these rates, built once."""
    return SequentialPlan(healthy, broken)


@dataclass(frozen=True)
class _Rule:
    """Stops when the evidence crosses a threshold, or when either count reaches its limit."""

    pass_weight: int
    failure_weight: int
    pass_limit: int
    failure_limit: int
    accept_threshold: int
    reject_threshold: int

    def decide(self, passes: int, failures: int) -> bool | None:
        evidence = passes * self.pass_weight - failures * self.failure_weight
        if failures >= self.failure_limit or evidence <= -self.reject_threshold:
            return False
        if passes >= self.pass_limit or evidence >= self.accept_threshold:
            return True
        return None

    def characteristics(self, pass_rate: float) -> Characteristics:
        accepted = expected_trials = 0.0
        for reached in self._walk(pass_rate):
            for decision, chance in reached:
                if decision is None:
                    expected_trials += chance
                elif decision:
                    accepted += chance
        return Characteristics(min(1.0, accepted), expected_trials)

    def longest_run(self) -> int:
        return sum(1 for _ in self._walk(0.5)) - 1

    def _walk(self, pass_rate: float) -> Iterator[list[tuple[bool | None, float]]]:
        """After 0, 1, 2... trials: the decision at each count of passes that can be reached, and its chance."""
        fewest_passes, chances = 0, [1.0]
        for trials in itertools.count():
            counts = range(fewest_passes, fewest_passes + len(chances))
            decisions = [self.decide(passes, trials - passes) for passes in counts]
            reached = list(zip(decisions, chances, strict=True))
            yield reached
            if None not in decisions:
                return
            fewest_passes += decisions.index(None)
            chances = _after_one_trial([chance for decision, chance in reached if decision is None], pass_rate)


def _quickest_rule(healthy: float, broken: float) -> _Rule:
    """Start from a rule that is sure to keep both error rates, then lower each threshold as far as they allow."""
    pass_limit, failure_limit = _count_limits(healthy, broken)
    pass_weight, failure_weight = _evidence_weights(healthy, broken)
    # By Ville's inequality, evidence of t nats misleads at most exp(-t) of the time. At 4 and 10 that is less than
    # what the count limits leave of each error rate.
    rule = _Rule(pass_weight, failure_weight, pass_limit, failure_limit, 4 * _NAT, 10 * _NAT)
    rule = _accept_sooner(rule, broken)
    rule = _reject_sooner(rule, healthy)
    # Rejecting sooner misses less, which leaves room to accept sooner again.
    return _accept_sooner(rule, broken)


def _accept_sooner(rule: _Rule, broken: float) -> _Rule:
    """A lower threshold here can only lower the false-fail rate, so only misses need watching."""

    def catches_enough(threshold: int) -> bool:
        return replace(rule, accept_threshold=threshold).characteristics(broken).accept_chance <= MISS_RATE * _MARGIN

    return replace(rule, accept_threshold=bisect_left(range(rule.accept_threshold), True, lo=1, key=catches_enough))


def _reject_sooner(rule: _Rule, healthy: float) -> _Rule:
    """A lower threshold here can only lower the miss rate, so only false fails need watching."""

    def rarely_fails(threshold: int) -> bool:
        accepted = replace(rule, reject_threshold=threshold).characteristics(healthy).accept_chance
        return 1 - accepted <= FALSE_FAIL_RATE * _MARGIN

    return replace(rule, reject_threshold=bisect_left(range(rule.reject_threshold), True, lo=1, key=rarely_fails))


def _count_limits(healthy: float, broken: float) -> tuple[int, int]:
    """The passes and the failures that settle the smallest fixed plan within the cap's share of the error rates."""
    if_healthy, if_broken = [1.0], [1.0]
    for trials in range(1, MAX_CAP + 1):
        if_healthy, if_broken = _after_one_trial(if_healthy, healthy), _after_one_trial(if_broken, broken)
        too_few = _counts_within(if_healthy, FALSE_FAIL_RATE * _CAP_SHARE)
        enough = _counts_within(if_broken[::-1], MISS_RATE * _CAP_SHARE)
        if too_few + enough > trials:
            return trials + 1 - enough, enough
    raise ValueError(
        f"healthy={healthy!r} and broken={broken!r} are too close: telling them apart could take more than "
        f"{MAX_CAP:,} trials. Move them further apart, or use a fixed number of runs."
    )


def _counts_within(chances: list[float], limit: float) -> int:
    """How many of the leading chances fit under `limit` together."""
    return bisect_left(list(itertools.accumulate(chances)), limit * _MARGIN)


def _after_one_trial(chances: list[float], pass_rate: float) -> list[float]:
    """Advance the chances of consecutive counts of passes by one trial."""
    fail_rate = 1 - pass_rate
    return [same * fail_rate + fewer * pass_rate for fewer, same in itertools.pairwise([0.0, *chances, 0.0])]


def _evidence_weights(healthy: float, broken: float) -> tuple[int, int]:
    """What one pass adds to the evidence, and what one failure takes away."""
    return _log_ratio(healthy, broken), _log_ratio(1 - broken, 1 - healthy)


def _log_ratio(larger: float, smaller: float) -> int:
    # An outcome that one side rules out has infinite weight. The floor makes it finite and still decisive.
    with decimal.localcontext(decimal.Context(prec=28, rounding=decimal.ROUND_HALF_EVEN, traps=[])):
        return round((decimal.Decimal(larger) / decimal.Decimal(max(smaller, 1e-100))).ln() * _NAT)
