"""Finding the result of each tool call.

Ids alone cannot do it: agents reuse them, some providers send none, and some frameworks invent their own.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from trialrun._core.calls import Call
from trialrun._core.messages import Message, ToolCall

# OpenAI's protocols cannot mark a result as an error. The Agents SDK sends these when a tool raises or times out.
_SAYS_IT_FAILED = re.compile(r"An error occurred while running the tool\.|Tool '[^']+' timed out after \S+ seconds\.$")


def pair_conversation(messages: Sequence[Message]) -> list[ToolCall]:
    """Every tool call in one conversation, each with the result that follows it."""
    asked: list[ToolCall] = []
    positions: dict[int, int] = {}
    for message in messages:
        for tool_call in message.tool_calls:
            positions[id(tool_call)] = len(asked)
            asked.append(tool_call)
    for answered, result in results_in(messages):
        if answered is not None:
            asked[positions[id(answered)]] = _with_result(answered, result)
    # A request for approval and the call that carries it out are one call.
    carried_out = {each._approval_id for each in asked if each._approval_id}
    return [each for each in asked if each.id not in carried_out]


def pair_calls(calls: Sequence[Call]) -> dict[Call, list[ToolCall]]:
    """The tool calls each reply asked for, with the results that later requests carried back."""
    asked: dict[Call, list[ToolCall]] = {}
    waiting: list[tuple[Call, int]] = []
    for call in calls:
        # Newest first, so that a result goes to the latest request for it and not to a twin that got none.
        for echo, result in reversed(list(results_in(call.messages))) if waiting else ():
            if (found := _find(waiting, echo, result)) is not None:
                waiting.remove(found)
                source, index = found
                done = _with_result(asked[source][index], result)
                if done.error is None and _is_a_failure(result, call):
                    done = replace(done, error=result.text, _error_is_inferred=True)
                asked[source][index] = done
        asked[call] = list(call._outcomes or call.reply.tool_calls)
        if call._outcomes is None:
            waiting += [(call, index) for index in range(len(asked[call]))]
    _join_approvals(asked)
    return asked


def _is_a_failure(result: Message, call: Call) -> bool:
    return bool(_SAYS_IT_FAILED.match(result.text)) or any(call.messages[at] is result for at in call._failed_results)


def _join_approvals(asked: dict[Call, list[ToolCall]]) -> None:
    """A request for approval and the call that carries it out are one call, which stays where it was first asked."""
    places = {each.id: (call, index) for call, made in asked.items() for index, each in enumerate(made) if each.id}
    approved = [each for made in asked.values() for each in made if each._approval_id in places]
    for each in approved:
        call, index = places[each._approval_id]
        asked[call][index] = replace(each, _approval_id="")
    for made in asked.values() if approved else ():
        made[:] = [each for each in made if each._approval_id not in places]


def results_in(messages: Sequence[Message]) -> Iterator[tuple[ToolCall | None, Message]]:
    """Each tool message, with the call it answers if the conversation holds that call."""
    turns: list[list[ToolCall]] = []
    for message in messages:
        if message.tool_calls:
            turns.append(list(message.tool_calls))
        elif message.role == "tool":
            yield _take_answered(turns, message), message


def _take_answered(turns: list[list[ToolCall]], result: Message) -> ToolCall | None:
    for turn in reversed(turns):
        for position, call in enumerate(turn):
            if call.id and result.tool_call_id:
                answers = call.id == result.tool_call_id
            else:
                answers = result._tool_name in ("", call.name)
            if answers:
                return turn.pop(position)
    return None


def _find(waiting: list[tuple[Call, int]], echo: ToolCall | None, result: Message) -> tuple[Call, int] | None:
    """The waiting call that `result` answers. `echo` is the caller's copy of that call, if it sent one."""
    best, best_rank = None, 0
    for source, index in waiting:
        asked = source.reply.tool_calls[index]
        same_id = bool(asked.id) and asked.id == result.tool_call_id
        if echo is None:
            rank = int(same_id)
        elif echo == asked:
            rank = 3 if same_id else 2
        else:
            rank = int(same_id and echo.name == asked.name)
        if rank and rank >= best_rank:
            best, best_rank = (source, index), rank
    return best


def _with_result(call: ToolCall, result: Message) -> ToolCall:
    error = call.error or (result.text if result._is_error else None)
    return replace(call, result=result.text, error=error, images=result.images)
