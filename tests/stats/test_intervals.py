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


@pytest.mark.parametrize("count", [2, 3, 4, 5, 6, 7, 8, 12, 50, 1000])
def test_clustered_mean_is_a_t_interval_on_the_case_means(count: int) -> None:
    rng = random.Random(count)
    cases = [[rng.uniform(0.48, 0.52) for _ in range(rng.randint(1, 6))] for _ in range(count)]
    means = [statistics.fmean(scores) for scores in cases]
    estimate = clustered_mean(cases)
    assert estimate.mean == pytest.approx(statistics.fmean(means))
    assert estimate.stderr == pytest.approx(stats.sem(means))
    margin = stats.t.ppf(0.975, count - 1) * stats.sem(means)
    assert (estimate.mean - estimate.low, estimate.high - estimate.mean) == pytest.approx((margin, margin), rel=1e-4)


def test_the_interval_is_clipped() -> None:
    assert clustered_mean([[0, 0], [1, 1]]) == (0.5, pytest.approx(0.5), 0, 1)


def test_one_pass_or_failure_a_case_gets_wilson() -> None:
    assert clustered_mean([[0], [1]] * 3)[2:] == pytest.approx((0.1876, 0.8124), abs=1e-4)


def test_a_single_case_gets_wilson_over_its_trials() -> None:
    assert clustered_mean([[1, 1, 0, 1]]) == (0.75, None, *wilson(3, 4))


@pytest.mark.parametrize("score", [0, 0.5, 1])
def test_cases_that_all_agree_get_wilson_over_the_cases(score: float) -> None:
    assert clustered_mean([[score] * 10] * 4) == (score, 0, *wilson(4 * score, 4))


def test_rounding_noise_is_not_spread() -> None:
    estimate = clustered_mean([[0.1, 0.2], [0.3, 0.0]])
    assert (estimate.low, estimate.high) == pytest.approx(wilson(0.3, 2))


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
    assert (estimate.low, estimate.high) == pytest.approx(wilson(11, 20))
