"""Replaying and recording for one owner: a trial of a test, a wider-scoped fixture or a named cassette."""

from __future__ import annotations

import itertools
import re
import threading
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace

from trialrun._cassettes.keys import key_request
from trialrun._cassettes.placeholders import Placeholders
from trialrun._cassettes.store import DAMAGE, CassetteFile, Slot, StoredEntry, damaged, response_to_json
from trialrun._core.calls import Call, Role
from trialrun._core.jsonish import JsonObject, present, without
from trialrun._core.redaction import redact, redact_json
from trialrun._protocols.codec import Reply
from trialrun._protocols.responses import Recording, Response, read_response
from trialrun._protocols.routes import Route
from trialrun._runtime.context import current_config
from trialrun._runtime.locks import exclusive
from trialrun._runtime.reporting import doubt, warn

_FELL_BACK = (
    "This test passed without an answer from {model}. Errors are not recorded, so a replay will miss that request. "
    "Run it again once that answers, or script the outage with mock_llm."
)
_BLANKED = (
    "A replayed reply has a secret blanked out, so a check for that leak would pass. Run this test with "
    "--llm-mode=live. If the text is no secret, narrow llm_redact or change the key-like variable that holds it."
)
_NOT_KEPT = (
    "A reply to {owner} was not recorded. It holds redacted text that its request did not, so a check for that leak "
    "would pass on replay. Make the call inside a test, or narrow llm_redact."
)


class Entry:
    """A request's place in the cassette, and the recording that fills it if there is one."""

    recording: Recording | None = None

    def __init__(
        self, recorder: Recorder, route: Route, slot: Slot, request: JsonObject, placeholders: Placeholders
    ) -> None:
        self._recorder = recorder
        self.route = route
        self.slot = slot
        self.request = request
        self.placeholders = placeholders

    def record(self, response: Response, call: Call) -> None:
        self._recorder.record(self, response, call)

    def release(self, *, after_outage: bool) -> None:
        self._recorder.release(self, after_outage=after_outage)


class Recorder:
    """`command` gives the command line that would record what is missing.

    `file` may be shared by the trials of a test, so that it is read once. While it is empty, `adopt` is given the keys
    of each request that misses. It may fill the file from the owner's former name, or return lines that say why not.
    """

    def __init__(
        self,
        file: CassetteFile,
        command: Callable[[], str],
        *,
        trial: int = 1,
        adopt: Callable[[tuple[str, ...]], list[str]] | None = None,
    ) -> None:
        self._adopt = adopt
        self.is_shared = file.owner.kind != "test"
        self._file = file
        self._command = command
        self._trial = trial
        self._has_looked = False
        # The caller behind each slot in use, in the order they were asked for.
        self._used: dict[Slot, str] = {}
        self._recorded: dict[Slot, StoredEntry] = {}
        self._replayed: dict[Slot, StoredEntry] = {}
        self._lossy: set[Slot] = set()
        self._outages: dict[Slot, str] = {}
        self._uuids: dict[str, None] = {}
        self._lock = threading.RLock()
        self._exclusive: ExitStack | None = None

    def fingerprint(self) -> list[object]:
        """Tells the recordings that were used from any other recording of the same requests."""
        entries = self._file.entries
        return [[*slot, entries[slot].fields["ms"]] for slot in sorted(self._used) if slot in entries]

    def holds(self, route: Route) -> bool:
        with self._lock:
            return self._replayable(self._free_slot(key_request(route).key)) is not None

    def look_up(self, route: Route, role: Role) -> Entry:
        with self._lock:
            placeholders = Placeholders(route, self._uuids)
            request, key = key_request(route, placeholders)
            slot = self._free_slot(key)
            stored = self._replayable(slot) or self._after_a_miss(route, slot, request)
            self._used[slot] = f"{role} {route.codec.name} {redact(route.model)}" if route.model else ""
        entry = Entry(self, route, slot, request, placeholders)
        if stored is not None:
            self._replayed[slot] = stored
            try:
                response = stored.response()
            except DAMAGE as error:
                raise damaged(self._file.path, error) from None
            if (restored := placeholders.restore(response.payload)) is not response.payload:
                response = replace(response, payload=restored)
                if re.search(r"<<(?:redacted|sent):\d+>>", repr(restored.data)):
                    # Whoever sets llm_redact has asked for blanks, and could otherwise never replay under llm_strict.
                    (warn if current_config().redact else doubt)(_BLANKED)
            origin = f"{self._file.owner.name} has a recording with the key {slot.key}"
            entry.recording = Recording(response, stored.fields.get("cost_usd"), stored.fields["ms"], origin)
        return entry

    def release(self, entry: Entry, *, after_outage: bool) -> None:
        """Give up the entry's place, for a retry to take."""
        with self._lock:
            self._used.pop(entry.slot, None)
            if after_outage:
                self._outages[entry.slot] = entry.route.model or "a service"

    def record(self, entry: Entry, response: Response, call: Call) -> None:
        route, slot, file = entry.route, entry.slot, self._file
        response = replace(response, payload=entry.placeholders.hide_in_reply(response.payload))
        reply = read_response(route.codec, response) if response.payload.events() is not None else None
        with self._lock:
            earlier = itertools.takewhile(lambda used: used[0] != slot, self._used.items())
            callers = sorted({self._used.get(slot, ""), *(caller for _, caller in earlier)} - {""})
            fields = present(
                **slot._asdict(),
                protocol=route.codec.name,
                model=redact(route.model),
                callers=callers or None,
                run=current_config().run_id if self.is_shared else None,
                request=redact_json(entry.request, numbers=False),
                # Only for reviewers: a stream's events are hard to read.
                streamed_text=reply.message.text or None if isinstance(reply, Reply) else None,
                response=response_to_json(response),
            ) | {"usage": call.usage._to_json(), "cost_usd": call.cost, "ms": call.ms}
            if entry.placeholders.lost_something:
                if self.is_shared:
                    warn(_NOT_KEPT.format(owner=file.owner.name))
                    return
                self._lossy.add(slot)
            stored = StoredEntry(fields)
            if slot not in file.entries or without(file.entries[slot].whole(), "ms") != without(fields, "ms"):
                file.add(slot, stored)
                self._recorded[slot] = stored

    def close(self, *, passed: bool) -> None:
        """Tidy the file. `passed` says that the trial ran to its end, so that what it did not use is stale."""
        with self._lock:
            if self._exclusive is not None:
                self._exclusive.close()
                self._exclusive = None
            if self._has_looked and current_config().mode != "replay":
                if not self.is_shared:
                    self._tidy(passed=passed)
                self._file.settle()

    def _tidy(self, *, passed: bool) -> None:
        file = self._file
        if passed and (unanswered := [name for slot, name in self._outages.items() if slot not in file.entries]):
            warn(_FELL_BACK.format(model=unanswered[0]))
        # A failed trial may have failed on the very secret that was blanked, and would pass if replayed.
        dropped = {slot for slot in list(file.entries) if self._is_stale(slot)} if passed else self._lossy
        if dropped or self._recorded:
            file.refresh()
            if list(self._tidied(dropped).items()) != list(file.entries.items()):
                with file.editing():
                    file.entries = self._tidied(dropped)

    def _tidied(self, dropped: set[Slot]) -> dict[Slot, StoredEntry]:
        # Another run may have recorded this test meanwhile, and turns from two conversations do not replay.
        entries = self._file.entries | self._replayed | self._recorded
        order = {slot: position for position, slot in enumerate(self._used)}
        kept = sorted(
            [slot for slot in entries if slot not in dropped], key=lambda slot: (slot.trial, order.get(slot, -1))
        )
        return {slot: entries[slot] for slot in kept}

    def _free_slot(self, key: str) -> Slot:
        occurrence = 1
        while (slot := Slot(key, self._trial, occurrence)) in self._used:
            occurrence += 1
        return slot

    def _replayable(self, slot: Slot) -> StoredEntry | None:
        if not self._has_looked:
            self._file.load()
            self._has_looked = True
        stored, config = self._file.entries.get(slot), current_config()
        # Record mode renews a shared recording once a run, so that every test builds on the same reply.
        is_due = stored is not None and config.mode == "record" and stored.fields.get("run") != config.run_id
        return None if is_due else stored

    def _after_a_miss(self, route: Route, slot: Slot, request: JsonObject) -> StoredEntry | None:
        """Raises under replay. Otherwise, the recording that another worker has made meanwhile, if any."""
        file, mode = self._file, current_config().mode
        notes = self._adopt((slot.key,)) if self._adopt is not None and not file.entries else []
        if (stored := self._replayable(slot)) is not None:
            return stored
        if mode == "replay":
            from trialrun._cassettes.misses import explain_miss

            raise explain_miss(file, slot, route.codec, redact_json(request), self._used, self._command(), notes)
        if self.is_shared:
            self._wait_for_other_workers()
            if (stored := self._replayable(slot)) is not None:
                return stored
        for other in file.entries.values():
            # If the file is damaged, say so before paying for a reply that could not be saved in it.
            other.whole()
        # After a first miss the conversation has gone another way, and the rest follow from that.
        if mode == "auto" and file.entries and not self._recorded:
            from trialrun._cassettes.volatile import warn_of_volatile_request

            unused = (other for other in file.entries if other.trial == slot.trial and other not in self._used)
            warn_of_volatile_request((file.entries[other].whole()["request"] for other in unused), redact_json(request))
        return None

    def _wait_for_other_workers(self) -> None:
        """For any that is recording the same fixture. Then read what it left, and keep the others out."""
        if self._exclusive is None:
            stack = ExitStack()
            stack.enter_context(exclusive(self._file.path))
            self._exclusive = stack
        self._file.refresh()

    def _is_stale(self, slot: Slot) -> bool:
        """Unused, and from models that all ran: a judge's entry about another model's reply is still good."""
        if slot.trial != self._trial or slot in self._used:
            return False
        return set(self._file.entries[slot].whole().get("callers") or ()) <= set(self._used.values())
