"""Rewrites the one form of `tool_choice` that llama.cpp silently ignores."""

from __future__ import annotations

from typing import Any


def without_named_choice(body: dict[str, Any]) -> dict[str, Any]:
    """Naming a tool means the same as offering only that tool and requiring a call."""
    choice = body.get("tool_choice")
    if not isinstance(choice, dict):
        return body
    named = [tool for tool in body.get("tools") or () if tool["function"]["name"] == choice["function"]["name"]]
    return body | {"tools": named, "tool_choice": "required"}
