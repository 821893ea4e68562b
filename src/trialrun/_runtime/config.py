"""The options of a run: pytest's flags and ini keys, or their defaults outside pytest."""

import os
import re
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from trialrun._core.errors import UsageError

MODES = ("auto", "replay", "record", "live")
Patterns = tuple[re.Pattern[str], ...]


class Config(NamedTuple):
    # Under xdist every worker has the controller's run id, and takes an equal share of each rate limit.
    run_id: str
    workers: int = 1
    jobs: int = 1
    chosen_mode: str | None = None
    strict: bool = False
    model: str | None = None
    flagged_models: tuple[str, ...] = ()
    judge: str | None = None
    ignore: Patterns = ()
    redact: Patterns = ()
    record_urls: Patterns = ()
    prices: str = ""
    # On an xdist worker with a disk of its own: the controller's stored files, which are read in place of its own.
    sent_files: Mapping[Path, bytes] | None = None

    @property
    def mode(self) -> str:
        return self.chosen_mode or default_mode()


def default_mode() -> str:
    return "auto" if os.environ.get("CI", "").strip().lower() in ("", "0", "false", "no") else "replay"


def new_run_id() -> str:
    return f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{os.urandom(3).hex()}"


def compile_patterns(option: str, lines: Iterable[str]) -> Patterns:
    patterns = []
    for line in lines:
        try:
            patterns.append(re.compile(line))
        except re.error as error:
            raise UsageError(f"{option} has a line that is not a regular expression: {line!r} ({error}).") from None
    return tuple(patterns)
