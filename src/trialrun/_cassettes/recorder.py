"""Replaying and recording for one owner: a trial of a test, a wider-scoped fixture or a named cassette."""

from __future__ import annotations

import functools
import itertools
import threading
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from trialrun._cassettes.keys import canonical_request, request_key
from trialrun._cassettes.misses import explain_miss, warn_of_volatile_request
from trialrun._cassettes.placeholders import Placeholders
from trialrun._cassettes.store import CassetteFile, Owner, Slot, response_from_json, response_to_json
from trialrun._core.calls import Call, Role
from trialrun._core.jsonish import JsonObject, present, without
from trialrun._core.redaction import redact, redact_json
from trialrun._protocols.codec import Reply
from trialrun._protocols.responses import Response, read_response
from trialrun._protocols.routes import Route
from trialrun._runtime.ambient import Ambient
from trialrun._runtime.config import settings
from trialrun._runtime.journal import warn
from trialrun._runtime.locks import exclusive

_FELL_BACK = (
    "This test passed without an answer from {model}. Errors are not recorded, so a replay will miss that request. "
    "Run it again once that answers, or script the outage with mock_llm."
)
_NOT_KEPT = (
    "A reply to {owner} was not recorded. It holds redacted text that its request did not, so a check for that leak "
    "would pass on replay. Make the call inside a test, or narrow llm_redact."
)


class Recording(NamedTuple):
    response: Response
    cost: float | None
    ms: float


@dataclass
class Ticket:
    """A request's place in the cassette, and the recording that fills it if there is one."""

    recorder: Recorder
    route: Route
    slot: Slot
    request: JsonObject
    numbering: Placeholders
    recording: Recording | None = None

    def record(self, response: Response, call: Call) -> None:
        self.recorder._record(self, response, call)

    def note_outage(self) -> None:
        self.recorder._outages[self.slot] = self.route.model or "a service"

    def release(self) -> None:
        self.recorder._release(self.slot)


class Recorder:
    """`command` gives the command line that would record what is missing."""

    def __init__(self, path: Path, owner: Owner, command: Callable[[], str], *, trial: int = 1) -> None:
        self._path = path
        self._owner = owner
        self._command = command
        self._trial = trial
        self._loaded: CassetteFile | None = None
        # The trials of a test share one, so that it is read once.
        self._open_file = functools.cache(lambda: CassetteFile(path, owner))
        # The caller behind each slot in use, in the order they were asked for.
        self._used: dict[Slot, str] = {}
        self._recorded: dict[Slot, JsonObject] = {}
        self._replayed: dict[Slot, JsonObject] = {}
        self._lossy: set[Slot] = set()
        self._outages: dict[Slot, str] = {}
        self._uuids: dict[str, None] = {}
        self._lock = threading.RLock()
        self._exclusive: ExitStack | None = None

    @property
    def is_shared(self) -> bool:
        return self._owner.kind != "test"

    def for_trial(self, number: int) -> Recorder:
        other = Recorder(self._path, self._owner, self._command, trial=number)
        other._open_file = self._open_file
        return other

    def fingerprint(self) -> list[object]:
        """Tells the recordings that were used from any other recording of the same requests."""
        entries = self._loaded.entries if self._loaded else {}
        return [[*slot, entries[slot].get("ms")] for slot in sorted(self._used) if slot in entries]

    def holds(self, route: Route) -> bool:
        with self._lock:
            request = canonical_request(route, Placeholders({}))
            return self._replayable(self._free_slot(request_key(route.codec.name, request))) is not None

    def look_up(self, route: Route, role: Role) -> Ticket:
        with self._lock:
            numbering = Placeholders(self._uuids)
            request = canonical_request(route, numbering)
            slot = self._free_slot(request_key(route.codec.name, request))
            entry = self._replayable(slot)
            if entry is None and settings().mode == "replay":
                raise explain_miss(self._file, slot, route.codec, redact_json(request), self._used, self._command())
            if entry is None and self._claim_shared_file():
                entry = self._replayable(slot)
            # After a first miss the conversation has gone another way, and the rest follow from that.
            if entry is None and settings().mode == "auto" and self._file.entries and not self._recorded:
                warn_of_volatile_request(self._file, slot, redact_json(request), self._used)
            self._used[slot] = f"{role} {route.codec.name} {redact(route.model)}" if route.model else ""
        ticket = Ticket(self, route, slot, request, numbering)
        if entry is not None:
            self._replayed[slot] = entry
            stored = response_from_json(entry["response"])
            response = replace(stored, payload=numbering.restore(stored.payload))
            ticket.recording = Recording(response, entry.get("cost_usd"), entry.get("ms", 0.0))
        return ticket

    def close(self, *, passed: bool) -> None:
        """Tidy the file. `passed` says that the trial ran to its end, so that what it did not use is stale."""
        with self._lock, self._exclusive or ExitStack():
            self._exclusive = None
            if (file := self._loaded) is None or settings().mode == "replay" or self.is_shared:
                return
            if passed and (unanswered := [name for slot, name in self._outages.items() if slot not in file.entries]):
                warn(_FELL_BACK.format(model=unanswered[0]))
            # A failed trial may have failed on the very secret that was blanked, and would pass if replayed.
            dropped = {slot for slot in list(file.entries) if self._is_stale(slot)} if passed else self._lossy
            if dropped or self._recorded:
                order = {slot: position for position, slot in enumerate(self._used)}
                with file.editing():
                    # Another run may have recorded this test meanwhile, and turns from two conversations do not replay.
                    entries = file.entries | self._replayed | self._recorded
                    kept = [slot for slot in entries if slot not in dropped]
                    kept.sort(key=lambda slot: (slot.trial, order.get(slot, -1)))
                    file.entries = {slot: entries[slot] for slot in kept}

    @property
    def _file(self) -> CassetteFile:
        if self._loaded is None:
            self._loaded = self._open_file()
        return self._loaded

    def _free_slot(self, key: str) -> Slot:
        slots = (Slot(key, self._trial, occurrence) for occurrence in itertools.count(1))
        return next(slot for slot in slots if slot not in self._used)

    def _replayable(self, slot: Slot) -> JsonObject | None:
        entry = self._file.entries.get(slot)
        # Record mode renews a shared recording once a run, so that every test builds on the same reply.
        is_due = settings().mode == "record" and entry is not None and entry.get("run") != settings().run_id
        return None if is_due else entry

    def _claim_shared_file(self) -> bool:
        """Wait for any other worker that is recording the same fixture, and read what it left."""
        if not self.is_shared:
            return False
        if self._exclusive is None:
            stack = ExitStack()
            stack.enter_context(exclusive(self._path))
            self._exclusive = stack
        self._file.refresh()
        return True

    def _is_stale(self, slot: Slot) -> bool:
        """Unused, and from models that all ran: a judge's entry about another model's reply is still good."""
        if slot.trial != self._trial or slot in self._used:
            return False
        return set(self._file.entries[slot].get("callers", ())) <= set(self._used.values())

    def _release(self, slot: Slot) -> None:
        with self._lock:
            self._used.pop(slot, None)

    def _record(self, ticket: Ticket, response: Response, call: Call) -> None:
        route = ticket.route
        hidden = ticket.numbering.hide_in_reply(response.payload, is_data=route.codec.kind == "opaque")
        response = replace(response, payload=hidden)
        reply = read_response(route.codec, response) if hidden.events() is not None else None
        with self._lock:
            earlier = itertools.takewhile(lambda used: used[0] != ticket.slot, self._used.items())
            callers = sorted({self._used.get(ticket.slot, ""), *(caller for _, caller in earlier)} - {""})
            entry = present(
                **ticket.slot._asdict(),
                protocol=route.codec.name,
                model=redact(route.model),
                callers=callers or None,
                run=settings().run_id if self.is_shared else None,
                request=redact_json(ticket.request, numbers=False),
                # Only for reviewers: a stream's events are hard to read.
                streamed_text=reply.message.text or None if isinstance(reply, Reply) else None,
                response=response_to_json(response),
            ) | {"usage": call.usage._to_json(), "cost_usd": call.cost, "ms": call.ms}
            if ticket.numbering.lost_something:
                if self.is_shared:
                    warn(_NOT_KEPT.format(owner=self._owner.name))
                    return
                self._lossy.add(ticket.slot)
            with self._file.editing():
                is_new = without(self._file.entries.get(ticket.slot, {}), "ms") != without(entry, "ms")
                if is_new:
                    # A new dict, as other trials may be reading the old one.
                    self._file.entries = self._file.entries | {ticket.slot: entry}
            if is_new:
                self._recorded[ticket.slot] = entry


current_recorder: Ambient[Recorder] = Ambient("recorder")
