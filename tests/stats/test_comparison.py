import random

import pytest
from scipy import stats

from trialrun._stats.comparison import paired_gap


def test_a_gap_over_cases_agrees_with_scipy():
    chance = random.Random(1)
    first, second = ([chance.random() * top for _ in range(10)] for top in (1, 0.6))
    gap = paired_gap([[each] for each in first], [[each] for each in second])
    exact = stats.permutation_test((first, second), lambda a, b: (a - b).mean(), permutation_type="samples")
    assert gap.size / gap.stderr == pytest.approx(stats.ttest_rel(first, second).statistic)
    assert gap.p_value == pytest.approx(exact.pvalue)


def test_a_gap_on_one_case_is_fishers_exact_test():
    gap = paired_gap([[1] * 9 + [0]], [[1] * 3 + [0] * 7])
    assert gap.p_value == pytest.approx(2 * stats.fisher_exact([[9, 1], [3, 7]], "greater").pvalue)


@pytest.mark.parametrize(("cases", "runs", "p_value"), [(1, 1, 1), (1, 2, 1 / 3), (3, 10, 1 / 4), (10, 1, 2 / 1024)])
def test_a_gap_with_no_variance_is_as_sure_as_its_count_makes_it(cases, runs, p_value):
    gap = paired_gap([[1] * runs] * cases, [[0] * runs] * cases)
    assert (gap.size, gap.stderr or 0, gap.p_value) == (1, 0, pytest.approx(p_value))
