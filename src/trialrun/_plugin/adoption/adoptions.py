"""The way in. Every run with an llm test loads this, so the rest waits until a cassette or a baseline is missing."""

from __future__ import annotations

import threading
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from trialrun._plugin.collect.variants import compared_model
from trialrun._runtime.context import current_config

if TYPE_CHECKING:
    from trialrun._plugin.adoption.adopter import Adopter


def moves_folder(root: Path) -> Path:
    """It holds a note for each cassette that has moved ahead of its baseline."""
    return root / ".trialrun" / "runs" / "moves"


def may_write() -> bool:
    return current_config().mode in ("auto", "record")


class Adoptions:
    def __init__(self, llm_tests: list[pytest.Item]) -> None:
        self._llm_tests = llm_tests
        config = llm_tests[0].config
        self._follows_a_kill = moves_folder(config.rootpath).exists()
        self._others_write = hasattr(config, "workerinput") and may_write()
        self._adopter: Adopter | None = None
        self._lock = threading.Lock()

    def may_have_moved(self, item: pytest.Item) -> bool:
        """Whether this test's cassette may have been moved for it: by its run on another model, a rerun or a kill."""
        if self._follows_a_kill or self._adopter is not None:
            return True
        return self._others_write and compared_model(item) is not None

    def adopter(self) -> Adopter:
        with self._lock:
            if self._adopter is None:
                from trialrun._plugin.adoption.adopter import Adopter

                self._adopter = Adopter(self._llm_tests)
            return self._adopter
