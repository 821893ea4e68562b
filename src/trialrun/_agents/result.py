"""What a run or a simulated conversation returns."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from trialrun._agents.run import FINISHED
from trialrun._agents.skills.library import Library
from trialrun._agents.skills.skill import Skill
from trialrun._core.calls import Call
from trialrun._core.checks import CheckResult
from trialrun._core.errors import UnfinishedRunError
from trialrun._core.messages import Message
from trialrun._core.text import plural, shorten
from trialrun._runtime.reporting import doubt_a_pass
from trialrun._trace.expectations import as_made
from trialrun._trace.pairing import pair_conversation
from trialrun._trace.trace import Trace, refuse_absence


class AgentResult(Trace):
    """The trace of one run or simulation, and how it ended.

    `stop_reason` is `finished`, `max_turns`, `timeout`, `max_usd`, `max_tokens`, `content_filter`, or the provider's
    own word. `messages` includes any history. The calls, tool calls and cost are this run's alone.
    """

    def __init__(
        self,
        _calls: Sequence[Call],
        _conversation: Sequence[Message],
        _stop_reason: str,
        _skills: Library,
        _last: Call | None = None,
        _workspace: Path | None = None,
    ) -> None:
        super().__init__(_calls)
        self.stop_reason = _stop_reason
        self._conversation = list(_conversation)
        self._skills = _skills
        # Our own loop takes a reply with no tool call in it for the end of the run.
        self._last = _last
        self._workspace = _workspace

    @property
    def workspace(self) -> Path:
        """The folder that the agent worked in, as it left it. It is deleted when Python exits."""
        if self._workspace is None:
            raise AttributeError("This agent had no workspace. Give it one with Agent(workspace=folder).")
        return self._workspace

    @property
    def success(self) -> bool:
        """Whether it finished within its limits. That says nothing of whether it did the right thing."""
        if self.stop_reason == FINISHED and self._last is not None and self._last in self._incomplete_calls():
            refuse_absence(self._last)
        return self.stop_reason == FINISHED

    @property
    def messages(self) -> list[Message]:
        return list(self._conversation)

    @property
    def final_text(self) -> str:
        """The text of the agent's last reply."""
        reply = self._last_reply()
        if self.stop_reason != FINISHED and (asked := [each.name for each in reply.tool_calls if not each._is_hosted]):
            doubt_a_pass(
                f"final_text is not the agent's answer: the run stopped early ({self.stop_reason}) on a call to "
                f"{shorten(', '.join(asked), 100)}. Raise that limit, or find out what kept the agent from finishing."
            )
        return reply.text

    def _last_reply(self) -> Message:
        return next(message for message in reversed(self._conversation) if message.role == "assistant")

    def used_skill(self, name: str | Skill) -> CheckResult:
        """Whether the skill's instructions entered the conversation. A run that stopped early never answers no."""
        skill = self._skills.find(name.name if isinstance(name, Skill) else name)
        used = self._skills.was_used(skill, pair_conversation(self._conversation))
        if not used and self.stop_reason not in (FINISHED, "content_filter"):
            raise UnfinishedRunError(
                f"The run stopped early ({self.stop_reason}) before loading the skill {skill.name}, so whether it "
                "would have is unknown. Raise that limit, or find out what kept the agent from finishing."
            )
        if not used:
            self._require_whole_replies()
        made = [as_made(call) for call in self._known_tool_calls()]
        return self._result(used, f"{'used' if used else 'never loaded'} the skill {skill.name}", made)

    def __bool__(self) -> bool:
        """So that a bare `assert agent.run(...)` can fail."""
        return self.success

    def __repr__(self) -> str:
        return f"<AgentResult: {self.stop_reason} after {plural(len(self.calls), 'call')}>"
