"""Lists of tools and tool calls."""

from __future__ import annotations

from typing import TypeVar

from trialrun._core.messages import Tool, ToolCall

T = TypeVar("T", Tool, ToolCall)


class NamedList(list[T]):
    """`in` also finds an item by its name. In a plain list, `"refund" not in calls` would pass for ever."""

    def __contains__(self, wanted: object) -> bool:
        return any(item.name == wanted for item in self) if isinstance(wanted, str) else super().__contains__(wanted)
