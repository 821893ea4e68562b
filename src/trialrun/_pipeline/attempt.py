"""One try at getting a request answered: what the stages know of it, and how it ends."""

from __future__ import annotations

import logging
import re
import sys
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from trialrun._core.calls import Call, Source
from trialrun._core.errors import ProviderError
from trialrun._core.messages import Message, NamedList, renamed
from trialrun._core.redaction import redact
from trialrun._core.text import printable
from trialrun._core.usage import Usage
from trialrun._pipeline.faults import describe, is_cancellation, provider_error
from trialrun._pipeline.truncation import SMALLEST_CONTEXT, warn_if_cut_down
from trialrun._protocols.hosted import as_offered, offered_names
from trialrun._protocols.responses import Fault, Response, read_response

if TYPE_CHECKING:
    from trialrun._pipeline.wire import Stream, Upstream, WireRequest
    from trialrun._protocols.codec import Reply
    from trialrun._runtime.context import Context

Proceed = Callable[["Attempt"], Awaitable["Attempt"]]

_NO_REPLY, _NO_USAGE = Message("assistant"), Usage()
_log = logging.getLogger("trialrun")
# To a vector store or a search API, "not found" and "already exists" are answers. These are not.
_NEVER_AN_ANSWER = (401, 403, 408, 429)
# The signs of an agent framework: it is loaded here, or it wrote the prompt in another process. Looking for them takes
# no function call, and the code that asks the frameworks is not imported without one.
_LOADED = sys.modules.keys()
_FRAMEWORKS = {"agents.tracing", "crewai", "google.adk", "langgraph.pregel", "pydantic_ai"}
_ADK_PROMPT, _CREWAI_PROMPT = "Your internal name is ", "Your personal goal is: "


class Attempt:
    """It ends once. `is_call` then says whether it counts as a model call: one that trialrun refused does not."""

    response: Response | None = None
    # The body of a live response, for a front door to pass on to its caller.
    stream: Stream | None = None
    reply: Reply | None = None
    fault: Fault | None = None
    error: ProviderError | None = None
    has_ended = is_call = False
    # Its response came over a connection, and so speaks for the provider.
    is_connected = False
    # Its caller has left, and a thread will see it to its end.
    is_detached = False
    # For the log: the last stage that it reached, and why no recording answered.
    stage = ""
    not_replayed = "no cassette is open"

    def __init__(self, request: WireRequest, context: Context, upstream: Upstream) -> None:
        self.request, self.context, self.upstream = request, context, upstream
        self.route = route = request.route
        self.url, self.is_stubbed = request.url, request.is_stubbed
        self.headers: Mapping[str, str] = {}
        self.asked = asked = route.codec.read_request(route.body)
        self.is_mocked = is_mocked(request, context)
        self.call = Call(
            model=route.model,
            messages=asked.messages,
            tools=NamedList(asked.tools),
            params=asked.params,
            reply=_NO_REPLY,
            usage=_NO_USAGE,
            _agent=context.labels.agent if context.labels else None,
            _role=request.role,
            _kind=route.codec.kind,
            _swapped_from=route.swapped_from,
            _shared=context.recorder is not None and context.recorder.is_shared and not self.is_mocked,
        )
        opening = asked.messages[0].text if asked.messages else ""
        if _LOADED & _FRAMEWORKS or _ADK_PROMPT in opening or _CREWAI_PROMPT in opening:
            from trialrun._runtime.frameworks.callers import identify

            identify(self.call)
        if names := request.real_names:
            self.call.messages = [renamed(message, names) for message in asked.messages]
            self.call.tools = NamedList(replace(tool, name=names.get(tool.name, tool.name)) for tool in asked.tools)
        self._offered_names = offered_names(asked.tools) if asked.tools else {}
        if self._offered_names:
            self.call.messages = [as_offered(message, self._offered_names) for message in self.call.messages]
        # What to do again if the reply turns out to be only a promise, once the real one has come.
        self.corrections: list[Callable[[], object]] = []
        self._finishers: list[Callable[[], object]] = []

    @property
    def host(self) -> str:
        """With its port. `urlsplit` raises on a malformed URL, whose error has to name it all the same."""
        return re.split("[/?#]", self.url.partition("//")[2])[0].rpartition("@")[2]

    @property
    def may_be_held(self) -> bool:
        """Outside a test, a budget or a tracer must not change when or how often the user's own SDK sends."""
        in_a_test = self.context.journal is not None and bool(self.route.model) and not self.is_stubbed
        return self.request.is_own or in_a_test

    def on_end(self, finish: Callable[[], object]) -> None:
        """Later stages finish first. It may happen in another thread or task, so `finish` must read no context."""
        self._finishers.append(finish)

    def read(self, response: Response, source: Source) -> None:
        """Take the reply, or else the fault, from a whole response."""
        self.response, self.call._source = response, source
        if not self.route.model and response.status < 500 and response.status not in _NEVER_AN_ANSWER:
            response = replace(response, status=200)
        outcome = read_response(self.route.codec, response)
        if isinstance(outcome, Fault):
            self.fail(outcome, source)
            return
        self.reply, call, names = outcome, self.call, self.request.real_names
        call.reply = renamed(outcome.message, names) if names else outcome.message
        call.finish_reason, call.usage = outcome.finish_reason, outcome.usage or call.usage
        call._incomplete, call._answered_by, call._response_id = outcome.incomplete, outcome.model, outcome.id
        if self._offered_names:
            call.reply = as_offered(call.reply, self._offered_names)
        # Ollama may drop whole messages, and so report any count. Elsewhere a small one is a stand-in server's.
        is_local = outcome.is_local or self.route.codec.is_local or self.request.is_free
        if source != "mocked" and call.usage.input_tokens >= (1 if is_local else SMALLEST_CONTEXT):
            warn_if_cut_down(call, self.context, is_local=is_local, is_own=self.request.is_own)

    def forget_response(self) -> None:
        """So that the request can be answered in another way."""
        self.response = self.fault = self.error = self.call.error = None
        self.call._source = "live"

    def fail(self, fault: Fault, source: Source) -> None:
        self.fault, self.error, self.call._source = fault, self._explain(fault), source
        self.error._scripted = source == "mocked"
        self.error._replayed = source == "replayed"
        self.call.error = str(self.error)
        self.call._cancelled |= fault.is_cancellation and self.call._role == "subject"

    def give_up(self, cause: BaseException) -> None:
        """The caller stopped waiting. The call is unanswered even if the reply still comes."""
        self.error = self._explain(Fault(None, describe(cause)))
        self.call._cancelled = is_cancellation(cause) and self.call._role == "subject"

    def refuse(self, refusal: Response, reason: str) -> Attempt:
        """Turn the request down as its provider would. That is an error, but no call."""
        self.read(refusal, "live")
        return self.end(reason, is_call=False)

    def stop(self, error: BaseException) -> None:
        """A stage raised."""
        if not self.is_detached:
            self.end(f"it raised {type(error).__name__}", is_call=False)

    def end(self, reason: str, *, is_call: bool = True) -> Attempt:
        if not self.has_ended:
            self.has_ended, self.is_call = True, is_call
            if _log.isEnabledFor(logging.DEBUG):
                self._write_log(reason)
            self._finish()
        return self

    def _finish(self) -> None:
        while self._finishers:
            try:
                self._finishers.pop()()
            except BaseException:
                # A cassette that cannot be written must not keep the call out of the budget and the journal.
                self._finish()
                raise

    def _write_log(self, reason: str) -> None:
        """No prompt, reply, header, path or query, any of which may hold a secret that redaction does not know."""
        why = f"{self.not_replayed}, and {reason}" if self.stage == "send" else reason
        verb = "answered" if self.is_call else "stopped"
        target = self.route.model or f"{self.route.body['method']} to {self.host}"
        line = f"{target} ({self.call._role}) {verb} by the {self.stage} stage: {why}"
        _log.debug("%s", printable(redact(line)))

    def _explain(self, fault: Fault) -> ProviderError:
        target = self.route.model or f"{self.route.body['method']} {self.route.body['path']}"
        host = "mock_llm" if self.is_mocked else self.host
        return provider_error(fault, target, host, self.route.body, self.route.swapped_from)


def is_mocked(request: WireRequest, context: Context) -> bool:
    mock = context.mock
    return mock is not None and bool(request.route.model) and (request.role == "subject" or mock.answers_judges)
