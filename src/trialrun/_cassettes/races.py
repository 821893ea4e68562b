"""Calls whose outcome hangs on which is answered first, as with an agent and the guardrail beside it.

A replay answers at once, so the one that is asked first would win. The loser's entry names those that it must wait for.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping

from trialrun._cassettes.repeats import Sending
from trialrun._cassettes.store import Slot
from trialrun._core.jsonish import JsonObject

# Comparing each with each is quadratic, and a race is between a few.
_MOST_SENDINGS, _MOST_RIVALS = 300, 4


def race_marks(sendings: Mapping[Slot, Sending], cancelled: Collection[Slot]) -> Iterator[tuple[Slot, JsonObject]]:
    """For each call that was not cancelled. None is no mark."""
    others = sendings if len(sendings) <= _MOST_SENDINGS else {}
    for slot, sending in sendings.items():
        if slot in cancelled:
            continue
        rivals = {its.key for its in cancelled if _overlap(sendings[its], sending)}
        winners = {its: other for its, other in others.items() if _acted_first(other, sending)}
        # What a winner's tools led to shows that they had run.
        since = min((other.ended for other in winners.values()), default=sending.ended)
        sequels = {its.key for its, other in others.items() if since < other.started < sending.ended}
        keys = ({its.key for its in winners} | sequels) - {slot.key}
        is_a_race = 0 < len(keys) <= _MOST_RIVALS
        marks = {"raced_with": sorted(rivals | keys if is_a_race else rivals) or None}
        yield slot, marks | {"head_start": (is_a_race and not sequels) or None}


def _overlap(one: Sending, other: Sending) -> bool:
    return one.started < other.ended and other.started < one.ended


def _acted_first(other: Sending, sending: Sending) -> bool:
    """Another agent's call asked for a tool while this one was under way. One agent's copies are no rivals."""
    theirs, ours = other.call, sending.call
    if (
        theirs is None
        or ours is None
        or not (theirs.reply.tool_calls and sending.started < other.ended < sending.ended)
    ):
        return False
    return ours._kind == "chat" and {tool.name for tool in theirs.tools} != {tool.name for tool in ours.tools}
