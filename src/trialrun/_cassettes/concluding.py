"""What a trial has done with its cassette, and bringing the file up to date once it is known how the trial ended."""

from __future__ import annotations

import threading
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import NamedTuple

from trialrun._cassettes.entries import holds_the_same, is_answered, with_marks
from trialrun._cassettes.matching import Matcher
from trialrun._cassettes.races import race_marks
from trialrun._cassettes.repeats import Sending, marks_for
from trialrun._cassettes.store import CassetteFile, Slot, StoredEntry
from trialrun._cassettes.tidying import is_retired, is_stale
from trialrun._core.jsonish import JsonObject
from trialrun._core.redaction import redact
from trialrun._core.text import plural
from trialrun._runtime.context import current_context
from trialrun._runtime.reporting import warn

_KEPT = "A model that has a recorded answer gave none now, so this trial's old recordings were kept."


class GivenUp(NamedTuple):
    """A live call that the trial went on without. `marks` has its `error`, or its `cancelled_after_ms`."""

    marks: JsonObject
    build: Callable[[], StoredEntry]


class CassetteUse:
    """What one trial did with its cassette. `failed_last_time` says how it ended in the last run, if that is known."""

    def __init__(self, file: CassetteFile, matcher: Matcher, failed_last_time: Callable[[], bool | None]) -> None:
        self.file = file
        self.matcher = matcher
        self._failed_last_time = failed_last_time
        self.is_shared = file.owner.kind != "test"
        self.lock = threading.RLock()
        self.is_closed = False
        # How many slots each caller holds. Only a live call needs that.
        self._callers: Counter[str] | None = None
        self.sendings: dict[Slot, Sending] = {}
        self.replayed: dict[Slot, StoredEntry] = {}
        self.recorded: dict[Slot, StoredEntry] = {}
        # Record mode's new replies wait here, as half of a new conversation would leave the old one useless.
        self.replacing: dict[Slot, StoredEntry] = {}
        self.given_up: dict[Slot, GivenUp] = {}
        # Their replies had a secret blanked out, or promised one that never came.
        self.lossy: set[Slot] = set()
        # The key of the first chat request. Recording that again is recording the trial again.
        self.first_chat: str | None = None

    def take(self, slot: Slot, sending: Sending, caller: str) -> None:
        self.matcher.take(slot, caller)
        self.sendings[slot] = sending
        if self._callers is not None:
            self._callers[caller] += 1

    def give_back(self, slot: Slot) -> None:
        if self.sendings.pop(slot, None) is not None and self._callers is not None:
            self._callers[self.matcher.used[slot]] -= 1
        self.matcher.give_back(slot)

    @property
    def has_gone_live(self) -> bool:
        return self._callers is not None

    def going_live(self) -> list[str] | None:
        """The trial's callers so far."""
        if self._callers is None:
            self._callers = Counter(self.matcher.used.values())
        return sorted(filter(None, +self._callers)) or None

    def add(self, slot: Slot, stored: StoredEntry) -> None:
        self.file.add(slot, stored)
        self.recorded[slot] = stored
        if self.is_closed:
            self.file.settle()

    def replace_later(self, slot: Slot, stored: StoredEntry) -> None:
        if not self.replacing:
            self.file.require_room()
        self.replacing[slot] = stored

    def repeated(self) -> list[dict[Slot, Sending]]:
        """The sendings of each request that had several."""
        by_key: dict[str, dict[Slot, Sending]] = defaultdict(dict)
        for slot, sending in sorted(self.sendings.items(), key=lambda each: each[1].started):
            by_key[slot.key][slot] = sending
        return [sendings for sendings in by_key.values() if len(sendings) > 1]

    def conclude(self, *, passed: bool, failed: bool) -> None:
        file = self.file
        if self.recorded or self.replacing or self.given_up:
            added = dict(self.recorded)
            old = file.entries if self.is_shared else dict(file.entries)
            if (passed or failed) and self._would_lose_a_reply(old):
                warn(_KEPT)
                passed = failed = False
            if not (passed or failed):
                self.replacing, self.given_up = {}, {}
            self.recorded |= {
                slot: new for slot, new in self.replacing.items() if not holds_the_same(old.get(slot), new)
            }
            self._keep_unanswered(old, failed=failed)
            marks = self._marks_of_calls()
            if (passed or failed) and (self.recorded or self.replacing) and not self.is_shared:
                self._mark_the_trial(marks, old, failed=failed)
            for slot, own in marks.items():
                stored = self.recorded.get(slot) or old.get(slot)
                if stored is not None and (marked := with_marks(stored, own)) is not stored:
                    self.recorded[slot] = marked
            for slot, stored in self.recorded.items() if self.is_shared else ():
                if stored is not added.get(slot):
                    file.add(slot, stored)
        self.replacing, self.given_up = {}, {}
        if self.is_shared:
            # Nothing is dropped from those, as another selection of tests may need it.
            return
        # A failed trial may have failed on the very secret that was blanked, and would pass if replayed.
        dropped = self._unwanted() if passed else self.lossy if failed else self.lossy & self.recorded.keys()
        if dropped or self.recorded:
            file.refresh()
            if list(self._tidied(dropped).items()) != list(file.entries.items()):
                with file.editing():
                    file.entries = self._tidied(dropped)

    def _keep_unanswered(self, old: dict[Slot, StoredEntry], *, failed: bool) -> None:
        for slot, (marks, build) in self.given_up.items():
            known = self.recorded.get(slot) or old.get(slot)
            if "error" in marks:
                stored, marks = build(), {"error": marks["error"]}
            elif known is not None and is_answered(known):
                # A reply that came late is kept, in case the call is not cancelled next time.
                stored = known
            else:
                # The trial may have failed only for want of that reply.
                stored, marks = build(), marks | ({"ask_again": True} if failed else {})
            # The same outage again is no reason to change the file.
            if known is None or any(name not in known.fields for name in marks):
                self.recorded[slot] = with_marks(stored, marks)

    def _would_lose_a_reply(self, old: dict[Slot, StoredEntry]) -> bool:
        """Record mode met an outage, where the cassette has the model's answer."""
        failures = (old.get(slot) for slot, each in self.given_up.items() if "error" in each.marks)
        return current_context().config.mode == "record" and any(each and is_answered(each) for each in failures)

    def _marks_of_calls(self) -> dict[Slot, JsonObject]:
        marks: dict[Slot, JsonObject] = defaultdict(dict)
        for sendings in self.repeated():
            if any(slot in self.recorded or slot in self.replacing for slot in sendings):
                marks.update(zip(sendings, marks_for(list(sendings.values())), strict=True))
                for slot in sendings:
                    # It may have been replayed to another request, which its values would then pass off as its own.
                    if slot in self.replayed and "values" in self.replayed[slot].fields:
                        del marks[slot]["values"]
        cancelled = [slot for slot, each in self.given_up.items() if "error" not in each.marks]
        for slot, own in race_marks(self.sendings, cancelled) if len(self.sendings) > 1 else ():
            # A replayed call took no time, so this run shows only what was cancelled beside it.
            if slot not in self.replayed or (cancelled and own["raced_with"]):
                marks[slot] |= own
        return marks

    def _mark_the_trial(self, marks: dict[Slot, JsonObject], old: dict[Slot, StoredEntry], *, failed: bool) -> None:
        """One entry carries the marks. Where calls are parallel, which is first may differ from run to run."""
        carriers = (slot for slot in self.sendings if slot in old and {"failed", "recording"} & old[slot].fields.keys())
        first = next(carriers, None) or next((slot for slot in self.sendings if slot.key == self.first_chat), None)
        if first is None:
            return
        marks[first]["failed"] = failed or None
        if first in self.replacing and first in old:
            count = self._count_recordings(old[first], failed=failed)
            marks[first]["recording"] = count if count > 1 else None
            if (journal := current_context().journal) is not None:
                journal.recording = count

    def _count_recordings(self, replaced: StoredEntry, *, failed: bool) -> int:
        """The mark says how the trial ended when recorded. The last run knows better, as tests change."""
        before = int(replaced.fields.get("recording", 1))
        if not (self.recorded or failed):
            # The replies are the same, so if they once failed, it is the test that was mended.
            return before
        was_failing = self._failed_last_time()
        return before + 1 if (replaced.fields.get("failed") if was_failing is None else was_failing) else 1

    def _unwanted(self) -> set[Slot]:
        if not (unused := self.matcher.unused()):
            return set()
        # Which calls a trial gets to make before it cancels them is a matter of timing.
        has_raced = any("cancelled_after_ms" in each.fields for each in (*unused.values(), *self.replayed.values()))
        if has_raced and not self.recorded:
            return set()
        context, callers = current_context(), set(self.matcher.used.values())
        stale = {slot for slot, stored in unused.items() if is_stale(stored, callers)}
        others = unused.keys() - stale if context.config.prunes else ()
        if (retired := {slot for slot in others if is_retired(unused[slot], context.config)}) and context.session:
            owner = redact(self.file.owner.name)
            context.session.note_pruned(f"{plural(len(retired), 'recording')} of a model that {owner} no longer calls")
        return stale | retired

    def _tidied(self, dropped: set[Slot]) -> dict[Slot, StoredEntry]:
        # Another run may have recorded this test meanwhile, and turns from two conversations do not replay.
        entries = self.file.entries | self.replayed | self.recorded
        order = {slot: position for position, slot in enumerate(self.matcher.used)}
        kept = sorted(
            (slot for slot in entries if slot not in dropped), key=lambda slot: (slot.trial, order.get(slot, -1))
        )
        return {slot: entries[slot] for slot in kept}
