"""What happened during one trial, kept where the code under test cannot swallow it."""

from __future__ import annotations

import sys
import threading
import warnings
from collections.abc import Callable
from typing import TypeVar

from trialrun._core.calls import Call
from trialrun._core.checks import Verdict
from trialrun._core.errors import NotMeasuredError, ProviderError, TrialrunWarning, UsageError
from trialrun._runtime.ambient import Ambient
from trialrun._runtime.lanes import current_lane, open_lanes

E = TypeVar("E", bound=NotMeasuredError)
# Says whether a later answered call, with its request body, makes up for an error.
Remedy = Callable[[Call, object], bool]


class Journal:
    """The calls, verdicts, errors and warnings of a trial, a wider-scoped fixture or a named cassette."""

    def __init__(self, *, model: object = None) -> None:
        self.model = model
        self.budget: object = None
        # What a tracer's lines say of the trial.
        self.labels: dict[str, object] = {}
        # The trial's own score is under None.
        self.scores: dict[str | None, float] = {}
        self.calls: list[Call] = []
        # What the trial's wider-scoped fixtures asked a model, by their names.
        self.fixture_calls: dict[str, list[Call]] = {}
        self.verdicts: list[Verdict] = []
        self.warnings: list[str] = []
        # Work that was begun and must be settled before the trial is judged, such as an open stream.
        self.loose_ends: dict[object, Callable[[], None]] = {}
        self._errors: list[tuple[NotMeasuredError, Remedy | None]] = []
        self._lock = threading.Lock()

    @property
    def errors(self) -> list[NotMeasuredError]:
        return [error for error, _ in self._errors]

    def latch(self, error: NotMeasuredError, remedy: Remedy | None = None) -> None:
        with self._lock:
            if error not in self.errors:
                self._errors.append((error, remedy))

    def clear(self, forgiven: ProviderError) -> None:
        """Drop this error, and those of earlier attempts at the same request."""

        def is_forgiven(error: NotMeasuredError) -> bool:
            return error is forgiven or (
                forgiven._request is not None and vars(error).get("_request") == forgiven._request
            )

        with self._lock:
            self._errors = [(error, remedy) for error, remedy in self._errors if not is_forgiven(error)]

    def clear_remedied(self, call: Call, body: object) -> None:
        with self._lock:
            self._errors = [(error, remedy) for error, remedy in self._errors if not (remedy and remedy(call, body))]

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)

    def settle(self) -> None:
        while self.loose_ends:
            _, settle = self.loose_ends.popitem()
            settle()


current_journal: Ambient[Journal] = Ambient("journal")


def warn(message: str) -> None:
    """Inside a trial the warning waits for its end, where it is shown once and cannot be swallowed."""
    if (journal := current_journal.get()) is not None:
        journal.warn(message)
    else:
        warnings.warn(message, TrialrunWarning, stacklevel=_depth_of_users_code())


def _depth_of_users_code() -> int:
    depth, frame = 1, sys._getframe(1)
    while frame.f_back is not None and frame.f_globals.get("__name__", "").startswith("trialrun."):
        depth, frame = depth + 1, frame.f_back
    return depth


def require_an_owner() -> None:
    """Before a model call: while trials overlap, it has to be clear whose it is."""
    lane = current_lane()
    if lane is not None and lane.is_abandoned:
        raise UsageError("The run has gone on without this trial, so it may make no more model calls.")
    if lane is None and len(open_lanes) > 1:
        error = UsageError(
            "A model call came from a thread or task that no running trial started, such as a shared server's, so "
            "with --llm-jobs it cannot be told whose it is. Mark the test llm(serial=True)."
        )
        for other in list(open_lanes):
            other.owner.trial.journal.latch(error)
        raise error


def clear_error(error: ProviderError) -> None:
    """The caller has another way to get its answer, so this is no error of the trial's."""
    if (journal := current_journal.get()) is not None:
        journal.clear(error)


def record_error(error: E) -> E:
    """Note `error` on the running trial, so that catching it cannot turn the trial green."""
    if (journal := current_journal.get()) is not None:
        journal.latch(error)
    return error
