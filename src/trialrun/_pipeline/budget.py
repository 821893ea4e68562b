"""The budget stage: each `Budget` over a call reserves an estimate before it, and is charged its real usage after.

It comes before mocks and cassettes, so that a replay is refused just where the live run was.
"""

from __future__ import annotations

from trialrun._pipeline.attempt import Attempt, Proceed
from trialrun._pipeline.charges import estimate, settle_at_the_end


async def budget(attempt: Attempt, proceed: Proceed) -> Attempt:
    if attempt.call.model and attempt.call._role == "subject":
        budgets = attempt.context.budgets
        expected = estimate(attempt, priced=any(each._caps_dollars for each in budgets))
        for each in budgets:
            settle_at_the_end(attempt, each._reserve(expected))
    return await proceed(attempt)
