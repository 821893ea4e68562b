"""What changed since the baseline, over a whole run."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from trialrun._core.text import dollars, plural, shorten
from trialrun._core.usage import total_cost
from trialrun._results.baselines import KINDS, Change, changes_between, is_unchanged, summarise
from trialrun._results.follow_ups import finding_of
from trialrun._results.plans import AUTO
from trialrun._results.record import TestRecord
from trialrun._results.sections import Baseline

_TESTS = 8


class Drift(NamedTuple):
    """`changed` holds each test's id and changes, the most pressing first."""

    facts: list[str]
    changed: list[tuple[str, list[Change]]]


def drift_of(tests: list[TestRecord]) -> Drift | None:
    """None if there is no baseline to speak of."""
    compared = [
        (test.id, test.baseline, now)
        for test in tests
        if test.baseline and not test.trials_errored and (now := _latest(test, test.baseline))
    ]
    orphans = _orphans(tests)
    if not compared:
        return Drift(orphans, []) if orphans else None
    changed = [
        (name, changes)
        for name, before, now in compared
        if not is_unchanged(before, now) and (changes := changes_between(before, now))
    ]
    broken = {test.id for test in tests if test.plan.runs == AUTO and finding_of(test) == "broken"}
    changed.sort(key=lambda each: (each[0] not in broken, KINDS.index(each[1][0].kind)))
    sides = [before for _, before, _ in compared], [_for_totals(before, now) for _, before, now in compared]
    tokens = (sum(each.input_tokens + each.output_tokens for each in side) for side in sides)
    costs = (total_cost(each.cost_usd for each in side) for side in sides)
    facts = ["; ".join([f"{len(changed):,} of {plural(len(compared), 'test')} changed", *orphans])]
    return Drift(facts + _moved("tokens", "{:,.0f}".format, *tokens) + _moved("cost", dollars, *costs), changed)


def drift_lines(tests: list[TestRecord], *, verbose: bool) -> list[str]:
    drift = drift_of(tests)
    return [f"Since the baseline: {'; '.join(drift.facts)}", *changed_lines(drift, verbose=verbose)] if drift else []


def changed_lines(drift: Drift, *, verbose: bool) -> list[str]:
    shown = drift.changed[: None if verbose else _TESTS]
    lines = []
    for name, changes in shown:
        lines += [f"  {name}", *(f"    {line}" for change in changes for line in change.lines)]
    left_out = len(drift.changed) - len(shown)
    return lines + ([f"  ... and {left_out:,} more, shown by -v"] if left_out else [])


def _orphans(tests: list[TestRecord]) -> list[str]:
    files = [test.golden for test in tests if test.golden]
    counts = {(golden.file, function): n for golden in files for function, n in golden.orphans.items()}
    functions = shorten(", ".join(dict.fromkeys(function for _, function in counts)), 120)
    said = f"no test owns {plural(sum(counts.values()), 'baseline')} of {functions} (see --llm-bless and --llm-prune)"
    return [said] if counts else []


def _latest(test: TestRecord, before: Baseline) -> Baseline | None:
    """A test that fails more often than it did is shown by one of its failures."""
    is_worse = test.trials_failed * before.passed > before.failed * test.trials_passed
    return summarise(test.trials, test.recordings, shown_by="failed" if is_worse else "passed")


def _for_totals(before: Baseline, now: Baseline) -> Baseline:
    """A baseline holds the mean of its trials. A replay of just the first differs from that, though nothing changed."""
    return before if len(now.scores) < len(before.scores) and is_unchanged(before, now) else now


def _moved(what: str, show: Callable[[float], str], before: float | None, after: float | None) -> list[str]:
    if before == after:
        return []
    old, new = ("unknown" if amount is None else show(amount) for amount in (before, after))
    return [f"{what} {old} -> {new}" + (f" ({after / before - 1:+.0%})" if before and after is not None else "")]
