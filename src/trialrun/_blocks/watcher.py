"""Following the calls of one block, such as one agent's run among several at once."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace

from trialrun._core.calls import Call
from trialrun._core.messages import renamed
from trialrun._runtime.scopes import scoped


@dataclass(eq=False)
class Watcher:
    calls: list[Call]
    real_names: Mapping[str, str]

    def restore_names(self, call: Call) -> None:
        """Aliases are for the wire. Traces, mocks, tracers and the run record all show what the user wrote."""
        if self.real_names:
            call.messages = [renamed(message, self.real_names) for message in call.messages]
            call.tools = [replace(tool, name=self.real_names.get(tool.name, tool.name)) for tool in call.tools]
            call.reply = renamed(call.reply, self.real_names)


def watching(calls: list[Call], *, real_names: Mapping[str, str] | None = None) -> AbstractContextManager[None]:
    """Add each of the block's calls to `calls`. `real_names` gives, by alias, the tools that are sent under one."""
    return scoped(Watcher(calls, real_names or {}))
