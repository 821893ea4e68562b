"""LangGraph. A node runs with its config in a context variable, and that leads to the graph's state."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from trialrun._core.calls import Call, Caller, Held

_MODULE = "langgraph.pregel"

# The nodes of the prebuilt agents. They say less than the node that such an agent runs as.
_INNER_NODES = ("agent", "model", "generate_structured_response")


def caller(call: Call) -> Caller | None:
    config = _config()
    metadata = config.get("metadata") or {}
    if not (node := metadata.get("langgraph_node")):
        return None
    # Such as "research:<id>|agent:<id>". A bare number tells apart the graphs that one node runs.
    path = [part.partition(":")[0] for part in metadata.get("langgraph_checkpoint_ns", "").split("|") if ":" in part]
    name = str(node)
    if name in _INNER_NODES:
        name = metadata.get("lc_agent_name") or next((each for each in path[-2:-1] if each != "tools"), name)
    channels = _channels(config)
    return Caller(
        framework="langgraph",
        agent=str(name),
        within=tuple(path),
        # The state holds the channels, so no later run can get their id.
        run=id(channels) if channels else None,
        state=partial(_state, channels),
    )


def failed_results(call: Call) -> list[int]:
    """A `ToolMessage` has a status, which OpenAI's protocols leave out."""
    results = {position: message.tool_call_id for position, message in enumerate(call.messages) if message.tool_call_id}
    # Some servers give every call one id. The latest wins, as older results have been paired already.
    statuses: dict[str, str] = {}
    for channel in list(_channels(_config()).values()) if results else ():
        # An empty channel raises.
        with suppress(Exception):
            if isinstance(value := channel.get(), list):
                statuses |= {each.tool_call_id: each.status for each in value if getattr(each, "type", "") == "tool"}
    return [position for position, call_id in results.items() if statuses.get(call_id) == "error"]


def _config() -> Mapping[str, Any]:
    if _MODULE not in sys.modules:
        return {}
    return sys.modules["langchain_core.runnables.config"].var_child_runnable_config.get() or {}


def _channels(config: Mapping[str, Any]) -> Mapping[str, Any]:
    read = (config.get("configurable") or {}).get("__pregel_read")
    return next((each for each in getattr(read, "args", ()) if isinstance(each, Mapping)), {})


def _state(channels: Mapping[str, Any]) -> list[Held]:
    held = []
    for key, channel in list(channels.items()):
        # An empty channel raises.
        with suppress(Exception):
            value = channel.get()
            # That is what an entrypoint returned.
            for name, item in value.items() if key == "__end__" and isinstance(value, Mapping) else [(key, value)]:
                is_a_conversation = isinstance(item, list) and any(map(_role, item))
                held += _last_reply(str(name), item) if is_a_conversation else [Held(str(name), item)]
    return held


def _last_reply(key: str, messages: list[Any]) -> list[Held]:
    """One from before the user's latest message belongs to an earlier turn."""
    for message in reversed(messages):
        if _role(message) in ("human", "user"):
            break
        if _role(message) in ("ai", "assistant", "AIMessageChunk"):
            return [Held(key, _text(message), is_last_reply=True)]
    return []


def _role(message: object) -> object:
    if isinstance(message, Mapping):
        return message.get("role")
    if isinstance(message, tuple):
        return message[0] if len(message) == 2 and message[0] in ("human", "user", "ai", "assistant") else None
    # A retrieved document has a type too.
    return getattr(message, "type", None) if hasattr(message, "content") else None


def _text(message: Any) -> str:
    if isinstance(message, Mapping):
        content = message.get("content")
    else:
        content = message[1] if isinstance(message, tuple) else message.content
    parts = content if isinstance(content, list) else [content or ""]
    return "".join(str(part.get("text", "")) if isinstance(part, Mapping) else str(part) for part in parts)
