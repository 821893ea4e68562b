"""Everything that is told of a call: the trial's journal, tracers, and the runs of our own agents."""

from __future__ import annotations

from trialrun._blocks.mock import current_mock
from trialrun._blocks.step import current_labels
from trialrun._blocks.tracer import Tracer, tracers_in_force
from trialrun._blocks.watcher import Watcher
from trialrun._cassettes.recorder import current_recorder
from trialrun._core.calls import Call
from trialrun._core.errors import ProviderError
from trialrun._core.jsonish import JsonObject
from trialrun._pipeline.budget import budgets_in_force
from trialrun._pipeline.faults import stands_in
from trialrun._runtime.journal import current_journal
from trialrun._runtime.lanes import current_lane
from trialrun._runtime.scopes import open_scopes


def is_listening() -> bool:
    in_a_test = any(ambient.get() is not None for ambient in (current_journal, current_mock, current_recorder))
    return (
        in_a_test
        or current_lane() is not None
        or bool(budgets_in_force() or open_scopes(Tracer) or open_scopes(Watcher))
    )


class Observers:
    """Those in force when the call is made, since a stream may end in another thread or task.

    A request with no model, such as one to a search API, is no call. Only its errors are passed on.
    """

    def __init__(self, call: Call, body: JsonObject) -> None:
        self.journal = current_journal.get()
        self._call = call
        self._body = body
        self._labels = current_labels()
        self._watchers = open_scopes(Watcher) if call.model else []
        self._tracers = tracers_in_force() if call.model else []
        self._calls_before = len(self.journal.calls) if self.journal else 0

    def restore_names(self) -> None:
        for watcher in self._watchers:
            watcher.restore_names(self._call)

    def call_began(self) -> None:
        for tracer in self._tracers:
            tracer._call_began(self._call)

    def call_ended(self, *, answered: bool) -> None:
        for watcher in self._watchers:
            watcher.calls.append(self._call)
        for tracer in self._tracers:
            tracer._call_ended(self._call, self._body, self._labels)
        if self.journal is None:
            return
        if self._call.model:
            self.journal.calls.append(self._call)
        if answered and self._call._source != "mocked":
            self.journal.clear_remedied(self._call, self._body)

    def latch(self, error: ProviderError | None) -> None:
        if self.journal is None or error is None or error._scripted:
            return
        # A hedged request is cancelled because another model has already answered.
        meanwhile = self.journal.calls[self._calls_before :]
        if not any(stands_in(call, self._call) for call in meanwhile):
            self.journal.latch(error, lambda call, body: body == self._body or stands_in(call, self._call))
