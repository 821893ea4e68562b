"""What the pipeline needs from each part of a `Context`. Higher layers supply them, and nothing here imports those."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Protocol

from trialrun._core.calls import Call, Labels, Role
from trialrun._core.jsonish import JsonObject
from trialrun._core.usage import Charge
from trialrun._protocols.codec import Codec, Request
from trialrun._protocols.responses import Recording, Response
from trialrun._protocols.routes import Route

# Gives back a reservation, and charges what the call used, or None if it was never made.
# A `Budget`'s may be called again, to correct the charge.
Settle = Callable[[Charge | None], None]


class Limit(Protocol):
    """A `Budget`. That class is public, so what the pipeline uses of it has private names."""

    _checked_by_hand: bool

    @property
    def _caps_dollars(self) -> bool: ...

    def _reserve(self, estimate: Charge) -> Settle: ...

    def _expect_charge(self) -> None:
        """A call has been made that the program is to charge by hand."""

    def _excess(self, *, is_finished: bool) -> Exception | None: ...


class RunBudget(Protocol):
    def reserve(self, estimate: Charge, guess: float | None, *, cautious: bool) -> Settle: ...


class Mock(Protocol):
    answers_judges: bool
    calls: list[Call]

    def respond(self, codec: Codec, request: Request, call: Call) -> Response: ...

    def note_misuse(self, error: Exception) -> None: ...


class CassetteEntry(Protocol):
    """A request's place in a cassette, and the recording that fills it if there is one."""

    recording: Recording | None

    def record(self, response: Response, call: Call) -> None: ...

    def release(self, *, after_outage: bool) -> None: ...


class Recorder(Protocol):
    # Whether every trial gets the same reply from it, as from a wider-scoped fixture's.
    is_shared: bool

    def holds(self, route: Route) -> bool: ...

    def look_up(self, route: Route, role: Role) -> CassetteEntry: ...


class Observer(Protocol):
    def call_began(self, call: Call) -> None: ...

    def call_ended(self, call: Call, body: JsonObject, labels: Labels) -> None: ...

    def step_ended(self, step: Labels, kind: str, ms: float, error: BaseException | None) -> None: ...


class Cache(Protocol):
    """JSON values that last from one run to the next."""

    def get(self, key: str, default: None) -> object: ...

    def set(self, key: str, value: object) -> None: ...


class Session(Hashable, Protocol):
    """The pytest session in which the calls are made."""

    def count_shared(self, owner: str, calls: Sequence[Call]) -> None:
        """Take calls that no trial owns into the run's totals."""

    def keep_cassette(self, path: Path) -> None:
        """A miss has told the user to move this file, so pruning must leave it."""

    def cache(self) -> Cache | None: ...

    def uncaptured(self) -> AbstractContextManager[object]:
        """A block in which stderr reaches the terminal, for progress bars."""
