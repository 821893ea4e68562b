"""One request from a child, from its first byte to the last of its reply."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Protocol

from trialrun._core.errors import BudgetExceeded, NotMeasuredError, ProviderError, RefusedElsewhere, UsageError
from trialrun._core.redaction import redact
from trialrun._core.text import printable
from trialrun._intercept.botocore import NO_REQUEST_ID
from trialrun._intercept.gateway.environment import childs_environment, parents_settings
from trialrun._intercept.gateway.incoming import Incoming, Receive, Refusal, find_provider, read_body, recognised
from trialrun._intercept.gateway.providers import BEDROCK
from trialrun._intercept.gateway.replying import Replier
from trialrun._intercept.gateway.trouble import Trouble
from trialrun._intercept.gateway.upstream import Clients, Forwarding, likely_url, with_route
from trialrun._pipeline.attempt import Attempt
from trialrun._pipeline.handle import handle
from trialrun._pipeline.wire import Stream, WireRequest, WireResponse
from trialrun._protocols.routes import Route
from trialrun._runtime.context import Context
from trialrun._runtime.strays import describe_unrecorded

# Sees each request first. It gives the route to match, record and send, or raises a `Refusal` or one of our errors.
Screen = Callable[[Incoming], Route]

# In seconds: how long a call that is still in flight may take once its block or test has ended.
GRACE = 2.0
_LEFT = (
    "The child closed its connection to the gateway {when}: it died, was killed or stopped waiting. That call is not "
    "recorded, and those that finished are kept."
)
_OUTLASTED = (
    "The gateway's block or its test ended {when}. Wait for the child to finish first, and give it a timeout in case "
    "it hangs. That call is not recorded, and those that finished are kept."
)


class Door(Protocol):
    """What an exchange needs of its gateway."""

    url: str
    clients: Clients
    screen: Screen | None
    calls: int
    # The gateway's opener is ending the child, and will say why.
    expects_hang_ups: bool

    def without_address(self, content: bytes) -> bytes: ...


class Exchange:
    def __init__(self, door: Door, context: Context, trouble: Trouble, replier: Replier) -> None:
        self._door = door
        self._context = context
        self._trouble = trouble
        self._replier = replier
        self._loop = asyncio.get_running_loop()
        self._route: Route | None = None
        self._attempt: Attempt | None = None
        self._upstream: Forwarding | None = None
        self._work: asyncio.Task[None] | None = None
        self._is_answered = self._is_cut = False
        self._has_ended = threading.Event()

    async def run(self, scope: dict[str, Any], path: str, headers: dict[str, str], receive: Receive) -> None:
        """Call this in a task of its own, which it cancels if the child hangs up."""
        self._work = asyncio.current_task()
        self._end_with_the_trial()
        watcher = None
        try:
            if (incoming := await self._read(scope, path, headers, receive)) is not None:
                watcher = asyncio.Task(self._watch(receive))
                await self._answer(incoming)
        except (asyncio.CancelledError, GeneratorExit):
            raise
        except BaseException as error:
            # `pytest.fail` in a mock's function is no `Exception`.
            await self._refuse(error)
        finally:
            if watcher is not None:
                watcher.cancel()
            self._trouble.journal.pending.pop(self, None)
            self._has_ended.set()

    def wait(self, seconds: float) -> None:
        self._has_ended.wait(seconds)

    def cut_short(self) -> None:
        """From another thread."""
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(self._cut, _OUTLASTED)

    def _end_with_the_trial(self) -> None:
        """A trial settles the latest first, and this must come before the pipeline gives up on an open stream."""

        def settle() -> None:
            self.wait(GRACE)
            self.cut_short()
            self.wait(GRACE)

        pending = self._trouble.journal.pending
        pending.pop(self, None)
        pending[self] = settle

    async def _read(
        self, scope: dict[str, Any], path: str, headers: dict[str, str], receive: Receive
    ) -> Incoming | None:
        method = scope["method"]
        provider, target = find_provider(method, path, scope["query_string"].decode("latin-1"))
        if (content := await read_body(receive, headers)) is None:
            self._cut(_LEFT)
            return None
        listed = self._context.config.record_urls
        is_listed = any(each.search(likely_url(provider, target, parents_settings())) for each in listed)
        content = self._door.without_address(content)
        self._replier.is_the_childs = lambda secret: _is_the_childs(secret, content, self._door.url)
        incoming = recognised(provider, method, target, headers, content, is_listed=is_listed)
        self._route = incoming.route
        if self._context.journal is None:
            # It is `Model`'s, and only on its way out.
            return incoming
        self._door.calls += bool(incoming.route.model)
        if self._door.screen is not None and (route := self._door.screen(incoming)) is not incoming.route:
            is_same = route.body == incoming.route.body
            incoming = incoming._replace(route=route) if is_same else with_route(incoming, incoming.route, route)
            self._route = route
        return incoming

    async def _answer(self, incoming: Incoming) -> None:
        self._trouble.admit(incoming.route)
        upstream = Forwarding(incoming, self._door.clients, has_a_cassette=self._context.recorder is not None)
        self._upstream = upstream
        names = None if (sender := incoming.route.sender) is None else sender.own_tools
        request = WireRequest(incoming.route, upstream.url, is_unknown=incoming.is_unknown, real_names=names)
        self._attempt = attempt = await handle(request, self._context, upstream)
        self._warn_if_unrecorded(attempt, upstream)
        if (stream := attempt.stream) is None or (head := upstream.response) is None:
            await self._pass_on_outcome(attempt, is_from_aws=incoming.provider is BEDROCK)
            return
        self._end_with_the_trial()
        try:
            if attempt.fault is not None and attempt.fault.is_redirect and attempt.error is not None:
                # The child would follow it, and the call would go unseen.
                raise attempt.error
            is_a_stream = not attempt.has_ended and (attempt.asked.stream or attempt.route.codec.kind == "opaque")
            await (self._pass_on_stream if is_a_stream else self._pass_on_whole)(attempt, stream, head)
        finally:
            await stream.close()

    def _warn_if_unrecorded(self, attempt: Attempt, upstream: Forwarding) -> None:
        """Other unmarked tests go live quietly, but one that opens a gateway expects it to record."""
        context, model = self._context, attempt.route.model
        # A stray is reported by the pipeline, and a script has no test to mark.
        is_unmarked = context.recorder is None and context.note_stray is not None and not context.is_stray
        if is_unmarked and model and upstream.response is not None:
            self._trouble.journal.warn(describe_unrecorded(context, model))

    async def _pass_on_outcome(self, attempt: Attempt, *, is_from_aws: bool = False) -> None:
        """That of a mock, a recording or the network."""
        self._note_the_end(attempt)
        if (response := attempt.response) is None:
            message = f"trialrun: {attempt.error}"
            await self._replier.error(502, message, attempt.route.codec, may_retry=not attempt.call.replayed)
        else:
            headers = {"x-amzn-requestid": NO_REQUEST_ID, **response.headers} if is_from_aws else response.headers
            await self._replier.whole(response.status, headers, b"".join(response.payload.chunks()))

    async def _pass_on_whole(self, attempt: Attempt, body: Stream, head: WireResponse) -> None:
        chunks = []
        try:
            while (chunk := await body.read()) is not None:
                chunks.append(chunk)
        except ProviderError:
            await self._pass_on_outcome(attempt)
        else:
            self._note_the_end(attempt)
            await self._replier.whole(head.status, head.headers, b"".join(chunks))

    async def _pass_on_stream(self, attempt: Attempt, stream: Stream, head: WireResponse) -> None:
        await self._replier.begin(head.status, head.headers)
        try:
            while (chunk := await stream.read()) is not None:
                await self._replier.write(chunk)
        except ProviderError:
            # The reply is left unfinished. Only a broken connection tells every client that it is not whole.
            self._note_the_end(attempt)
        else:
            self._note_the_end(attempt)
            await self._replier.end()

    def _note_the_end(self, attempt: Attempt) -> None:
        self._is_answered = True
        if attempt.error is not None and attempt.error.status in (401, 403) and self._upstream is not None:
            self._upstream.explain_refusal(attempt.error)
        if self._route is not None:
            self._trouble.note_outcome(self._route, attempt.error)

    async def _refuse(self, error: BaseException) -> None:
        self._is_answered = True
        # No SDK retries a 400.
        status, message = error.status if isinstance(error, Refusal) else 400, printable(redact(str(error)))
        if (lost := self._as_the_trials(error)) is not None:
            self._trouble.record(lost)
        if not self._replier.has_begun:
            await self._replier.error(status, f"trialrun: {message}", self._route.codec if self._route else None)

    def _as_the_trials(self, error: BaseException) -> NotMeasuredError | None:
        """The child can catch none of these, so they do not reach the test as they would from a call of its own."""
        if isinstance(error, Refusal):
            return error.error
        if isinstance(error, NotMeasuredError):
            return error
        if isinstance(error, BudgetExceeded):
            return RefusedElsewhere.of(error)
        if isinstance(error, Exception) and self._context.mock is not None:
            # `mock_llm` raises it as its block ends.
            self._context.mock.note_misuse(error)
            return None
        failure = UsageError(printable(redact(f"The gateway could not answer: {type(error).__name__}: {error}")))
        failure.__cause__ = error
        return failure

    async def _watch(self, receive: Receive) -> None:
        await receive()
        if not self._is_answered:
            self._cut(_LEFT)

    def _cut(self, why: str) -> None:
        if self._is_cut or self._has_ended.is_set() or self._work is None:
            return
        self._is_cut = True
        self._work.cancel()
        attempt, route = self._attempt, self._route
        if attempt is not None and attempt.stream is not None:
            # A client may hang up at the last event, before the provider has ended the stream.
            attempt.stream.caller_left()
        if self._is_answered or self._door.expects_hang_ups or (attempt and attempt.reply is not None):
            return
        if route is None:
            when = "while a request was still being sent"
        else:
            stage = "in the middle of the stream" if self._replier.has_begun else "before the reply"
            when = f"{stage} from {route.model or 'a provider'}"
        self._trouble.record_hang_up(printable(redact(why.format(when=when))), attempt.route if attempt else route)


def _is_the_childs(secret: bytes, request: bytes, url: str) -> bool:
    """Its environment counts too, as a provider may have kept the secret from an earlier request."""
    plain = secret.replace(b"\\/", b"/")
    if secret in request or plain in request:
        return True
    return any(plain in value.encode("utf-8", "replace") for value in childs_environment(url).values())
