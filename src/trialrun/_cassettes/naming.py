"""Where recordings live, under names that every file system accepts and keeps apart."""

from __future__ import annotations

import functools
import re
from pathlib import Path

from trialrun._core.redaction import pattern_spans
from trialrun._core.text import digest
from trialrun._runtime.context import current_config

_SLUG_LENGTH = 48
_UNSAFE = re.compile(r"[^A-Za-z0-9_]+")


def cassettes_folder(directory: Path) -> Path:
    return directory / ".trialrun" / "cassettes"


@functools.lru_cache(maxsize=64)
def module_folder(module: Path) -> Path:
    return cassettes_folder(module.parent) / module.stem


def file_name(owner: str) -> str:
    """The slug is for people. The hash keeps apart names that differ only in case, punctuation or script."""
    patterns = current_config().redact
    secret = min((start for start, _ in pattern_spans(owner, patterns)), default=None) if patterns else None
    slug = _UNSAFE.sub("-", owner[:secret])[:_SLUG_LENGTH].strip("-") or "test"
    return f"{slug}-{digest(owner, 10)}.json"
