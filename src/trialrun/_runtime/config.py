"""What the tap is told by pytest's options, or by the environment outside pytest.

The plugin loads this at start-up, so it imports nothing heavy.
"""

from __future__ import annotations

import os
import re
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING

from trialrun._core.errors import UsageError

if TYPE_CHECKING:
    from pathlib import Path

    from trialrun._blocks.tracer import Tracer
    from trialrun._core.calls import Call
    from trialrun._pipeline.run_budget import Ledger

MODES = ("auto", "replay", "record", "live")


def new_run_id() -> str:
    return f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{os.urandom(3).hex()}"


class Settings:
    def __init__(self) -> None:
        self.chosen_mode: str | None = None
        self.model: str | None = None
        self.flagged_models: list[str] = []
        self.judge: str | None = None
        self.ignore: list[re.Pattern[str]] = []
        self.redact: list[re.Pattern[str]] = []
        self.record_urls: list[re.Pattern[str]] = []
        self.prices = ""
        self.ledger: Ledger | None = None
        self.tracer: Tracer | None = None
        # On an xdist worker with a disk of its own: the controller's stored files, which are read in place of its own.
        self.sent_files: dict[Path, bytes] | None = None
        # Under xdist every worker shares the controller's run id, and takes an equal share of each rate limit.
        self.run_id = new_run_id()
        self.workers = 1
        self.jobs = 1
        # A context in which stderr reaches the terminal, for progress bars.
        self.visible: Callable[[], AbstractContextManager[object]] = nullcontext
        # Takes the calls that no trial owns, with their owner's name, into the run's totals.
        self.count_shared: Callable[[str, list[Call]], None] = lambda owner, calls: None

    @property
    def mode(self) -> str:
        if self.chosen_mode:
            return self.chosen_mode
        return "auto" if os.environ.get("CI", "").strip().lower() in ("", "0", "false", "no") else "replay"


_stack = [Settings()]


def settings() -> Settings:
    return _stack[-1]


@contextmanager
def configured(chosen: Settings) -> Iterator[Settings]:
    _stack.append(chosen)
    try:
        yield chosen
    finally:
        _stack.remove(chosen)


def compile_patterns(option: str, lines: Iterable[str]) -> list[re.Pattern[str]]:
    patterns = []
    for line in lines:
        try:
            patterns.append(re.compile(line))
        except re.error as error:
            raise UsageError(f"{option} has a line that is not a regular expression: {line!r} ({error}).") from None
    return patterns
