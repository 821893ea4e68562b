"""The check that every statistic makes on a case's trial scores."""

from __future__ import annotations

from collections.abc import Sequence


def check_scores(scores: Sequence[float]) -> None:
    """Refuse a case with no trials, or a score outside 0 to 1."""
    if len(scores) == 0:
        raise ValueError("Every case needs at least one trial score, but one has none.")
    for score in scores:
        if not 0 <= score <= 1:
            raise ValueError(f"A score must be from 0 to 1, but got {score!r}.")
