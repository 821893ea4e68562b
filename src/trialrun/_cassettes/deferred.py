"""What waits for the end of a run, as doing it after each trial would take quadratic time."""

from __future__ import annotations

import atexit
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from trialrun._core.errors import CassetteError
from trialrun._runtime.config import Config
from trialrun._runtime.context import Context, current_config, running

_folds: dict[Callable[[], None], Config] = {}
_dropped: dict[Path, set[str]] = {}


def fold_later(fold: Callable[[], None]) -> None:
    _folds[fold] = current_config()


def folded(fold: Callable[[], None]) -> None:
    _folds.pop(fold, None)


def sweep_later(folder: Path, names: Iterable[str]) -> None:
    """A cassette has stopped using these pieces."""
    _dropped.setdefault(folder, set()).update(names)


@atexit.register
def finish_writing() -> None:
    """Nothing is lost if this fails or never runs: a later run folds a log, and pruning removes a piece."""
    while _folds:
        fold, config = _folds.popitem()
        # With the patterns that keep secrets out of the owner's name.
        with running(Context(config)), suppress(CassetteError):
            fold()
    while _dropped:
        from trialrun._cassettes.sweeping import remove_unused

        with suppress(CassetteError, OSError):
            remove_unused(*_dropped.popitem())
