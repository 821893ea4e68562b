"""Keeping the front doors out of a request that has been through the pipeline, or is trialrun's own business."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_bypassed: ContextVar[bool] = ContextVar("trialrun.bypassed", default=False)


@contextmanager
def bypassing() -> Iterator[None]:
    """A transport may use other clients inside, which must not take the request a second time."""
    token = _bypassed.set(True)
    try:
        yield
    finally:
        _bypassed.reset(token)


def is_bypassed() -> bool:
    return _bypassed.get()
