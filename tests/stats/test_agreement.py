import itertools
import json
from pathlib import Path

import pytest

from trialrun._stats.agreement import cohens_kappa


def test_kappa_matches_its_definition_on_every_small_table() -> None:
    for first, second in itertools.product(itertools.product([False, True], repeat=4), repeat=2):
        observed = sum(one == other for one, other in zip(first, second, strict=True)) / 4
        by_chance = sum(one == other for one in first for other in second) / 16
        expected = None if by_chance == 1 else pytest.approx((observed - by_chance) / (1 - by_chance))
        assert cohens_kappa(first, second) == expected


def test_a_judge_that_always_passes_earns_nothing() -> None:
    assert cohens_kappa([True] * 9 + [False], [True] * 10) == 0


def test_kappa_of_no_labels_is_undefined() -> None:
    assert cohens_kappa([], []) is None


def test_kappa_refuses_unequal_lengths() -> None:
    with pytest.raises(ValueError, match="2 and 1 labels"):
        cohens_kappa([True, False], [True])


def test_kappa_on_llmbar(public_data: Path) -> None:
    rows = json.loads((public_data / "llmbar-gpt4.json").read_text(encoding="utf-8"))
    kappa = cohens_kappa([row["people"] for row in rows], [row["judge"] for row in rows])
    assert kappa == pytest.approx(0.878, abs=5e-4)
