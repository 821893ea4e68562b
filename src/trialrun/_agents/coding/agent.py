"""`CodingAgent`: Claude Code or Codex, with files, skills and MCP servers."""

from __future__ import annotations

import os
import sys
from collections.abc import Coroutine, Iterable, Mapping
from typing import Any, Literal, get_args

from trialrun._agents.coding.claude_code import ClaudeCode
from trialrun._agents.coding.codex import Codex
from trialrun._agents.coding.host import Access, Host
from trialrun._agents.coding.limits import Limits
from trialrun._agents.coding.run import Job, run
from trialrun._agents.coding.scratch import checked_files, read_files
from trialrun._agents.coding.skills import check_names
from trialrun._agents.options import SERVERS_WANTED, check_text, listed
from trialrun._agents.result import AgentResult
from trialrun._agents.servers.client import AsyncMCPClient, Client, MCPClient
from trialrun._agents.servers.server import MCPServer
from trialrun._agents.skills.skill import Skill
from trialrun._blocks.step import step
from trialrun._core.errors import UsageError
from trialrun._core.numbers import check_number
from trialrun._core.text import suggest
from trialrun._models.model import Model, as_model, default_model
from trialrun._models.providers import parse_spec
from trialrun._runtime.awaiting import MustAwait, run_blocking
from trialrun._runtime.files import locate
from trialrun._runtime.reporting import record_error

_HOSTS: dict[str, Host] = {"claude-code": ClaudeCode(), "codex": Codex()}


class CodingAgent:
    """The real Claude Code or Codex, run headless in a fresh workspace with these files, skills and MCP servers.

    `model` is a spec, or the host's own name for one; by default the test's, or else the host's. `files` gives each
    path in the workspace its text, its bytes, or the `Path` of a file or folder to copy. `access` is `read` or `write`
    for the workspace, or `full` for any command, file and address. `max_turns` limits the model calls of one run,
    `timeout` its seconds and `max_usd` its cost. A replay answers the model calls, and runs the host's tools for real.
    """

    def __init__(
        self,
        host: Literal["claude-code", "codex"],
        /,
        *,
        model: Model | str | None = None,
        skills: Iterable[Skill] = (),
        mcp_servers: Iterable[MCPServer | MCPClient | AsyncMCPClient] = (),
        files: Mapping[str, str | bytes | os.PathLike[str]] | None = None,
        access: Literal["read", "write", "full"] = "read",
        max_turns: int = 30,
        timeout: float | None = 600,
        max_usd: float | None = 2.0,
        name: str | None = None,
    ) -> None:
        for option, given, choices in (("CodingAgent", host, tuple(_HOSTS)), ("access=", access, get_args(Access))):
            if given not in choices:
                listing = f"{', '.join(map(repr, choices[:-1]))} or {choices[-1]!r}"
                raise UsageError(f"{option} takes {listing}, but got {given!r}.{suggest(str(given), choices)}")
        if name is not None:
            check_text("name", name, may_be_empty=True)
        check_number("max_turns", max_turns, whole=True)
        for option, limit in (("timeout", timeout), ("max_usd", max_usd)):
            if limit is not None:
                check_number(option, limit)
        self.name = name
        self._kind, self._host = host, _HOSTS[host]
        self._model = None if model is None else self._model_name(model)
        self._skills = listed("skills", skills, (Skill,), "Skill.from_path(...)")
        check_names(self._skills)
        self._servers = listed("mcp_servers", mcp_servers, (MCPServer, Client), SERVERS_WANTED)
        caller = sys._getframe(1)
        self._files = checked_files({} if files is None else files, lambda path: locate(path, caller, "file or folder"))
        self._access = access
        self._limits = Limits(max_turns, timeout, max_usd)

    def run(self, task: str) -> AgentResult:
        """Carry out `task` in a new workspace. Meeting a limit raises nothing."""
        __tracebackhide__ = True
        return run_blocking(self._run(task))

    def arun(self, task: str) -> Coroutine[Any, Any, AgentResult]:
        """The async form of `run`."""
        return MustAwait(self._run(task), "arun")

    def __repr__(self) -> str:
        given = [f", {name}={value!r}" for name, value in (("model", self._model), ("name", self.name)) if value]
        return f"CodingAgent({self._kind!r}{''.join(given)})"

    def _trialrun_label(self) -> str:
        return self.name or "-".join(filter(None, [self._kind, self._model]))

    async def _run(self, task: str) -> AgentResult:
        __tracebackhide__ = True
        check_text("task", task)
        model = self._model
        if model is None and (default := default_model()) is not None:
            try:
                model = self._model_name(default)
            except UsageError as error:
                raise record_error(UsageError(f"{error} That is the test's default model.")) from None
        files = read_files(self._files)
        with step(agent=self.name):
            return await run(
                Job(self._host, task, model, self._skills, self._servers, files, self._access, self._limits)
            )

    def _model_name(self, given: Model | str) -> str | None:
        if isinstance(given, str) and given.strip() and not {":", "/"} & set(given):
            return given.strip()
        model, host = as_model(given), self._host
        if model._options:
            raise UsageError(
                f"{host.title} writes its own requests, so it cannot use the {' and '.join(model._options)} of "
                f"{model!r}. The address and the key come from {host.providers[0].upper()}_BASE_URL and _API_KEY."
            )
        if model.spec is None:
            return None
        provider, name = parse_spec(model.spec)
        if provider.name not in host.providers:
            raise UsageError(f'{host.title} needs model="{host.providers[0]}:...", and cannot run on {model.spec}.')
        return name
