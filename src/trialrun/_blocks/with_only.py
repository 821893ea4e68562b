"""Context managers that refuse to be decorators."""

from __future__ import annotations

from contextlib import AbstractContextManager
from typing import Any, NoReturn, TypeVar

from trialrun._core.errors import UsageError

T = TypeVar("T")


class WithOnly(AbstractContextManager[T]):
    """As a decorator on `async def`, one made by `contextmanager` would close before the function even started."""

    def __init__(self, inner: AbstractContextManager[T], name: str) -> None:
        self._inner = inner
        self._name = name

    def __enter__(self) -> T:
        return self._inner.__enter__()

    def __exit__(self, *exception: Any) -> bool | None:
        __tracebackhide__ = True
        return self._inner.__exit__(*exception)

    def __call__(self, function: object) -> NoReturn:
        raise UsageError(f"{self._name}(...) is not a decorator. Write `with {self._name}(...):` inside the function.")
