import math
import random
import statistics

import pytest
from scipy import stats

from trialrun._stats.intervals import clustered_mean, wilson


@pytest.mark.parametrize("trials", [1, 2, 7, 30])
def test_wilson_matches_scipy(trials: int) -> None:
    for passes in range(trials + 1):
        expected = stats.binomtest(passes, trials).proportion_ci(method="wilson")
        assert wilson(passes, trials) == pytest.approx((expected.low, expected.high), abs=1e-12)


def test_wilson_reaches_the_ends_exactly() -> None:
    for trials in range(1, 300):
        assert wilson(0, trials)[0] == 0
        assert wilson(trials, trials)[1] == 1


@pytest.mark.parametrize(("passes", "trials"), [(0, 0), (-1, 3), (4, 3), (math.nan, 3)])
def test_wilson_refuses_impossible_counts(passes: float, trials: int) -> None:
    with pytest.raises(ValueError, match="but got"):
        wilson(passes, trials)


def test_many_cases_get_about_the_t_interval_of_their_means() -> None:
    rng = random.Random(0)
    cases = [[rng.random() for _ in range(rng.randint(1, 6))] for _ in range(2000)]
    means = [statistics.fmean(scores) for scores in cases]
    estimate = clustered_mean(cases)
    assert estimate.mean == pytest.approx(statistics.fmean(means))
    assert estimate.stderr == pytest.approx(stats.sem(means))
    margin = stats.t.ppf(0.975, len(cases) - 1) * stats.sem(means)
    assert (estimate.mean - estimate.low, estimate.high - estimate.mean) == pytest.approx((margin, margin), rel=0.07)


@pytest.mark.parametrize("count", [2, 10, 100])
def test_a_higher_score_never_lowers_a_bound(count: int) -> None:
    rng = random.Random(count)
    draws = [rng.random, lambda: rng.choice([0, 1]), lambda: rng.choice([0.8, 1, 1]), lambda: rng.random() ** 9 / 10]
    for draw in draws * 40:
        cases = [[draw()] for _ in range(count)]
        before = clustered_mean(cases)
        assert before.low <= before.mean <= before.high
        cases[0] = [rng.choice([1, rng.uniform(cases[0][0], 1)])]
        after = clustered_mean(cases)
        assert min(after.low - before.low, after.high - before.high) > -1e-9


def test_one_outlier_does_not_lower_the_lower_bound_as_it_rises() -> None:
    lows = [clustered_mean([[0.14]] * 9 + [[top / 100]]).low for top in range(14, 101)]
    assert lows == pytest.approx(sorted(lows), abs=1e-9)


@pytest.mark.parametrize("rare", [0.05, 0.1, 0.2, 0.3])
@pytest.mark.parametrize(("usual", "unusual"), [((0.9, 1), 0), ((0, 0.1), 1), ((0.6, 0.7), 0)])
def test_ten_skewed_scores_are_covered_nine_times_in_ten(rare, usual, unusual) -> None:
    rng, truth = random.Random(0), rare * unusual + (1 - rare) * statistics.fmean(usual)
    sets = ([[unusual if rng.random() < rare else rng.uniform(*usual)] for _ in range(10)] for _ in range(200))
    assert sum(each.low <= truth <= each.high for each in map(clustered_mean, sets)) >= 180


def test_one_pass_or_failure_a_case_gets_wilson() -> None:
    assert clustered_mean([[0], [1]] * 3)[2:] == pytest.approx((0.1876, 0.8124), abs=1e-4)


def test_a_single_case_gets_wilson_over_its_trials() -> None:
    assert clustered_mean([[1, 1, 0, 1]]) == (0.75, None, *wilson(3, 4))


@pytest.mark.parametrize("score", [0, 1])
def test_cases_that_all_agree_get_wilson_over_the_cases(score: float) -> None:
    assert clustered_mean([[score] * 10] * 4) == (score, 0, *wilson(4 * score, 4))


def test_rounding_noise_is_not_spread() -> None:
    estimate = clustered_mean([[0.1, 0.2], [0.3, 0.0]])
    assert estimate.stderr == 0
    assert estimate[2:] == pytest.approx(clustered_mean([[0.15], [0.15]])[2:])


@pytest.mark.parametrize("cases", [[], [[1], []], [[1.5]], [[-0.1]], [[math.nan]]])
def test_clustered_mean_refuses_bad_scores(cases: list[list[float]]) -> None:
    with pytest.raises(ValueError, match=r"at least one|from 0 to 1"):
        clustered_mean(cases)


def test_clustered_mean_on_tau_bench(tau_rewards: list[list[float]]) -> None:
    estimate = clustered_mean(tau_rewards)
    assert estimate.mean == pytest.approx(0.420)
    assert estimate.stderr == pytest.approx(0.0522, abs=5e-5)


def test_cases_that_agree_by_luck_do_not_narrow_the_interval():
    estimate = clustered_mean([[1, 1, 0, 0, 0]] + [[1, 1, 1, 0, 0]] * 3)
    low, high = wilson(11, 20)
    assert (estimate.low < low, estimate.high > high) == (True, True)
