"""Merging the two sides of a golden file, test by test."""

from __future__ import annotations

import warnings
from dataclasses import fields
from pathlib import Path
from typing import NamedTuple

from trialrun._core.errors import TrialrunWarning
from trialrun._core.jsonish import JsonObject
from trialrun._core.redaction import redact
from trialrun._core.text import plural, printable, shorten
from trialrun._results.sections import Baseline
from trialrun._runtime.files import shown

# By a test's name, its stored baseline. In a conflict there are several, and None stands for a side that deleted it.
Versions = dict[str, list[JsonObject | None]]


class Merged(NamedTuple):
    versions: Versions
    # The tests whose baseline is not the same on both sides.
    differing: list[str]


class ConflictedBaseline(Baseline):
    """It reads as the first version, and keeps them all, so that storing it under another name settles nothing."""

    __slots__ = ("versions",)

    def __init__(self, first: Baseline, versions: list[JsonObject | None]) -> None:
        super().__init__(**{field.name: getattr(first, field.name) for field in fields(first)})
        # Blessing passes over a baseline that has this run's recordings.
        self.recordings = None
        self.versions = versions


def merge(base: Versions, ours: Versions, theirs: Versions) -> Merged:
    """What one side alone changed is taken from that side. With no `base`, every difference in a test is a conflict."""
    merged, differing = {}, []
    for name in sorted(ours | theirs):
        before, mine, other = (side.get(name, [None]) for side in (base, ours, theirs))
        if mine != other:
            differing.append(name)
        if before in (mine, other):
            versions = other if mine == before else mine
        else:
            versions = [*mine, *(each for each in other if each not in mine)]
        if versions != [None]:
            merged[name] = sorted(versions, key=lambda each: each is None)
    return Merged(merged, differing)


def announce(path: Path, versions: Versions, differing: list[str], *, is_clean: bool) -> None:
    conflicted = [name for name, each in versions.items() if len(each) > 1]
    settled = [name for name in differing if name not in conflicted]
    lines = [f"{shown(path)} had a merge conflict, so its baselines were merged test by test."]
    if settled:
        lines.append(f"{plural(len(settled), 'baseline')} came from one side alone: {_listed(settled)}.")
    if conflicted:
        lines.append(f"Both sides changed {_listed(conflicted)}, which only --llm-bless settles.")
    lines.append(
        "The file now has no markers: review it, and git add it."
        if is_clean
        else "The file still has its markers. A run with --llm-mode=auto that can write it removes them."
    )
    warning = TrialrunWarning(printable(redact(" ".join(lines))))
    try:
        warnings.warn_explicit(warning, TrialrunWarning, str(path), 1)
    except TrialrunWarning:
        # Warnings are errors here, but this one is raised outside any test, where it would crash pytest.
        warnings.showwarning(warning, TrialrunWarning, str(path), 1)


def _listed(names: list[str]) -> str:
    return shorten(", ".join(names), 300)
