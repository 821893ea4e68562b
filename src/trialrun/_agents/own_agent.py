"""The user's own function as the other side of a simulated conversation."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from trialrun._agents.result import AgentResult
from trialrun._agents.run import FINISHED
from trialrun._agents.skills.library import Library
from trialrun._agents.users_code import finish
from trialrun._blocks.watcher import watching
from trialrun._core.calls import Call
from trialrun._core.errors import UsageError
from trialrun._core.messages import Message, result_message
from trialrun._core.text import shorten
from trialrun._runtime.reporting import record_error
from trialrun._trace.pairing import pair_calls

_FORMS = "f(message), f(message, history) or f(messages)"


class OwnAgent:
    def __init__(self, function: Callable[..., Any], caller: str = "simulate") -> None:
        self._function = function
        self._caller = caller
        self._dialogue: list[dict[str, str]] = []
        self._conversation: list[Message] = []
        try:
            signature = inspect.signature(function)
            first, *others = signature.parameters
            self._takes_all = first == "messages"
            self._takes_history = "history" in others
            signature.bind("", **({"history": []} if self._takes_history else {}))
        except (TypeError, ValueError):
            raise UsageError(
                f"{caller} takes an Agent, or a function of the form {_FORMS}, but got {shorten(repr(function), 80)}."
            ) from None

    async def answer(self, message: str) -> AgentResult:
        history = [dict(each) for each in self._dialogue]
        first = [*history, {"role": "user", "content": message}] if self._takes_all else message
        calls: list[Call] = []
        with watching(calls, any_client=True):
            returned = await finish(self._function(first, **({"history": history} if self._takes_history else {})))
        text = returned._last_reply().text if isinstance(returned, AgentResult) else returned
        if not isinstance(text, str):
            raise record_error(
                UsageError(
                    f"The function given to {self._caller} must return its answer as text, "
                    f"not {shorten(repr(text), 80)}."
                )
            )
        self._dialogue += [{"role": "user", "content": message}, {"role": "assistant", "content": text}]
        self._conversation += [Message("user", message), *_tool_use(calls), Message("assistant", str(text))]
        if isinstance(returned, AgentResult):
            return AgentResult(
                calls, self._conversation, returned.stop_reason, returned._skills, _workspace=returned._workspace
            )
        return AgentResult(calls, self._conversation, FINISHED, Library([]))


def _tool_use(calls: list[Call]) -> list[Message]:
    """So that a judge of the conversation sees what the agent did, and not only what it said."""
    messages = []
    for call, tool_calls in pair_calls([call for call in calls if call._role == "subject"]).items():
        if tool_calls:
            answered = [each for each in tool_calls if each.result is not None or each.error is not None]
            messages += [call.reply, *map(result_message, answered)]
    return messages
