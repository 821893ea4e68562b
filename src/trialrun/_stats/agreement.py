"""How far two raters agree."""

from __future__ import annotations

from collections.abc import Sequence


def cohens_kappa(first: Sequence[bool], second: Sequence[bool]) -> float | None:
    """Agreement beyond chance: 1 is perfect, 0 is what guessing gives, and below 0 is worse.

    None when there are no labels, or both raters gave one and the same label throughout.
    """
    if len(first) != len(second):
        raise ValueError(f"Both raters must label the same items, but got {len(first)} and {len(second)} labels.")
    items, first_yes, second_yes = len(first), sum(first), sum(second)
    disagreements = sum(one != other for one, other in zip(first, second, strict=True))
    disagreeing_pairings = first_yes * (items - second_yes) + second_yes * (items - first_yes)
    if disagreeing_pairings == 0:
        return None
    return (disagreeing_pairings - disagreements * items) / disagreeing_pairings
