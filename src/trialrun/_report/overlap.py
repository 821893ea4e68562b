"""What the summary says of `--llm-jobs`."""

from __future__ import annotations

from collections import defaultdict

from trialrun._results.record import RunRecord

# In seconds.
_WORTH_OVERLAPPING = 5


def overlap_lines(record: RunRecord) -> list[str]:
    """Where time went on live calls that could have overlapped."""
    seconds = defaultdict(list)
    for test in record.tests:
        for trial in test.trials:
            if live := [call.ms / 1000 for call in trial.calls if call.source == "live"]:
                seconds[test.function, test.ran_alone].append(sum(live))
    if record.jobs > 1:
        alone = [f"Not overlapped: {function}, as {why}." for function, why in seconds if why]
        return alone[:10] + [f"Not overlapped: {len(alone) - 10:,} more functions."] * (len(alone) > 10)
    avoidable = sum(sum(each) - max(each) for each in seconds.values())
    hint = f"{avoidable:,.0f} s of this run was waiting for one call at a time. Overlap the calls with --llm-jobs=8."
    return [hint] if avoidable >= _WORTH_OVERLAPPING else []
