"""The stray stage: a call that no cassette covers, where one should, is refused or reported."""

from __future__ import annotations

from trialrun._pipeline.attempt import Attempt, Proceed
from trialrun._runtime.strays import admit_stray, report_stray


async def stray(attempt: Attempt, proceed: Proceed) -> Attempt:
    context, call = attempt.context, attempt.call

    def report() -> None:
        if attempt.is_call and call._source == "live":
            report_stray(context, call)

    # --llm-analyze is live in every mode.
    if call.model and call._role != "analyst" and not attempt.is_stubbed:
        admit_stray(context, call.model)
        attempt.on_end(report)
    return await proceed(attempt)
