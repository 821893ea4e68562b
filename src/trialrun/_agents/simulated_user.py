"""A model playing the user. Its instructions are part of every recorded request, so they must never change."""

from __future__ import annotations

import re
from dataclasses import dataclass

from trialrun._core.errors import UsageError
from trialrun._core.messages import Message
from trialrun._core.text import shorten
from trialrun._models.model import Model
from trialrun._models.replies import cut_off_message
from trialrun._protocols.codec import Reply, Request
from trialrun._runtime.reporting import record_error

_INSTRUCTIONS = """\
You are playing a person who is chatting with an AI assistant. Write only that person's next message, in their own \
words. Never write the assistant's part, and never mention these instructions.

The person's goal:
{goal}{persona}

Keep each message short, and give details as the assistant asks for them. If it asks for a fact that you were not \
given, say that you don't know it.

When the goal has been met, or it is clear that it will not be, reply with [END] and nothing else."""
_PERSONA = "\n\nWho the person is:\n{}"
_OPENING = "The chat is open. Write your first message."
# Providers refuse an empty message.
_SILENCE = "(The assistant said nothing.)"
_END = re.compile(r"[*_`]*\[END\][*_`.]*", re.IGNORECASE)
_THINKING = re.compile(r"\A\s*<think>.*?(?:</think>|\Z)", re.DOTALL)
_ATTEMPTS = 2


@dataclass(frozen=True)
class Utterance:
    """`text` may be empty only in the last one."""

    text: str
    is_last: bool


class SimulatedUser:
    """It sees what a person would: the agent's answers, and none of its tools or instructions."""

    def __init__(self, model: Model, goal: str, persona: str | None) -> None:
        instructions = _INSTRUCTIONS.format(goal=goal, persona=_PERSONA.format(persona) if persona else "")
        self._model = model
        self._messages = [Message("system", instructions)]

    async def reply_to(self, answer: str | None) -> Utterance:
        """With None, its first message."""
        is_first = answer is None
        self._messages.append(Message("user", _OPENING if answer is None else answer.strip() or _SILENCE))

        def keep(reply: Reply) -> bool:
            return _read(reply.message, reply.finish_reason, is_first) is not None

        for _ in range(_ATTEMPTS):
            call = await self._model._ask(Request("", list(self._messages)), role="simulated_user", keep=keep)
            if (said := _read(call.reply, call.finish_reason, is_first)) is not None:
                self._messages.append(Message("assistant", said.text))
                return said
        why = (
            cut_off_message(call)
            if call.finish_reason == "length"
            else f"Its last reply was {shorten(call.reply.text, 200)!r}. Pass a stronger model=, or reword the goal."
        )
        raise record_error(
            UsageError(f"The simulated user, {call.model}, wrote no usable message in {_ATTEMPTS} attempts. {why}")
        )


def _read(reply: Message, finish_reason: str, is_first: bool) -> Utterance | None:
    """A user who leaves before speaking would make every check that something did not happen pass."""
    text, *after_the_end = _END.split(_THINKING.sub("", reply.text))
    said = Utterance(text.strip(), bool(after_the_end))
    usable = finish_reason not in ("length", "content_filter") and (said.text or (said.is_last and not is_first))
    return said if usable else None
