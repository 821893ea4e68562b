"""Replaying and recording for one owner: a trial of a test, a wider-scoped fixture or a named cassette."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import NamedTuple
from weakref import WeakSet

from trialrun._cassettes import provider_state, tidying
from trialrun._cassettes.concluding import CassetteUse, GivenUp
from trialrun._cassettes.entries import fields_for, recording_of, with_marks
from trialrun._cassettes.keys import Keyed, key_request
from trialrun._cassettes.matching import Match, Matcher
from trialrun._cassettes.placeholders import Earlier, Placeholders
from trialrun._cassettes.repeats import Sending, may_be_swapped, may_follow
from trialrun._cassettes.store import DAMAGE, CassetteFile, Slot, StoredEntry, damaged
from trialrun._core.calls import Call, Role
from trialrun._core.jsonish import JsonObject
from trialrun._core.redaction import redact, redact_json
from trialrun._core.text import shorten
from trialrun._protocols.fallbacks import answers, stands_in
from trialrun._protocols.responses import Recording, Response
from trialrun._protocols.routes import Route
from trialrun._runtime.branches import current_branch, tick
from trialrun._runtime.context import current_config, current_context, current_journal
from trialrun._runtime.locks import exclusive
from trialrun._runtime.reporting import doubt, warn

_FELL_BACK = (
    "The model {model} never answered a request, and the test went on without it. Replays repeat that outage until a "
    "run in auto mode, with a key, gets an answer."
)
_NOT_KEPT = (
    "A reply to {owner} was not recorded. It holds redacted text that its request did not, so a check for that leak "
    "would pass on replay. Make the call inside a test, or narrow llm_redact."
)
_DISPLACED = (
    "A request was given the reply to a later one, as they differ only in a UUID or in ignored text. If it is new, "
    "that reply is not its own."
)
_SWAPPED = (
    "Equal requests were sent in parallel before this one, and the cassette cannot say which branch got which reply. "
    "If this request depends on that, put those replies in a fixed order, or make the requests differ."
)

# A named cassette may be opened for each of a thousand calls, and is looked over only for the first that misses.
_paid_into: WeakSet[CassetteFile] = WeakSet()


class Unanswered(NamedTuple):
    """`marks` has `error` for a call that failed, and `cancelled_after_ms` for one that was cancelled."""

    entry: Entry
    call: Call
    response: Response | None
    marks: JsonObject


class Entry:
    """A request's place in the cassette, and the recording that fills it if there is one."""

    recording: Recording | None = None
    is_live = False
    # Its own and those before it in the trial. Only a live one has them.
    callers: list[str] | None = None

    def __init__(
        self, recorder: Recorder, route: Route, keyed: Keyed, sending: Sending, slot: Slot, caller: str
    ) -> None:
        self._recorder = recorder
        self.route = route
        self.request, self.key = keyed
        self.sending = sending
        self.slot = slot
        self.caller = caller

    def go_live(self) -> None:
        self._recorder.go_live(self)

    def record(self, response: Response, call: Call) -> None:
        self._recorder.record(self, response, call)

    def answered(self, call: Call) -> None:
        self._recorder.answered(self, call)

    def unanswered(self, call: Call, response: Response | None, error: str) -> None:
        marks = {"error": shorten(redact(error), 200)}
        self._recorder.unanswered(Unanswered(self, call, response, marks), keeps_its_place=False)

    def cancelled(self, call: Call, ms: float, *, reply_may_come: bool) -> None:
        # A retry that followed when it was recorded has the next place, if this one was held for a late reply.
        is_followed = not self.is_live and self._recorder.has_a_place_after(self.slot)
        unanswered = Unanswered(self, call, None, {"cancelled_after_ms": ms})
        self._recorder.unanswered(unanswered, keeps_its_place=reply_may_come or is_followed)

    def rivals_have_begun(self) -> bool:
        return self.recording is None or self._recorder.have_begun(self.recording.raced_with)

    def distrust(self) -> None:
        self._recorder.distrust(self)

    def release(self) -> None:
        self._recorder.release(self)

    def explain_refusal(self, status: int, detail: str) -> str | None:
        return self._recorder.explain_refusal(self, status, detail)


class Recorder:
    """`command` gives the command line that would record what is missing.

    `file` may be shared by the trials of a test, so that it is read once. While it is empty, `adopt` is given the keys
    of each request that misses. It may fill the file from the owner's former name, or return lines that say why not.
    `failed_last_time` says how the trial ended in the last run, if that is known.
    """

    def __init__(
        self,
        file: CassetteFile,
        command: Callable[[], str],
        *,
        trial: int = 1,
        adopt: Callable[[tuple[str, ...]], list[str]] | None = None,
        failed_last_time: Callable[[], bool | None] = lambda: None,
    ) -> None:
        self.is_shared = file.owner.kind != "test"
        self._file = file
        self._command = command
        self._trial = trial
        self._adopt = adopt
        self._matcher = Matcher(file, trial)
        self._has_looked = self._has_missed = self._has_gone_live = self._is_closed = False
        self._callers: Counter[str] | None = None
        self._use = CassetteUse(file, self._matcher, failed_last_time)
        # Calls that a retry may yet answer.
        self._open: list[Unanswered] = []
        self._histories: provider_state.Histories | None = None
        self._lock = threading.RLock()
        self._exclusive: ExitStack | None = None

    def fingerprint(self) -> list[object]:
        """Tells the recordings that were used from any other recording of the same requests."""
        entries = self._file.entries
        return [[*slot, entries[slot].fields["ms"]] for slot in sorted(self._matcher.used) if slot in entries]

    def identify(self, route: Route) -> None:
        if self._adopt is not None and not self._file.entries and not self._file.path.exists():
            self._adopt_by(route, key_request(route).key)

    def holds(self, route: Route, *, under_any_key: bool = False) -> bool:
        with self._lock:
            self._load()
            sending = Sending(placeholders := Placeholders(route, Earlier()), None)
            key = key_request(route, placeholders).key
            if self._matcher.under_key(key, sending, placeholders) is not None:
                return True
            if under_any_key and not self._file.entries:
                self._adopt_by(route, key)
                if self._matcher.under_key(key, sending, placeholders) is not None:
                    return True
            return under_any_key and self._matcher.under_other_rules(route, key, sending) is not None

    def look_up(self, route: Route, role: Role) -> Entry:
        matcher = self._matcher
        with self._lock:
            self._load()
            if route.codec.kind == "opaque":
                route = provider_state.for_one_model(route, current_context())
            sending = Sending(placeholders := Placeholders(route, matcher.earlier), current_branch(current_journal()))
            keyed = key_request(route, placeholders)
            match = matcher.under_key(keyed.key, sending, placeholders) or self._after_a_miss(route, keyed, sending)
            slot = matcher.free_slot(keyed.key) if match is None else match.slot
            if route.codec.kind == "opaque" or "conversation" in keyed.request:
                self._check_history(keyed.request, match)
            caller = (
                f"{role} {route.codec.name} {redact(route.model)}"
                if route.model
                else route.body.get(provider_state.FOR, "")
            )
            entry = Entry(self, route, keyed, sending, slot, caller)
            if self._use.first_chat is None and route.codec.kind == "chat":
                self._use.first_chat = keyed.key
            self._take(entry)
        if match is not None:
            self._use.replayed[slot] = match.stored
            origin = f"{self._file.owner.name} has a recording with the key {slot.key}"
            try:
                entry.recording = recording_of(match.stored, keyed.request, match.placeholders, match.convert, origin)
            except DAMAGE as error:
                raise damaged(self._file.path, error) from None
            self._note_replay(entry, match.stored)
        return entry

    def have_begun(self, keys: Iterable[str]) -> bool:
        """A live call may be one of them, edited."""
        return all(map(self._matcher.was_asked, keys)) or self._has_gone_live

    def distrust(self, entry: Entry) -> None:
        self._use.lossy.add(entry.slot)

    def has_a_place_after(self, slot: Slot) -> bool:
        return slot._replace(occurrence=slot.occurrence + 1) in self._file.entries

    def go_live(self, entry: Entry) -> None:
        with self._lock:
            self._use.replayed.pop(entry.slot, None)
            if entry.slot.key != entry.key:
                self.release(entry)
                entry.slot = self._matcher.free_slot(entry.key)
                self._take(entry)
            if self._callers is None:
                self._callers = Counter(self._matcher.used.values())
            self._has_gone_live = True
            entry.is_live, entry.callers = True, sorted(caller for caller in +self._callers if caller) or None

    def release(self, entry: Entry) -> None:
        with self._lock:
            self._matcher.give_back(entry.slot)
            self._use.sendings.pop(entry.slot, None)
            if self._callers is not None:
                self._callers[entry.caller] -= 1

    def record(self, entry: Entry, response: Response, call: Call) -> None:
        slot, file, stored = entry.slot, self._file, self._stored(entry, response, call)
        with self._lock:
            if not entry.route.model:
                provider_state.note_issued(response)
            if not call._cancelled:
                self.answered(entry, call)
            if entry.sending.placeholders.lost_something:
                if self.is_shared:
                    warn(_NOT_KEPT.format(owner=file.owner.name))
                    return
                self._use.lossy.add(slot)
            old = file.entries.get(slot)
            if old is not None and "response" not in old.fields and call._cancelled:
                # Its trial has ended, and stored it as cancelled.
                stored = with_marks(
                    stored, {name: old.fields.get(name) for name in ("cancelled_after_ms", "values", "branch")}
                )
            elif old is not None and current_config().mode == "record":
                if not self._use.replacing:
                    file.require_room()
                self._use.replacing[slot] = stored
                return
            file.add(slot, stored)
            self._use.recorded[slot] = stored
            if self._is_closed:
                file.settle()

    def answered(self, entry: Entry, call: Call) -> None:
        entry.sending.ended, entry.sending.call = tick(), call
        if not self._open:
            return
        with self._lock:
            for other in self._open_before(entry):
                if self._is_retried(other, entry) or (
                    other.call.model == call.model
                    and answers(call, other.call)
                    and not self._holds_its_place(other.entry)
                ):
                    self._open.remove(other)
                elif stands_in(call, other.call):
                    self._give_up(other, {"ask_again": True})

    def unanswered(self, unanswered: Unanswered, *, keeps_its_place: bool) -> None:
        entry = unanswered.entry
        with self._lock:
            entry.sending.ended = tick()
            if not keeps_its_place:
                self.release(entry)
            retried = [other for other in self._open_before(entry) if self._is_retried(other, entry)]
            self._open = [*(other for other in self._open if other not in retried), unanswered]

    def explain_refusal(self, entry: Entry, status: int, detail: str) -> str | None:
        gone = provider_state.expired_id(entry.request, status, detail, list(self._use.replayed.values()))
        return gone and provider_state.describe_expiry(gone, detail, self._command())

    def close(self, *, passed: bool, failed: bool = False) -> None:
        """With neither, the owner's code did not run to its end or had an error, and so it has shown nothing."""
        with self._lock:
            try:
                for unanswered in [*self._open] if passed or failed else ():
                    self._give_up(unanswered, {})
                config = current_config()
                if self._has_looked and (config.mode != "replay" or config.prunes):
                    self._use.conclude(passed=passed, failed=failed)
                if self._has_looked and config.mode != "replay":
                    self._file.settle()
            finally:
                self._open, self._is_closed = [], True
                if self._exclusive is not None:
                    self._exclusive.close()
                    self._exclusive = None

    def _load(self) -> None:
        if not self._has_looked:
            self._file.load()
            self._has_looked = True
        self._is_closed = False

    def _take(self, entry: Entry) -> None:
        self._matcher.take(entry.slot, entry.caller)
        self._use.sendings[entry.slot] = entry.sending
        if self._callers is not None:
            self._callers[entry.caller] += 1

    def _after_a_miss(self, route: Route, keyed: Keyed, sending: Sending) -> Match | None:
        """Raises under replay. Otherwise, a recording under another key or name, or one that a worker has just made."""
        file, matcher, mode = self._file, self._matcher, current_config().mode

        def look_again() -> Match | None:
            return matcher.under_key(keyed.key, sending, sending.placeholders) or matcher.under_other_rules(
                route, keyed.key, sending
            )

        notes = [] if file.entries else self._adopt_by(route, keyed.key)
        if (match := look_again()) is not None:
            return match
        if provider_state.is_a_new_history(keyed.request) and (
            match := matcher.for_any_model(keyed.request, sending.placeholders)
        ):
            return match
        if mode == "replay":
            from trialrun._cassettes.misses import explain_miss

            notes += [_SWAPPED] if self._may_be_swapped() else []
            slot, request = matcher.free_slot(keyed.key), redact_json(keyed.request)
            raise explain_miss(file, slot, route.codec, request, matcher.used, self._command(), notes)
        if self.is_shared and self._exclusive is None:
            self._wait_for_other_workers()
            if (match := look_again()) is not None:
                return match
        # After a first miss the conversation has gone another way, and the rest follow from that.
        if not self._has_missed and file not in _paid_into:
            self._before_paying(keyed.request)
            self._has_missed = True
            if self.is_shared:
                _paid_into.add(file)
        return None

    def _note_replay(self, entry: Entry, stored: StoredEntry) -> None:
        if self.is_shared:
            provider_state.note_shared(stored)
        if not entry.route.model and entry.recording and entry.recording.response:
            provider_state.note_issued(entry.recording.response)
        if "recording" in stored.fields and (journal := current_journal()) is not None:
            journal.recording = int(stored.fields["recording"])
        if entry.sending.is_displaced:
            doubt(f"{_DISPLACED} {provider_state.record_it_all(self._command())}")

    def _adopt_by(self, route: Route, key: str) -> list[str]:
        if self._adopt is None:
            return []
        from trialrun._cassettes.rekeying import released_key

        return self._adopt(tuple(dict.fromkeys([key, released_key(route, Earlier())[0]])))

    def _before_paying(self, request: JsonObject) -> None:
        entries = list(self._file.entries.values())
        for stored in entries:
            # If the file is damaged, say so before paying for a reply that could not be saved in it.
            stored.whole()
        if current_config().mode == "auto" and entries:
            from trialrun._cassettes.volatile import warn_of_volatile_request

            unused = (stored.whole()["request"] for stored in self._matcher.unused().values())
            root = Path(root_path) if (root_path := current_config().root) and not self.is_shared else None
            warn_of_volatile_request(unused, redact_json(request), cassette=self._file.path, root=root)
            if self._may_be_swapped():
                warn(f"A request was paid for again. {_SWAPPED}")

    def _wait_for_other_workers(self) -> None:
        """For any that is recording the same fixture. Then read what it left, and keep the others out."""
        stack = ExitStack()
        stack.enter_context(exclusive(self._file.path))
        self._exclusive = stack
        self._file.refresh()
        self._matcher.forget_the_file()

    def _check_history(self, request: JsonObject, match: Match | None) -> None:
        if current_config().mode != "record" and provider_state.state_changed_by(request):
            if self._histories is None:
                self._histories = provider_state.Histories(self._matcher.unused())
            self._histories.check(request, match and match.slot, self._matcher.used, self._command)

    def _stored(self, entry: Entry, response: Response | None, call: Call) -> StoredEntry:
        config = current_config()
        notes = {"run": config.run_id} if self.is_shared else {"flagged": tidying.is_flagged(config)}
        placeholders = entry.sending.placeholders
        return StoredEntry(
            fields_for(
                entry.slot, entry.route, entry.request, placeholders, response, call, callers=entry.callers, **notes
            )
        )

    def _open_before(self, entry: Entry) -> list[Unanswered]:
        """Those that it may follow on from. A parallel branch's are none of its business."""
        return [other for other in self._open if may_follow(other.entry.sending, entry.sending)]

    def _is_retried(self, other: Unanswered, entry: Entry) -> bool:
        return other.entry.key == entry.key and not self._holds_its_place(other.entry)

    def _holds_its_place(self, entry: Entry) -> bool:
        return self._use.sendings.get(entry.slot) is entry.sending

    def _give_up(self, unanswered: Unanswered, more_marks: JsonObject) -> None:
        """From now on, the same request is a new one and no retry of this."""
        entry, call, response, marks = unanswered
        self._open.remove(unanswered)
        if entry.is_live and entry.slot in self._matcher.used and not self._holds_its_place(entry):
            entry.slot = self._matcher.free_slot(entry.key)
        if entry.slot not in self._matcher.used:
            self._take(entry)
        if entry.is_live:
            self._use.given_up[entry.slot] = GivenUp(marks | more_marks, partial(self._stored, entry, response, call))
        if "error" in marks or more_marks:
            warn(_FELL_BACK.format(model=entry.route.model))

    def _may_be_swapped(self) -> bool:
        return any(may_be_swapped(list(sendings.values())) for sendings in self._use.repeated())
