"""Lists of tools and tool calls."""

from __future__ import annotations

from typing import Protocol, TypeVar


class _Named(Protocol):
    @property
    def name(self) -> str: ...


T = TypeVar("T", bound=_Named)


class NamedList(list[T]):
    """`in` also finds an item by its name. In a plain list, `"refund" not in calls` would pass for ever."""

    def __contains__(self, wanted: object) -> bool:
        return any(item.name == wanted for item in self) if isinstance(wanted, str) else super().__contains__(wanted)
