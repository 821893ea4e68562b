"""Keeping pytest-timeout's limit a limit on each trial."""

from __future__ import annotations

from typing import Any

import pytest


class TimeLimits:
    def __init__(self) -> None:
        self._item: pytest.Item | None = None
        self._settings: Any = None

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_timeout_set_timer(self, item: pytest.Item, settings: Any) -> None:
        self._item, self._settings = item, settings

    def seconds(self, item: pytest.Item) -> float | None:
        return self._settings.timeout if self._item is item else None

    def restart(self, item: pytest.Item, *, in_body: bool = False) -> None:
        """A limit on the body alone has no timer outside it."""
        if self._item is item and (in_body or not self._settings.func_only):
            item.config.hook.pytest_timeout_cancel_timer(item=item)
            item.config.hook.pytest_timeout_set_timer(item=item, settings=self._settings)
