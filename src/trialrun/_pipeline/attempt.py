"""One request on its way through the tap: budgets; mock, else cassette, else network; then cost, journal and tracers.

It does no network I/O itself, so `Model` and the sync and async transports all drive the same stages.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from trialrun._blocks.mock import current_mock
from trialrun._blocks.step import current_labels
from trialrun._cassettes.recorder import Ticket, current_recorder
from trialrun._core.calls import Call, Role, Source
from trialrun._core.errors import CassetteError, CassetteMiss, ProviderError, RunBudgetSpent
from trialrun._core.named import NamedList
from trialrun._core.redaction import note_credentials, redact
from trialrun._core.text import printable, shorten
from trialrun._core.usage import Usage
from trialrun._pipeline import prices
from trialrun._pipeline.budget import Meter
from trialrun._pipeline.faults import CANCELLED, explain_fault
from trialrun._pipeline.observe import Observers
from trialrun._protocols.codec import Reply
from trialrun._protocols.responses import Fault, Response, read_response
from trialrun._protocols.routes import Route
from trialrun._runtime.config import settings
from trialrun._runtime.journal import record_error, require_an_owner

if TYPE_CHECKING:
    from trialrun._pipeline.throttle import SpareAttempts
    from trialrun._tap.accounts import Account


class Exchange:
    """Call `begin`. If it returns None, call `depart`, send the request, then `finish`, `fail` or `abandon`.

    `keep` decides whether a live reply is worth recording. `free` marks a model that runs on this machine.
    """

    def __init__(
        self,
        route: Route,
        *,
        url: str = "",
        role: Role = "subject",
        free: bool = False,
        keep: Callable[[Reply], bool] | None = None,
    ) -> None:
        require_an_owner()
        self.route = route
        self.reply: Reply | None = None
        self.fault: Fault | None = None
        self.error: ProviderError | None = None
        self.request = route.codec.read_request(route.body)
        self.call = Call(
            model=route.model,
            messages=self.request.messages,
            tools=NamedList(self.request.tools),
            params=self.request.params,
            _agent=current_labels().agent,
            _role=role,
            _kind=route.codec.kind,
        )
        self._observers = Observers(self.call, route.body)
        self._observers.restore_names()
        self.journal = self._observers.journal
        self._free = free
        self._keep = keep
        mock = current_mock.get()
        self._mock = mock if mock and route.model and (role == "subject" or mock._judges) else None
        recorder = current_recorder.get()
        self.call._shared = recorder is not None and recorder.is_shared and self._mock is None
        self._recorder = None if self._mock or settings().mode == "live" else recorder
        self._stubbed = False
        self._ticket: Ticket | None = None
        self._url = url
        self._meter = Meter(self.call, route.body, self._price)
        self._account: Account | None = None
        self._is_final = True
        # Whether the response put every call to its provider on hold.
        self.paused_provider = False
        self._started = time.perf_counter()

    @property
    def is_stubbed(self) -> bool:
        return self._stubbed

    def is_recorded(self) -> bool:
        """Whether `begin` would replay."""
        return self._recorder is not None and self._recorder.holds(self.route)

    def note_stub(self) -> None:
        """The user's own fake transport answers. That is a mock: free, never stored, and its faults are scripted."""
        self._stubbed, self._recorder = True, None
        self._release_ticket()

    def begin(self) -> Response | None:
        """The mocked or replayed response, or None when the request has to be sent."""
        self._observers.call_began()
        self._meter.reserve()
        try:
            return self._answer_unsent()
        except BaseException:
            self._meter.cancel()
            raise

    def _answer_unsent(self) -> Response | None:
        if self._mock is not None:
            response = self._mock._respond(self.route.codec, self.request, self.call)
            self._read(response, "mocked")
            self._mock._calls.append(self.call)
            self._note()
            return response
        if self._recorder is None:
            return None
        try:
            self._ticket = self._recorder.look_up(self.route, self.call._role)
        except (CassetteMiss, CassetteError) as error:
            raise record_error(error) from None
        if (recording := self._ticket.recording) is None:
            return None
        self._read(recording.response, "replayed")
        override = prices.overridden_cost(self._model_names(), self.reply.usage if self.reply else None)
        self.call.cost = recording.cost if override is None else override
        self.call.ms = recording.ms
        self._note()
        return recording.response

    def waits_for_budget(self, url: str) -> Iterable[float]:
        """The pauses to take before `depart`."""
        self._url = url
        return self._meter.waits_for_room()

    def depart(self, url: str, headers: Iterable[tuple[str, str]]) -> Response | None:
        """The provider's own earlier refusal if it still stands, or None when the request may go."""
        from trialrun._tap.accounts import Account

        fields = {name.lower(): value for name, value in headers}
        note_credentials(url, fields.items())
        self._url = url
        self._account = Account(url, self.route.model, fields)
        self._started = time.perf_counter()
        if not self._stubbed and (refusal := self._account.standing_refusal()) is not None:
            self.refuse(refusal)
            self._note_dead_end(self._account)
            return refusal
        try:
            self._meter.reserve_live()
        except RunBudgetSpent:
            self.release()
            raise
        if self.journal is not None and not self._stubbed:
            self._account.backoff.note_departure(self, self.journal)
        return None

    def refuse(self, refusal: Response) -> None:
        """The request is turned down here, so it is an error but no call."""
        self._read(refusal, "live")
        self.release()
        self._observers.latch(self.error)

    def finish(self, response: Response, *, connected: bool = False) -> None:
        """`connected` says that it came over a connection. Any other may be a stub's, and speaks for no provider."""
        self._stop_clock()
        if self.route.model and 300 <= response.status < 400:
            # The client follows a redirect with a new request, which is the one to record.
            self.fault = Fault(response.status, f"it redirects to {response.headers.get('location')}")
            self.error = self._explain(self.fault)
            self.release()
            return
        note_credentials("", response.headers.items())
        self._read(response, "mocked" if self._stubbed else "live")
        if connected and self._account is not None and not self._stubbed:
            self.paused_provider = self._account.note(response, self.fault)
            self._note_dead_end(self._account)
            self._is_final = response.headers.get("x-should-retry") == "false"
        if self.reply is not None and self.route.model and not self._stubbed:
            self.call.cost = self._cost(self.reply.usage, response)
        self._note()
        if self._ticket is not None and self.reply is not None and (self._keep is None or self._keep(self.reply)):
            try:
                self._ticket.record(response, self.call)
            except CassetteError as error:
                raise record_error(error) from None
        else:
            self.release()

    def spare_wait(self, spare: SpareAttempts) -> float | None:
        """The seconds until a spare attempt at this request, or None if it deserves none."""
        if self._is_final or self._account is None or self.fault is None or self.error is None:
            return None
        if not self.error.transient or self._account.standing_refusal() is not None:
            return None
        return spare.take(self._account.backoff, self.fault)

    def fail(self, cause: Fault) -> None:
        """The network failed, the reply was too large, or the caller gave up before any answer came."""
        self._stop_clock()
        self.call._source = "mocked" if self._stubbed else "live"
        self._set_fault(cause)
        self._release_ticket()
        self._note()

    def give_up(self, cause: str) -> None:
        """The caller stopped waiting. The request may still end in another thread, and be recorded then."""
        self.error = self._explain(Fault(None, cause))
        if self._account is None:
            self._meter.cancel()
        self._observers.latch(self.error)

    def abandon(self) -> None:
        """The caller stopped reading a stream part-way. That is its right, but half a reply cannot be replayed."""
        self._stop_clock()
        self._release_ticket()
        self.call.error, self.call.cost = "The caller closed the stream before its end.", None
        self.call._abandoned = True
        if self.journal is not None:
            self.journal.warn(
                f"A stream from {self.route.model or self._url} was closed before its end, so it is not in the trace, "
                "its cost is unknown and it cannot be replayed. Read it to the end."
            )
        self._note()

    def release(self) -> None:
        """Give back this request's reservations, and its place in the cassette for a retry to take."""
        self._meter.cancel()
        self._release_ticket()

    def _release_ticket(self) -> None:
        if self._ticket is not None:
            self._ticket.release()
            self._ticket = None

    def _note_dead_end(self, account: Account) -> None:
        if self.error is not None and self.fault is not None:
            self.error._dead_end = account.dead_end(self.fault)

    def _stop_clock(self) -> None:
        self.call.ms = round((time.perf_counter() - self._started) * 1000, 1)
        if self._account is not None:
            self._account.backoff.note_return(self)

    def _read(self, response: Response, source: Source) -> None:
        self.call._source = source
        if not self.route.model and response.status < 500 and response.status not in (401, 403, 408, 429):
            # To a vector store or a search API, "not found" and "already exists" are answers.
            response = replace(response, status=200)
        outcome = read_response(self.route.codec, response)
        if isinstance(outcome, Fault):
            self._set_fault(outcome)
        else:
            self.reply = outcome
            self.call.reply, self.call.finish_reason = outcome.message, outcome.finish_reason
            self.call.usage = outcome.usage or Usage()
            self._observers.restore_names()

    def _set_fault(self, fault: Fault) -> None:
        self.fault = fault
        self.error = self._explain(fault)
        self.error._scripted = self.call._source == "mocked"
        self.call.error = str(self.error)
        # A 400 may be a refused schema, and the request that is sent in its place replays alone.
        if self._ticket is not None and fault.status != 400:
            self._ticket.note_outage()

    def _explain(self, fault: Fault) -> ProviderError:
        target = self.route.model or f"{self.route.body['method']} {self.route.body['path']}"
        host = "mock_llm" if self._mock else urlsplit(self._url).netloc.rpartition("@")[2]
        fault = replace(fault, detail=printable(shorten(redact(fault.detail), 500)))
        message = redact(explain_fault(fault, target, host))
        error = ProviderError(message, status=fault.status, retry_after=fault.retry_after)
        error._request, error._cancelled = self.route.body, fault.detail == CANCELLED
        error._in_client = fault.in_client
        return error

    def _note(self) -> None:
        self._meter.charge()
        self._observers.call_ended(answered=self.reply is not None)
        self._observers.latch(self.error)

    def _model_names(self) -> list[str]:
        return [self.route.model, self.reply.model if self.reply else ""]

    def _cost(self, usage: Usage | None, response: Response | None) -> float | None:
        is_local = prices.runs_locally(self.route, self._url, response, says_so=self._free)
        return prices.cost_of(usage, self._model_names(), self._url, is_local=is_local)

    def _price(self, usage: Usage) -> float | None:
        """For budgets, which need a figure before there is a reply."""
        if self._mock is not None or self._stubbed:
            return 0.0
        return self._cost(None if self.call._kind == "opaque" else usage, None)
