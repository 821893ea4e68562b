import itertools
import math
import random
from collections.abc import Sequence
from fractions import Fraction

import numpy as np
import pytest
from scipy import stats

from trialrun._stats.permutation import holm, regression_p_value, runs_needed, smallest_p_value

Case = tuple[list[float], list[float]]

SCORES = {
    "pass or fail": [Fraction(0), Fraction(1)],
    "tenths": [Fraction(n, 10) for n in range(11)],
    "thirds and sevenths": [Fraction(1, 3), Fraction(2, 3), Fraction(1, 7), Fraction(6, 7), Fraction(1)],
    "off the scale": [Fraction(n, 29) for n in range(5)],
    "fine": [Fraction(n**3, 1009**2) for n in range(100)],
}


def brute_force(cases: Sequence[tuple[list[Fraction], list[Fraction]]]) -> float:
    def gaps(pool: list[Fraction], runs: int) -> list[Fraction]:
        kept = [sum(chosen, Fraction()) for chosen in itertools.combinations(pool, runs)]
        return [total / runs - (sum(pool) - total) / (len(pool) - runs) for total in kept]

    totals = list(map(sum, itertools.product(*(gaps(before + after, len(before)) for before, after in cases))))
    return sum(total >= totals[0] for total in totals) / len(totals)


def noisy_cases(seed: int, count: int, runs: int) -> list[Case]:
    rng = random.Random(seed)
    return [([rng.random() for _ in range(runs)], [rng.random() * 0.9 for _ in range(runs)]) for _ in range(count)]


@pytest.mark.parametrize("kind", SCORES)
def test_small_suites_match_brute_force(kind: str) -> None:
    rng = random.Random(kind)

    def trials() -> list[Fraction]:
        return rng.choices(SCORES[kind], k=rng.randint(1, 3))

    for _ in range(40):
        cases = [(trials(), trials()) for _ in range(rng.randint(1, 3))]
        as_floats = [(list(map(float, before)), list(map(float, after))) for before, after in cases]
        assert regression_p_value(as_floats) == pytest.approx(brute_force(cases), rel=1e-12), cases


@pytest.mark.parametrize(("before", "after"), [((10, 0), (5, 5)), ((3, 4), (9, 2)), ((900, 100), (430, 70))])
def test_one_case_is_fishers_exact_test(before: tuple[int, int], after: tuple[int, int]) -> None:
    case = ([1.0] * before[0] + [0.0] * before[1], [1.0] * after[0] + [0.0] * after[1])
    expected = stats.fisher_exact([before, after], alternative="greater").pvalue
    assert regression_p_value([case]) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize(("worse", "better"), [(7, 0), (10, 8), (5200, 4800)])
def test_single_runs_are_a_sign_test(worse: int, better: int) -> None:
    cases = [([1], [0])] * worse + [([0], [1])] * better + [([1], [1])] * 20
    expected = stats.binomtest(worse, worse + better, alternative="greater").pvalue
    assert regression_p_value(cases) == pytest.approx(expected, rel=1e-9)


def test_a_large_suite_of_pass_counts_is_exact() -> None:
    rng = random.Random(0)
    rates = [rng.random() for _ in range(3000)]
    cases = [([rng.random() < p for _ in range(10)], [rng.random() < p - 0.01 for _ in range(10)]) for p in rates]
    by_passes = [stats.hypergeom.pmf(range(11), 20, passes, 10) for passes in range(21)]
    chances = np.ones(1)
    for before, after in cases:
        chances = np.convolve(chances, by_passes[sum(before + after)])
    expected = chances[: sum(sum(after) for _, after in cases) + 1].sum()
    assert regression_p_value(cases) == pytest.approx(expected, rel=1e-9)


def test_one_case_of_fractional_scores_matches_scipy() -> None:
    [case] = noisy_cases(0, count=1, runs=6)
    expected = stats.permutation_test(case, lambda a, b, axis: a.mean(axis) - b.mean(axis), alternative="greater")
    assert regression_p_value([case]) == pytest.approx(expected.pvalue)


@pytest.mark.parametrize(("count", "runs"), [(4, 3), (2, 10), (400, 5)])
def test_the_order_of_cases_and_trials_does_not_matter(count: int, runs: int) -> None:
    cases = noisy_cases(1, count, runs)
    backwards = [(before[::-1], after[::-1]) for before, after in reversed(cases)]
    assert regression_p_value(backwards) == regression_p_value(cases)


@pytest.mark.parametrize("cases", [[], [([1, 1], [1])], [([0.3], [0.1 + 0.2])], [([0, 0], [1, 1])]])
def test_no_sign_of_a_fall_gives_1(cases: list[Case]) -> None:
    assert regression_p_value(cases) == 1


def test_a_p_value_on_the_threshold_is_not_rounded_past_it() -> None:
    assert regression_p_value([([1] * 9, [0])] * 2) == 0.01


@pytest.mark.parametrize(("count", "runs"), [(2, 10), (30, 1), (3000, 5)])
def test_a_collapse_is_significant_but_never_0(count: int, runs: int) -> None:
    cases = [(before, [0.0] * runs) for before, _ in noisy_cases(2, count, runs)]
    assert 0 < regression_p_value(cases) < 2e-5


def test_a_collapse_of_pass_counts_is_never_0() -> None:
    assert 0 < regression_p_value([([1] * 5, [0] * 5)] * 5000) < 1e-15
    assert 0 < smallest_p_value([([1] * 5, [1] * 5)] * 5000) < 1e-300


@pytest.mark.parametrize("case", [([], [1]), ([1], []), ([2], [1]), ([1], [math.nan])])
def test_bad_scores_are_refused(case: Case) -> None:
    with pytest.raises(ValueError, match=r"at least one|from 0 to 1"):
        regression_p_value([case])


def test_reruns_of_tau_bench_are_not_regressions(tau_rewards: list[list[float]]) -> None:
    p_values = {
        (first, second): regression_p_value([([task[first]], [task[second]]) for task in tau_rewards])
        for first, second in itertools.permutations(range(4), 2)
    }
    assert p_values[1, 2] == pytest.approx(0.387, abs=5e-4)
    assert min(p_values.values()) > 0.01


def test_the_worse_model_on_gpqa_is_a_regression(gpqa_scores: list[Case]) -> None:
    assert regression_p_value(gpqa_scores) == pytest.approx(8.6e-5, abs=5e-7)


def test_the_smallest_p_value_is_that_of_a_collapse() -> None:
    rng = random.Random(0)
    for _ in range(100):
        cases = [rng.choices([0, 0.25, 1], k=rng.randint(1, 4)) for _ in range(rng.randint(0, 4))]
        collapse = regression_p_value([(scores, [0] * len(scores)) for scores in cases])
        assert smallest_p_value([(case, case) for case in cases]) == pytest.approx(collapse, rel=1e-9)


@pytest.mark.parametrize(
    ("cases", "runs"),
    [([[1]], 5), ([[1]] * 3, 2), ([[1]] * 7, 1), ([[0.2]], 5), ([[1, 0]], 12), ([[0, 0], [0]], None), ([], None)],
)
def test_runs_needed(cases: list[list[float]], runs: int | None) -> None:
    assert runs_needed(cases, 0.01) == runs


def test_more_runs_are_needed_exactly_when_the_present_ones_fall_short() -> None:
    rng = random.Random(0)
    for _ in range(500):
        runs, threshold = rng.randint(1, 10), rng.choice([0.01, 0.0025, 0.001])
        cases = [[1, *rng.choices([0, 1], k=runs - 1)] for _ in range(rng.randint(1, 4))]
        assert (runs_needed(cases, threshold) in range(1, runs + 1)) == (
            smallest_p_value([(case, case) for case in cases]) <= threshold
        )


@pytest.mark.parametrize("threshold", [0, 1, math.nan])
def test_an_impossible_threshold_is_refused(threshold: float) -> None:
    with pytest.raises(ValueError, match="threshold"):
        runs_needed([[1]], threshold)


def test_holm_keeps_the_order_given() -> None:
    assert holm([0.04, 0.01, 0.03, 0.6, 0.9]) == pytest.approx([0.12, 0.05, 0.12, 1, 1])
    assert holm([]) == []


def test_holm_matches_closed_testing_with_bonferroni() -> None:
    rng = random.Random(0)
    for _ in range(50):
        p_values = [round(rng.random() ** 3, 2) for _ in range(5)]
        families = [family for size in range(1, 6) for family in itertools.combinations(range(5), size)]
        bonferroni = {family: min(1, len(family) * min(p_values[index] for index in family)) for family in families}
        expected = [max(p for family, p in bonferroni.items() if index in family) for index in range(5)]
        assert holm(p_values) == pytest.approx(expected)


def test_holm_refuses_what_is_not_a_p_value() -> None:
    with pytest.raises(ValueError, match="from 0 to 1"):
        holm([0.5, math.nan])
