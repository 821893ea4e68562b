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

from trialrun._plugin.compat import between_tests, log_capture, replaced
from trialrun._plugin.run.trials import TrialAhead
from trialrun._runtime.context import current_context


def _held_output() -> list[Callable[[], object]] | None:
    """None unless the running code is in a trial whose output is being held."""
    trial = current_context().concurrent_trial
    return trial.held_output if isinstance(trial, TrialAhead) else None


def _hold(emit: Callable[[], object]) -> bool:
    if (held := _held_output()) is not None:
        held.append(emit)
    return held is not None


class OutputCapture:
    """In force from before the first overlapping test until after the last.

    pytest sets up its warning filters, log level and assertion diffs anew for each test. Bodies run on through the gaps
    between tests, so this keeps the same in force there.
    """

    def __init__(self, item: pytest.Item) -> None:
        self._stack = stack = ExitStack()
        self._adopt_assertion_diffs = stack.enter_context(between_tests(item))
        show = warnings._showwarnmsg  # type: ignore[attr-defined]
        stack.enter_context(replaced(warnings, "_showwarnmsg", lambda said: _hold(partial(show, said)) or show(said)))
        stack.enter_context(replaced(threading, "excepthook", partial(_hold_crash, threading.excepthook)))
        handlers, level = log_capture(item.config)
        if handlers:
            stack.enter_context(_holding_logs(handlers, level))
        self.divert_streams()

    def during_a_test(self) -> None:
        self._adopt_assertion_diffs()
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
def _holding_logs(theirs: list[logging.Handler], level: int | None) -> Iterator[None]:
    root = logging.getLogger()

    def log_again(record: logging.LogRecord) -> None:
        for handler in theirs:
            if handler in root.handlers and record.levelno >= handler.level:
                handler.handle(record)

    def is_not_held(record: logging.LogRecord) -> bool:
        return _held_output() is None

    class Holder(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if not is_not_held(record):
                # Its arguments may change before it is written.
                settled = logging.makeLogRecord(vars(record) | {"msg": record.getMessage(), "args": None})
                _hold(partial(log_again, settled))

    with ExitStack() as stack:
        if level is not None:
            stack.callback(root.setLevel, root.level)
            root.setLevel(min(root.level, level))
        for handler in theirs:
            handler.addFilter(is_not_held)
            stack.callback(handler.removeFilter, is_not_held)
        root.addHandler(holder := Holder())
        stack.callback(root.removeHandler, holder)
        yield
