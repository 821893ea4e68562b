"""A list of tool calls, or of their names, that may lack some."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn, TypeVar

T = TypeVar("T")


class PartialList(Sequence[T]):
    """It answers what the known items can settle, and calls `refuse` for all that rests on there being no more.

    It is no `list`, since Python reads a list's items in many places without asking its class.
    """

    def __init__(self, known: list[T], refuse: Callable[[], NoReturn]) -> None:
        self._known = known
        self._refuse = refuse

    def __contains__(self, wanted: object) -> bool:
        return wanted in self._known or self._refuse()

    def __getitem__(self, position: Any) -> Any:
        is_known = isinstance(position, int) and 0 <= position < len(self._known)
        return self._known[position] if is_known else self._refuse()

    def __iter__(self) -> Iterator[T]:
        yield from self._known
        self._refuse()

    def __bool__(self) -> bool:
        return bool(self._known) or self._refuse()

    def __len__(self) -> int:
        self._refuse()

    def __eq__(self, other: object) -> bool:
        self._refuse()

    def __repr__(self) -> str:
        return f"[{', '.join([*map(repr, self._known), '...'])}]"
