"""One model call, as the pipeline saw it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any, Literal, NamedTuple

from trialrun._core.jsonish import JsonObject
from trialrun._core.messages import Message, Tool, ToolCall
from trialrun._core.usage import Usage

Role = Literal["subject", "judge", "simulated_user", "analyst"]
Source = Literal["live", "replayed", "mocked"]
# "opaque" is a model API that is recorded but not read, such as speech or image generation.
Kind = Literal["chat", "embedding", "opaque"]


class Labels(NamedTuple):
    """What the open `step` blocks say of a call. `records` holds each one's dict, outermost first.

    `trial` names the test and the trial. The pipeline adds it for observers.
    """

    agent: str | None = None
    task: str | None = None
    records: tuple[dict[str, Any], ...] = ()
    trial: Mapping[str, object] | None = None


class Held(NamedTuple):
    """A value in the state that a framework's run left behind. `is_last_reply` marks the end of a conversation."""

    key: str
    value: object
    is_last_reply: bool = False


class Caller(SimpleNamespace):
    """What an agent framework shows of the code that made a call.

    It is no dataclass, or `dataclasses.asdict(call)` would look inside it and copy the framework's live objects.
    """

    framework: Literal["langgraph", "agents", "crewai", "adk"]
    agent: str | None = None
    # The nodes or agents that it ran inside.
    within: tuple[str, ...] = ()
    # Equal for the calls of one run of a graph, an agent or a crew. None if unknown.
    run: object = None
    # Such as "a guardrail", if the framework says that the reply was not for the user.
    aside: str | None = None
    # It ran in a hook or a callback, and not as a step of the run.
    is_in_a_hook: bool = False
    # The two below are asked later, when the run has ended.
    state: Callable[[], list[Held]] = list
    # The names of the guardrails that stopped the run.
    tripped: Callable[[], list[str]] = list

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy or a pickle of a call leaves out the framework's live objects."""
        return type(None), ()


@dataclass(eq=False, kw_only=True)
class Call:
    """A request to a model and what came back.

    `cost` is in USD, or None when unknown. `ms` is the latency; for a replay, the one that was recorded.
    `reply` is empty when `error` is set.
    """

    model: str
    messages: list[Message]
    tools: list[Tool] = field(default_factory=list, repr=False)
    params: JsonObject = field(default_factory=dict, repr=False)
    reply: Message = field(default_factory=lambda: Message("assistant"))
    finish_reason: str = ""
    usage: Usage = field(default_factory=Usage, repr=False)
    cost: float | None = field(default=0.0, repr=False)
    ms: float = field(default=0.0, repr=False)
    error: str | None = None
    _agent: str | None = field(default=None, repr=False)
    _caller: Caller | None = field(default=None, repr=False)
    _role: Role = field(default="subject", repr=False)
    _source: Source = field(default="live", repr=False)
    _kind: Kind = field(default="chat", repr=False)
    # The model that the app named, if --llm-swap put this one in its place.
    _swapped_from: str | None = field(default=None, repr=False)
    # The model that the reply names, such as the dated one behind an alias. Not every API says.
    _answered_by: str = field(default="", repr=False)
    _response_id: str = field(default="", repr=False)
    # The caller closed the stream part-way.
    _abandoned: bool = field(default=False, repr=False)
    # The application cancelled it, and so never saw any reply that came later.
    _cancelled: bool = field(default=False, repr=False)
    # It belongs to a named cassette or a wider-scoped fixture, so every trial gets the same reply.
    _shared: bool = field(default=False, repr=False)
    # The reply's tool calls with their results, when our own agent ran them. Otherwise later requests tell.
    _outcomes: list[ToolCall] | None = field(default=None, repr=False)
    # The positions in `messages` of results that the framework holds as failures, which the protocol may not show.
    _failed_results: tuple[int, ...] = field(default=(), repr=False)
    # Why the reply cannot show that a tool was not called, as `Reply.incomplete` says it.
    _incomplete: str | None = field(default=None, repr=False)
    # What ended our own agent's run after this call, before the model had finished.
    _cut_short: str | None = field(default=None, repr=False)
    # Only for observers: its codec's name, or "local" for a model that runs here, and the HTTP status of a failure.
    _protocol: str = field(default="", repr=False)
    _status: int | None = field(default=None, repr=False)

    @property
    def replayed(self) -> bool:
        return self._source == "replayed"
