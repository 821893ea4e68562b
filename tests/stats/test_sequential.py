import decimal
import itertools
import math
import random
from collections import Counter
from fractions import Fraction

import pytest
from scipy import stats

from trialrun._stats.sequential import SequentialPlan, sequential_plan


def endings(plan: SequentialPlan) -> dict[tuple[int, int], int]:
    """How many orders of outcomes stop at each (passes, failures), found through `decide` alone."""
    stopped, running = {}, Counter({(0, 0): 1})
    while running:
        following: Counter[tuple[int, int]] = Counter()
        for (passes, failures), orders in running.items():
            if plan.decide(passes, failures) is None:
                following.update({(passes + 1, failures): orders, (passes, failures + 1): orders})
            else:
                stopped[passes, failures] = orders
        running = following
    return stopped


def exact_characteristics(plan: SequentialPlan, pass_rate: float) -> tuple[Fraction, Fraction]:
    rate = Fraction(str(pass_rate))
    chances = {end: orders * rate ** end[0] * (1 - rate) ** end[1] for end, orders in endings(plan).items()}
    accepted = sum((chance for end, chance in chances.items() if plan.decide(*end)), Fraction())
    return accepted, sum((chance * sum(end) for end, chance in chances.items()), Fraction())


def random_rates(seed: int) -> tuple[float, float]:
    rng = random.Random(seed)
    broken = rng.randint(0, 750)
    return rng.randint(broken + 200, 1000) / 1000, broken / 1000


def test_the_default_boundaries_never_move_because_recordings_depend_on_them() -> None:
    plan = SequentialPlan()
    accepts = [(3, 0), (5, 1), (6, 2), (8, 3), (10, 4), (10, 5), (10, 6), (10, 7), (10, 8)]
    rejects = [(0, 5), (1, 5), (2, 6), (3, 6), (4, 7), (5, 7), (6, 8), (7, 8), (8, 9), (9, 9)]
    assert {end: plan.decide(*end) for end in endings(plan)} == {
        **dict.fromkeys(accepts, True),
        **dict.fromkeys(rejects, False),
    }


@pytest.mark.parametrize(
    ("healthy", "broken", "cap"), [(0.9, 0.3, 18), (0.95, 0.5, 23), (0.8, 0.3, 28), (0.99, 0.8, 55), (0.9, 0.7, 117)]
)
def test_caps(healthy: float, broken: float, cap: int) -> None:
    assert sequential_plan(healthy, broken).cap == cap


def test_a_healthy_test_takes_few_trials() -> None:
    assert exact_characteristics(SequentialPlan(), 0.9)[1] <= Fraction("4.3")


def test_the_smallest_fixed_plan_with_the_same_error_rates_takes_14() -> None:
    def is_enough(trials: int) -> bool:
        most_to_fail = range(trials)
        rarely_fails = stats.binom.cdf(most_to_fail, trials, 0.9) <= 1 / 5000
        return bool(any(rarely_fails & (stats.binom.cdf(most_to_fail, trials, 0.3) >= 0.95)))

    assert next(filter(is_enough, itertools.count(1))) == 14


ORDINARY = [(0.9, 0.3), (0.95, 0.5), (0.8, 0.3), (0.99, 0.8), (0.9, 0.7), (0.6, 0.45)]
EXTREME = [(1, 0), (1, 0.99), (0.5, 0), (0.02, 0), (1 - 1e-15, 0.5), (0.5, 1e-200)]
ON_A_LIMIT = [(1, 0.05), (1, 0.025), (0.9998, 0), (0.9999, 0.05), (0.99, 0)]


@pytest.mark.parametrize(("healthy", "broken"), [*ORDINARY, *EXTREME, *ON_A_LIMIT, *map(random_rates, range(25))])
def test_error_rates_and_cap_hold_in_exact_arithmetic(healthy: float, broken: float) -> None:
    plan = sequential_plan(healthy, broken)
    assert 1 - exact_characteristics(plan, healthy)[0] <= Fraction(1, 5000)
    assert exact_characteristics(plan, broken)[0] <= Fraction(1, 20)
    assert max(map(sum, endings(plan))) == plan.cap
    for trials in (plan.cap, plan.cap + 3):
        assert None not in [plan.decide(passes, trials - passes) for passes in range(trials + 1)]


@pytest.mark.parametrize(("healthy", "broken"), ORDINARY[:5])
def test_a_pass_in_place_of_a_failure_never_hurts(healthy: float, broken: float) -> None:
    """This is what extends the error rates to every rate above healthy and below broken."""
    plan = sequential_plan(healthy, broken)
    for trials in range(plan.cap + 1):
        ranks = [[False, None, True].index(plan.decide(passes, trials - passes)) for passes in range(trials + 1)]
        assert ranks == sorted(ranks)


@pytest.mark.parametrize("pass_rate", [0, 0.3, 0.5, 0.77, 0.9, 1])
def test_characteristics_match_exact_arithmetic(pass_rate: float) -> None:
    plan = sequential_plan(0.8, 0.3)
    assert plan.characteristics(pass_rate) == pytest.approx(exact_characteristics(plan, pass_rate), abs=1e-12)


@pytest.mark.parametrize(("healthy", "broken"), ORDINARY[:5])
def test_the_last_bit_of_a_rate_changes_nothing(healthy: float, broken: float) -> None:
    nudged = SequentialPlan(math.nextafter(healthy, 0), math.nextafter(broken, 1))
    assert endings(nudged) == endings(sequential_plan(healthy, broken))


def test_the_callers_decimal_context_changes_nothing() -> None:
    with decimal.localcontext(prec=2, traps=[decimal.Inexact, decimal.FloatOperation]):
        plan = SequentialPlan()
    assert endings(plan) == endings(SequentialPlan())


def test_the_factory_builds_each_plan_once() -> None:
    assert sequential_plan(0.9, 0.3) is sequential_plan(0.9, 0.3)
    assert sequential_plan() == SequentialPlan()


@pytest.mark.parametrize(("healthy", "broken"), [(0.3, 0.9), (0.5, 0.5), (90, 30), (0.9, -0.1), (math.nan, 0.3)])
def test_impossible_rates_are_refused(healthy: float, broken: float) -> None:
    with pytest.raises(ValueError, match="with broken the lower"):
        SequentialPlan(healthy, broken)


def test_rates_too_close_to_tell_apart_are_refused() -> None:
    with pytest.raises(ValueError, match=r"too close.*1,000 trials"):
        SequentialPlan(0.9, 0.88)


def test_impossible_arguments_are_refused() -> None:
    with pytest.raises(ValueError, match="negative"):
        sequential_plan().decide(-1, 0)
    with pytest.raises(ValueError, match="from 0 to 1"):
        sequential_plan().characteristics(1.1)
