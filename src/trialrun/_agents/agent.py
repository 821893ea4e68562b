"""`Agent`: a model with a system prompt, tools, MCP servers and skills."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterable, Sequence
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path
from types import FrameType
from typing import TYPE_CHECKING, Any

from trialrun._agents.options import SERVERS_WANTED, check_text, listed
from trialrun._agents.result import AgentResult
from trialrun._agents.run import Run
from trialrun._agents.servers.client import AsyncMCPClient, Client, MCPClient
from trialrun._agents.servers.server import MCPServer
from trialrun._agents.skills.library import Library
from trialrun._agents.skills.skill import Skill
from trialrun._agents.toolbox import Offer, Toolbox, equipped
from trialrun._blocks.step import step
from trialrun._core.errors import UsageError
from trialrun._core.messages import Message, Messages, Tool, to_messages
from trialrun._core.numbers import check_number
from trialrun._core.text import shorten
from trialrun._models.model import Model, as_model
from trialrun._runtime.awaiting import MustAwait, run_blocking
from trialrun._runtime.files import locate
from trialrun._runtime.reporting import warn
from trialrun._trace.trace import Trace

Answer = Callable[[list[Message]], Awaitable[AgentResult]]
_FIXED_OPTIONS = ("model", "system_prompt", "mcp_servers", "tools", "skills", "workspace", "max_turns", "timeout")


class Agent:
    """A plain tool-calling loop, for testing the system prompt, tools, servers and skills that it is given.

    With no `model` it uses the test's default. `max_turns` limits the model calls of one run, and `timeout` the
    seconds that they and the tools take. `name` is for `trace.where(agent=)`, budgets and tracers. It keeps no state
    between runs, so tests can share one.

    Each run gets a fresh copy of the folder `workspace`, with tools to list, read and write its files and to run the
    skills' scripts. A script is not sandboxed. A relative path starts at the calling file.
    """

    def __init__(
        self,
        model: Model | str | None = None,
        *,
        system_prompt: str | None = None,
        mcp_servers: Iterable[MCPServer | MCPClient | AsyncMCPClient] = (),
        tools: Iterable[Callable[..., Any] | Tool | Offer] = (),
        skills: Iterable[Skill] = (),
        workspace: str | os.PathLike[str] | None = None,
        max_turns: int = 10,
        timeout: float | None = None,
        name: str | None = None,
    ) -> None:
        for option, text in (("system_prompt", system_prompt), ("name", name)):
            if text is not None:
                check_text(option, text, may_be_empty=True)
        check_number("max_turns", max_turns, whole=True)
        if timeout is not None:
            check_number("timeout", timeout)
        self.name = name
        self._model = Model() if model is None else as_model(model)
        self._servers = listed("mcp_servers", mcp_servers, (MCPServer, Client), SERVERS_WANTED)
        self._skills = Library(listed("skills", skills, (Skill,), "Skill.from_path(...)"))
        self._offers = [*_function_offers(listed("tools", tools, (object,), "functions")), *self._skills.offers()]
        self._system = "\n\n".join(filter(None, [system_prompt, self._skills.system_text()]))
        self._has_system_prompt = bool(system_prompt)
        self._workspace = None if workspace is None else _folder(workspace, sys._getframe(1))
        self._max_turns = max_turns
        self._timeout = timeout

    def run(self, message: str | Messages, *, history: Trace | Messages | None = None) -> AgentResult:
        """Answer `message`: text, or a list of messages that ends with the user's or with a tool's result.

        `history` comes before it: messages, or an earlier result, whose workspace is then the one that is copied.
        Meeting a limit raises nothing.
        """
        return run_blocking(self._run(message, history))

    def arun(
        self, message: str | Messages, *, history: Trace | Messages | None = None
    ) -> Coroutine[Any, Any, AgentResult]:
        """The async form of `run`."""
        return MustAwait(self._run(message, history), "arun")

    # Hidden from type checkers, which would otherwise allow any attribute to be set.
    if not TYPE_CHECKING:

        def __setattr__(self, name: str, value: object) -> None:
            if name in _FIXED_OPTIONS and type(self) is Agent:
                warn(f"Setting {name} on an Agent changes nothing. Make another one, with Agent({name}=...).")
            super().__setattr__(name, value)

    def __repr__(self) -> str:
        return f"Agent({self._model!r}{f', name={self.name!r}' if self.name else ''})"

    def _trialrun_label(self) -> str:
        return self.name or self._model.spec or "agent"

    async def _run(self, message: str | Messages, history: Trace | Messages | None) -> AgentResult:
        conversation = self._opening(history, _asked(message))
        async with self._ready(history._workspace if isinstance(history, AgentResult) else None) as answer:
            return await answer(conversation)

    def _opening(self, history: Trace | Messages | None, asked: Sequence[Message] = ()) -> list[Message]:
        """An agent's own system prompt replaces any other. If it has only skills, they follow the one in `asked`."""
        earlier = history.messages if isinstance(history, Trace) else to_messages(history or [])
        if not self._system:
            return [*earlier, *asked]
        kept = [] if self._has_system_prompt else [each for each in asked if each.role == "system"]
        given = [each.text for each in kept]
        # The messages of an earlier result name the skills already.
        texts = given if any(self._system in text for text in given) else [*given, self._system]
        system = Message("system", "\n\n".join(texts), images=[image for each in kept for image in each.images])
        return [system, *(each for each in (*earlier, *asked) if each.role != "system")]

    @asynccontextmanager
    async def _ready(self, earlier_workspace: Path | None = None) -> AsyncIterator[Answer]:
        """A function that continues a conversation. Its calls share the running servers and one workspace."""
        with ExitStack() as stack:
            workspace, offers = None, list[Offer]()
            if self._workspace is not None:
                from trialrun._agents.workspace.folder import workspace_from

                copy = workspace_from(earlier_workspace or self._workspace, self._skills.shown)
                workspace, offers = stack.enter_context(copy)
            async with equipped([*self._offers, *offers], self._servers) as toolbox:
                yield functools.partial(self._answer, toolbox, workspace)

    async def _answer(self, toolbox: Toolbox, workspace: Path | None, conversation: list[Message]) -> AgentResult:
        run = Run(self._model, toolbox, conversation, self._timeout)
        with step(agent=self.name):
            stop_reason = await run.go(self._max_turns)
        return AgentResult(run.calls, conversation, stop_reason, self._skills, run.calls[-1], workspace)


def _folder(workspace: object, caller: FrameType) -> Path:
    if not isinstance(workspace, str | os.PathLike) or workspace == "":
        raise UsageError(
            f"workspace= takes the path of a folder to copy, but got {shorten(repr(workspace), 80)}. "
            "For an empty one, pass pytest's tmp_path."
        )
    if not (folder := locate(workspace, caller, "folder")).is_dir():
        raise UsageError(f"workspace= takes a folder, but {folder} is not one.")
    return folder


def _asked(message: str | Messages) -> list[Message]:
    if isinstance(message, str) or not isinstance(message, Iterable | Message):
        check_text("message", message)
    if isinstance(message, str):
        return [Message("user", message)]
    messages = to_messages(message)
    if not messages or messages[-1].role not in ("user", "tool"):
        found = f"The last of the messages has the role {messages[-1].role}" if messages else "There are no messages"
        raise UsageError(f"{found}, so the agent has nothing to answer. End the list with a message from the user.")
    last = messages[-1]
    if last.role == "user" and not (last.text.strip() or last.images or last._attachments):
        raise UsageError("The last of the messages is empty, so the agent has nothing to answer. Give it some content.")
    return messages


def _function_offers(functions: list[Callable[..., Any] | Tool | Offer]) -> list[Offer]:
    """pydantic is slow to import, and an agent with no functions needs none of it."""
    if not functions:
        return []
    from trialrun._agents.functions import offer_function

    return [each if isinstance(each, Offer) else offer_function(each) for each in functions]
