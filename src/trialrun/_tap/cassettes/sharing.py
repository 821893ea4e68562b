"""Taking turns at a cassette that several processes may record at once."""

from __future__ import annotations

import functools
import hashlib
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from trialrun._core.errors import CassetteError

if TYPE_CHECKING:
    from filelock import BaseFileLock

_PATIENCE_SECONDS = 900


@contextmanager
def exclusive(path: Path) -> Iterator[None]:
    from filelock import Timeout

    try:
        held = _lock_for(path).acquire(timeout=_PATIENCE_SECONDS)
    except Timeout:
        raise CassetteError(
            f"Another process has been recording {path} for {_PATIENCE_SECONDS} s. Record it once without -n."
        ) from None
    with held:
        yield


@functools.lru_cache(maxsize=1024)
def _lock_for(path: Path) -> BaseFileLock:
    """One lock a process, so that its own threads and tasks never wait for each other. It stays out of the project."""
    from filelock import FileLock

    name = hashlib.sha256(os.fsencode(path.resolve())).hexdigest()[:24]
    return FileLock(Path(tempfile.gettempdir(), f"trialrun-{name}.lock"), thread_local=False)
