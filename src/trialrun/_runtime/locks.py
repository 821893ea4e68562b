"""Taking turns at a cassette that several processes may record at once."""

from __future__ import annotations

import functools
import hashlib
import os
import tempfile
import threading
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from trialrun._core.errors import CassetteError

if TYPE_CHECKING:
    from filelock import BaseFileLock

_PATIENCE_SECONDS = 900
# The files of a folder share a few locks, as each lock is itself a file.
_THREAD_LOCKS = [threading.Lock() for _ in range(16)]
_FOLDER_LOCK = threading.RLock()


@contextmanager
def exclusive(path: Path) -> Iterator[None]:
    """Keep other processes out, for as long as a fixture records."""
    with _held(_lock_for(path), path):
        yield


@contextmanager
def editing_alone(path: Path) -> Iterator[None]:
    """Keep other threads and processes out, for one read and write."""
    number = zlib.crc32(os.fsencode(path.name)) % len(_THREAD_LOCKS)
    with _THREAD_LOCKS[number], _held(_lock_for(path.with_name(f"edit-{number}")), path):
        yield


@contextmanager
def folder_alone(folder: Path) -> Iterator[None]:
    """Keep other threads and processes out of a folder of shared content. Take no other lock inside this one."""
    with _FOLDER_LOCK, _held(_lock_for(folder), folder):
        yield


def _held(lock: BaseFileLock | None, path: Path) -> AbstractContextManager[object]:
    from filelock import Timeout

    try:
        return lock.acquire(timeout=_PATIENCE_SECONDS, poll_interval=0.005) if lock else nullcontext()
    except Timeout:
        raise CassetteError(
            f"Another process has been recording {path} for {_PATIENCE_SECONDS} s. Record it once without -n."
        ) from None
    except OSError:
        # The temporary folder is full or read-only. That is no reason to lose a paid reply, and writes stay atomic.
        return nullcontext()


@functools.lru_cache(maxsize=1024)
def _lock_for(path: Path) -> BaseFileLock | None:
    """One lock a process, so that its own threads and tasks never wait for each other. It stays out of the project."""
    from filelock import FileLock

    name = hashlib.sha256(os.fsencode(path.resolve())).hexdigest()[:24]
    try:
        return FileLock(Path(tempfile.gettempdir(), f"trialrun-{name}.lock"), thread_local=False)
    except OSError:
        return None
