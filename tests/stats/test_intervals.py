import math

import pytest
from scipy import stats

from trialrun._stats.intervals import wilson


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
