"""Placeholder keys while conftests and test modules are imported, for SDK clients that are built at import."""

from __future__ import annotations

import os
import re
from collections.abc import Generator
from contextlib import ExitStack
from typing import Any

import pytest

from trialrun._intercept.placeholder_keys import placeholder_keys, without_placeholder_keys
from trialrun._runtime.credentials import KEY_VARIABLES, PLACEHOLDER_KEY

_USES_TRIALRUN = rb"trialrun|mark\.llm|\(.*\b(?:llm|trace)\b"


class KeysForImports:
    def __init__(self) -> None:
        # An xdist worker inherits the controller's placeholders, and could not otherwise withdraw them.
        for name in KEY_VARIABLES:
            if os.environ.get(name) == PLACEHOLDER_KEY:
                del os.environ[name]
        self._stack = ExitStack()
        self._stack.enter_context(placeholder_keys())

    def withdraw(self) -> None:
        self._stack.close()

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, Any]:
        """A module that is not ours and looks at a key itself, as `skipif` on a missing key does, sees the truth."""
        source = collector.path.read_bytes() if isinstance(collector, pytest.Module) else b""
        looks_at_a_key = b"skip" in source and any(name.encode() in source for name in KEY_VARIABLES)
        if looks_at_a_key and not re.search(_USES_TRIALRUN, source):
            with without_placeholder_keys():
                return (yield)
        return (yield)

    def pytest_collection_finish(self) -> None:
        """From here on only llm tests get placeholders."""
        self.withdraw()
