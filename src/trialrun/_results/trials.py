"""A trial's journal as plain, redacted data for the run record."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from trialrun._cassettes.placeholders import steady
from trialrun._core.calls import Call
from trialrun._core.checks import Verdict
from trialrun._core.jsonish import JsonObject, present
from trialrun._core.messages import Message, ToolCall
from trialrun._core.redaction import redact, redact_json
from trialrun._protocols.credentials import blank_credentials
from trialrun._runtime.journal import Journal
from trialrun._trace.pairing import pair_calls
from trialrun._trace.trace import shared_prefix

# How many calls back to look for the conversation that a request continues. Interleaved agents need more than one.
_LOOK_BACK = 8


def trial_to_json(
    journal: Journal, *, number: int, outcome: str, failure: JsonObject | None, verdicts: Sequence[Verdict] = ()
) -> JsonObject:
    """`verdicts` are those reached by the end of the body. A baseline cannot ask for later ones."""
    keys = _verdict_keys(verdicts)
    return {
        "number": number,
        "outcome": outcome,
        "score": {"passed": journal.scores.get(None, 1.0), "failed": 0.0}.get(outcome),
        "figures": {redact(name): value for name, value in journal.scores.items() if name is not None},
        "failure": redact_json(failure),
        "verdicts": [_verdict(verdict) | {"key": keys.get(verdict)} for verdict in journal.verdicts],
        **calls_to_json(journal.calls),
    }


def calls_to_json(calls: Sequence[Call]) -> JsonObject:
    """A call lists only the messages and tools that are new, so that the record grows linearly with the turns."""
    asked = pair_calls(calls)
    tools: list[JsonObject] = []
    rows = []
    for position, call in enumerate(calls):
        repeated, source = max(
            (
                (shared_prefix([*calls[earlier].messages, calls[earlier].reply], call.messages), earlier)
                for earlier in range(max(position - _LOOK_BACK, 0), position)
            ),
            default=(0, 0),
        )
        offered = [vars(tool) for tool in call.tools]
        tools += [tool for tool in offered if tool not in tools]
        rows.append(
            {
                "model": redact(call.model),
                "role": call._role,
                "kind": call._kind,
                "source": call._source,
                "agent": call._agent and redact(call._agent),
                "shared": call._shared,
                "continues": {"call": source, "messages": repeated} if repeated else None,
                "messages": [_message(message, message.tool_calls) for message in call.messages[repeated:]],
                "tools": [tools.index(tool) for tool in offered],
                "params": redact_json(blank_credentials(call.params), numbers=False),
                "reply": _message(call.reply, asked[call]),
                "finish_reason": call.finish_reason,
                "error": call.error and redact(call.error),
                "usage": call.usage._to_json(),
                "cost_usd": call.cost,
                "ms": call.ms,
            }
        )
    return {"calls": rows, "tools": redact_json(tools, numbers=False)}


def _message(message: Message, tool_calls: list[ToolCall]) -> JsonObject:
    calls = [
        present(
            name=redact(call.name),
            args=redact_json(call.args),
            result=redact_json(call.result),
            error=redact_json(call.error),
        )
        for call in tool_calls
    ]
    return present(
        role=message.role,
        text=redact(message.text),
        reasoning=redact(message.reasoning) or None,
        tool_calls=calls or None,
    )


def _verdict_keys(verdicts: Sequence[Verdict]) -> dict[Verdict, str]:
    """Repeats of a criterion are numbered passes first, since concurrent judges finish in any order."""
    keys, seen = {}, Counter[str]()
    for verdict in sorted(verdicts, key=lambda verdict: not verdict.passed):
        criterion = steady(verdict._criterion)
        seen[criterion] += 1
        keys[verdict] = criterion + (f" (#{seen[criterion]})" if seen[criterion] > 1 else "")
    return keys


def _verdict(verdict: Verdict) -> JsonObject:
    return {
        "criterion": redact(verdict._criterion),
        "passed": verdict.passed,
        "reason": redact(verdict.reason),
        "votes": list(verdict.votes),
    }
