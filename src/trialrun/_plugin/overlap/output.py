"""Holding what an overlapping trial prints, logs and warns until pytest is capturing for that very test."""

from __future__ import annotations

import logging
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

import pytest
from _pytest.assertion import util as assertions
from _pytest.warnings import catch_warnings_for_item

from trialrun._plugin.event_loop import replaced
from trialrun._runtime.lanes import current_lane

_HANDLERS = ("caplog_handler", "report_handler", "log_cli_handler", "log_file_handler")


class Held:
    """What a trial has said, as functions that say it again."""

    def __init__(self) -> None:
        self.sayings: list[Callable[[], object]] | None = []

    def take(self, *, and_stop: bool = False) -> list[Callable[[], object]]:
        taken, self.sayings = self.sayings or [], None if and_stop else []
        return taken


def _sayings() -> list[Callable[[], object]] | None:
    """None unless the running code is in a trial whose output is being held."""
    lane = current_lane()
    return None if lane is None else lane.owner.held.sayings


def _hold(saying: Callable[[], object]) -> bool:
    if (sayings := _sayings()) is not None:
        sayings.append(saying)
    return sayings is not None


class Diversions:
    """In force from before the first overlapping test until after the last.

    pytest sets up its warning filters, log level and assertion diffs anew for each test. Bodies run on through the gaps
    between tests, so this keeps the same in force there.
    """

    def __init__(self, item: pytest.Item) -> None:
        self._stack = stack = ExitStack()
        self._compare: Any = None
        stack.enter_context(catch_warnings_for_item(item.config, item.ihook, when="runtest", item=item))
        stack.enter_context(replaced(assertions, "_config", item.config))
        stack.enter_context(
            replaced(assertions, "_reprcompare", lambda *sides: self._compare and self._compare(*sides))
        )
        show = warnings._showwarnmsg  # type: ignore[attr-defined]
        stack.enter_context(replaced(warnings, "_showwarnmsg", lambda said: _hold(partial(show, said)) or show(said)))
        stack.enter_context(replaced(threading, "excepthook", partial(_hold_crash, threading.excepthook)))
        if (plugin := item.config.pluginmanager.getplugin("logging-plugin")) is not None:
            stack.enter_context(_holding_logs(plugin))
        self.divert_streams()

    def during_a_test(self) -> None:
        self._compare = assertions._reprcompare
        self.divert_streams()

    def divert_streams(self) -> None:
        """pytest swaps `sys.stdout` in and out around each phase, so both the real stream and its own are diverted."""
        for name in ("stdout", "stderr"):
            stream = getattr(sys, name)
            with suppress(AttributeError, TypeError):
                if "write" not in vars(stream):
                    stream.write = partial(_write, name, stream.write)
                    self._stack.callback(delattr, stream, "write")

    def close(self) -> None:
        self._stack.close()


def _hold_crash(report: Callable[[Any], object], crash: Any) -> None:
    """pytest blames a thread's exception on whichever test it is reporting."""
    if not _hold(partial(report, crash)):
        report(crash)


def _write(name: str, write: Callable[[str], int], text: str) -> int:
    # Libraries write bytes to learn whether a stream is binary, and must get its own answer.
    return len(text) if isinstance(text, str) and _hold(lambda: getattr(sys, name).write(text)) else write(text)


@contextmanager
def _holding_logs(plugin: Any) -> Iterator[None]:
    root, theirs = logging.getLogger(), [getattr(plugin, name) for name in _HANDLERS]

    def log_again(record: logging.LogRecord) -> None:
        for handler in theirs:
            if handler in root.handlers and record.levelno >= handler.level:
                handler.handle(record)

    def is_not_held(record: logging.LogRecord) -> bool:
        return _sayings() is None

    class Holder(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if not is_not_held(record):
                # Its arguments may change before it is written.
                settled = logging.makeLogRecord(vars(record) | {"msg": record.getMessage(), "args": None})
                _hold(partial(log_again, settled))

    with ExitStack() as stack:
        if plugin.log_level is not None:
            stack.callback(root.setLevel, root.level)
            root.setLevel(min(root.level, plugin.log_level))
        for handler in theirs:
            handler.addFilter(is_not_held)
            stack.callback(handler.removeFilter, is_not_held)
        root.addHandler(holder := Holder())
        stack.callback(root.removeHandler, holder)
        yield
