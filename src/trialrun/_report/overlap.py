"""What the summary says of `--llm-jobs`."""

from __future__ import annotations

from collections import defaultdict

from trialrun._core.text import plural
from trialrun._results.record import RunRecord

# In seconds.
_WORTH_OVERLAPPING = 5
_MOST_NAMED = 10
MARKED_SERIAL = "it is marked serial=True"
# It ends a reason that `overlap=True` does not lift.
CANNOT_OVERLAP = ", so it cannot overlap"
_HOW_TO_VOUCH = (
    "To overlap such a test, mark it or its module llm(overlap=True). You then vouch that no trial changes what "
    "another reads, by way of what is named above or of any other global, patch, file, database or random seed."
)


def overlap_lines(record: RunRecord) -> list[str]:
    """Where time went on live calls that could have overlapped."""
    seconds = defaultdict(list)
    for test in record.tests:
        for trial in test.trials:
            if live := [call.ms / 1000 for call in trial.calls if call.source == "live"]:
                seconds[test.function, test.ran_alone].append(sum(live))
    if record.jobs > 1:
        alone = [(_lost(each, record.jobs), function, why) for (function, why), each in seconds.items() if why]
        return _alone_lines(sorted(alone, key=lambda each: -each[0]))
    avoidable = sum(sum(each) - max(each) for each in seconds.values())
    hint = f"{avoidable:,.0f} s of this run was waiting for one call at a time. Overlap the calls with --llm-jobs=8."
    return [hint] if avoidable >= _WORTH_OVERLAPPING else []


def _lost(seconds: list[float], jobs: int) -> float:
    """The waiting that overlap would have saved."""
    return sum(seconds) - max(*seconds, sum(seconds) / jobs)


def _alone_lines(alone: list[tuple[float, str, str]]) -> list[str]:
    lines = [f"Not overlapped: {function}, as {why}.{_cost(lost)}" for lost, function, why in alone[:_MOST_NAMED]]
    if rest := alone[_MOST_NAMED:]:
        lines.append(f"Not overlapped: {plural(len(rest), 'more function')}.{_cost(sum(each[0] for each in rest))}")
    if any(why != MARKED_SERIAL and not why.endswith(CANNOT_OVERLAP) for _, _, why in alone):
        lines.append(_HOW_TO_VOUCH)
    return lines


def _cost(seconds: float) -> str:
    return " That cost under 1 s." if seconds < 1 else f" That cost about {seconds:,.0f} s."
