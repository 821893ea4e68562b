"""Looking requests up for one owner: a trial of a test, a wider-scoped fixture or a named cassette."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from weakref import WeakSet

from trialrun._cassettes import provider_state
from trialrun._cassettes.concluding import CassetteUse
from trialrun._cassettes.entries import recording_of
from trialrun._cassettes.keys import Keyed, key_request
from trialrun._cassettes.matching import Match, Matcher
from trialrun._cassettes.placeholders import Earlier, Placeholders
from trialrun._cassettes.provider_state import FOR
from trialrun._cassettes.repeats import Sending, may_be_swapped
from trialrun._cassettes.store import DAMAGE, CassetteFile, StoredEntry, damaged
from trialrun._cassettes.tidying import SWAPPED
from trialrun._cassettes.turn import Turn
from trialrun._core.calls import Role
from trialrun._core.commands import command_line
from trialrun._core.jsonish import JsonObject
from trialrun._core.redaction import redact, redact_json
from trialrun._protocols.responses import Recording
from trialrun._protocols.routes import Route
from trialrun._runtime.branches import current_branch
from trialrun._runtime.context import current_config, current_context, current_journal
from trialrun._runtime.credentials import note_environment
from trialrun._runtime.locks import exclusive
from trialrun._runtime.reporting import doubt, warn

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


def record_everything() -> str:
    """The `command` of an owner that is no one test."""
    return command_line("pytest", *current_config().swap_flags, "--llm-mode=auto")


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
        self._adopt = adopt
        self._matcher = Matcher(file, trial)
        self._has_looked = self._has_missed = False
        self._use = CassetteUse(file, self._matcher, failed_last_time)
        self._unsettled: list[Turn] = []
        self._histories: provider_state.Histories | None = None
        self._lock = self._use.lock
        self._exclusive: ExitStack | None = None

    @property
    def file(self) -> CassetteFile:
        return self._file

    def unused(self) -> list[StoredEntry]:
        """The trial's recordings that no request has had yet."""
        with self._lock:
            self._load()
            return list(self._matcher.unused().values())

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

    def has_instructions_of(self, route: Route) -> bool:
        """Whether a recording that no request has had yet has the same first message and the same last line."""

        def ends_of(body: JsonObject) -> list[str]:
            texts = [message.text for message in route.codec.read_request(body).messages] or [""]
            return [texts[0], texts[-1].rpartition("\n")[2]]

        ends, entries = ends_of(route.body), (stored.whole() for stored in self.unused())
        return any(each["protocol"] == route.codec.name and ends_of(each["request"]) == ends for each in entries)

    def look_up(self, route: Route, role: Role) -> Turn:
        matcher = self._matcher
        with self._lock:
            self._load()
            if route.codec.kind == "opaque":
                route = provider_state.for_one_model(route, current_context())
            sending = Sending(placeholders := Placeholders(route, matcher.earlier), current_branch(current_journal))
            keyed = key_request(route, placeholders)
            match = matcher.under_key(keyed.key, sending, placeholders) or self._after_a_miss(route, keyed, sending)
            slot = matcher.free_slot(keyed.key) if match is None else match.slot
            if route.codec.kind == "opaque" or "conversation" in keyed.request:
                self._check_history(keyed.request, match)
            model = f"{route.swapped_from}{SWAPPED}{route.model}" if route.swapped_from else route.model
            caller = f"{role} {route.codec.name} {redact(model)}" if model else route.body.get(FOR, "")
            turn = Turn(
                self._use,
                self._unsettled,
                self._command,
                route=route,
                keyed=keyed,
                sending=sending,
                slot=slot,
                caller=caller,
            )
            if self._use.first_chat is None and route.codec.kind == "chat":
                self._use.first_chat = keyed.key
        if match is not None:
            turn.recording = self._replay(match, route, keyed, sending)
        return turn

    def close(self, *, passed: bool, failed: bool = False) -> None:
        """With neither, the owner's code did not run to its end or had an error, and so it has shown nothing."""
        with self._lock:
            try:
                for turn in [*self._unsettled] if passed or failed else ():
                    turn.give_up()
                config = current_config()
                may_write = self._has_looked and config.mode != "replay"
                if may_write or (self._has_looked and config.prunes):
                    self._use.conclude(passed=passed, failed=failed)
                if may_write:
                    self._file.settle()
            finally:
                self._unsettled[:], self._use.is_closed = [], True
                if self._exclusive is not None:
                    self._exclusive.close()
                    self._exclusive = None

    def _load(self) -> None:
        if not self._has_looked:
            self._file.load()
            self._has_looked = True
        self._use.is_closed = False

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

            # The test may have set a key since it began.
            note_environment(if_changed=True)
            notes += [_SWAPPED] if self._may_be_swapped() else []
            notes += filter(None, [self._failing_tool(route, keyed)])
            slot, request = matcher.free_slot(keyed.key), redact_json(keyed.request)
            raise explain_miss(file, slot, route.codec, request, matcher.used, self._command(), notes)
        if self.is_shared and self._exclusive is None:
            self._wait_for_other_workers()
            if (match := look_again()) is not None:
                return match
        if mode == "auto" and (failing := self._failing_tool(route, keyed)):
            doubt(f"{failing} If it is meant to fail, run this test with --llm-mode=record.")
        # After a first miss the conversation has gone another way, and the rest follow from that.
        if not self._has_missed and file not in _paid_into:
            self._before_paying(keyed.request)
            self._has_missed = True
            if self.is_shared:
                _paid_into.add(file)
        return None

    def _failing_tool(self, route: Route, keyed: Keyed) -> str | None:
        # A shared cassette holds many conversations, in which one call may rightly end in different ways.
        if self.is_shared or not self._file.entries:
            return None
        from trialrun._cassettes.failing_tools import newly_failing

        return newly_failing(route.codec, keyed.request, lambda: self._matcher.unused().values())

    def _replay(self, match: Match, route: Route, keyed: Keyed, sending: Sending) -> Recording:
        stored = self._use.replayed[match.slot] = match.stored
        origin = f"{self._file.owner.name} has a recording with the key {match.slot.key}"
        try:
            recording = recording_of(stored, keyed.request, match.placeholders, match.convert, origin)
        except DAMAGE as error:
            raise damaged(self._file.path, error) from None
        if self.is_shared:
            provider_state.note_shared(stored)
        if not route.model and recording.response:
            provider_state.note_issued(recording.response)
        if "recording" in stored.fields and (journal := current_journal()) is not None:
            journal.recording = int(stored.fields["recording"])
        if sending.is_displaced:
            doubt(f"{_DISPLACED} {provider_state.record_it_all(self._command())}")
        return recording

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

    def _may_be_swapped(self) -> bool:
        return any(may_be_swapped(list(sendings.values())) for sendings in self._use.repeated())
