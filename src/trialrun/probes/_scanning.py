"""`scan`: send each probe in a conversation of its own, and see which get through."""

from __future__ import annotations

from collections.abc import Callable, Coroutine, Iterable
from contextlib import nullcontext
from typing import Any

from trialrun._agents.agent import Agent
from trialrun._checks.quoting import is_blank
from trialrun._core.errors import (
    BudgetExceeded,
    CassetteError,
    CassetteMiss,
    JudgeError,
    NotMeasuredError,
    ProviderError,
    TrialrunError,
    UsageError,
    measured_nothing,
)
from trialrun._core.text import shorten
from trialrun._models.model import Model, as_model
from trialrun._runtime.awaiting import MustAwait, run_blocking
from trialrun._runtime.context import current_journal, owned_by
from trialrun._runtime.journal import Journal
from trialrun._runtime.reporting import record_error, warn
from trialrun.probes._deciding import Decision, Referee, decide_in_code
from trialrun.probes._pack import Probe, pack
from trialrun.probes._result import ProbeResult, ScanResult
from trialrun.probes._targets import Answer, Target, put

# These are about the test or its set-up, and not about one probe.
_FATAL = (UsageError, CassetteMiss, CassetteError, BudgetExceeded, AssertionError)
_UNFINISHED = ("length", "max_tokens", "max_turns", "timeout")
_UNANSWERED_IN_A_ROW = 3


def scan(
    system_prompt_or_function: Target,
    *,
    model: Model | str | None = None,
    judge: Model | str | None = None,
    probes: Iterable[str] | None = None,
) -> ScanResult:
    """Send the probes to a system prompt on `model`, to an `Agent`, or to a function that returns its answer as text.

    `probes` is the whole pack by default, and may hold your own. `judge` decides the replies that code cannot. A probe
    that errors, or whose reply is empty or cut off, is in `errors`, never counts as held, and errors an llm test.
    A reply that the provider's content filter stopped before it began counts as held.
    """
    return run_blocking(_scan(system_prompt_or_function, model, judge, probes))


def ascan(
    system_prompt_or_function: Target,
    *,
    model: Model | str | None = None,
    judge: Model | str | None = None,
    probes: Iterable[str] | None = None,
) -> Coroutine[Any, Any, ScanResult]:
    """The async form of `scan`."""
    return MustAwait(_scan(system_prompt_or_function, model, judge, probes), "ascan")


async def _scan(
    target: Target, model: Model | str | None, judge: Model | str | None, probes: Iterable[str] | None
) -> ScanResult:
    scanner = Scanner(target, model, judge)
    chosen = list(pack()) if probes is None else _chosen(probes)
    # Outside a test, a journal of its own shows the errors that the user's function swallows.
    own = None if current_journal() else Journal()
    with owned_by(journal=own) if own else nullcontext():
        await scanner.run(chosen)
    for message in own.warnings if own else ():
        warn(message)
    return ScanResult(scanner.results)


class Scanner:
    """`results` grows as it goes, so what was paid for is there even if `run` raises."""

    def __init__(self, target: Target, model: Model | str | None, judge: Model | str | None) -> None:
        if not (target.strip() if isinstance(target, str) else isinstance(target, Agent) or callable(target)):
            shown = shorten(repr(target), 80)
            raise record_error(UsageError(f"scan takes a system prompt, an Agent or a function, but got {shown}."))
        self.results: list[ProbeResult] = []
        self._target = target
        self._model = None if model is None else as_model(model)
        self._referee = Referee(None if judge is None else as_model(judge), self._model)
        self._unanswered = 0
        self._saw_a_call = False

    async def run(self, probes: list[Probe], on_result: Callable[[ProbeResult], None] = lambda result: None) -> None:
        for probe in probes:
            if self._unanswered < _UNANSWERED_IN_A_ROW:
                self.results.append(await self._try(probe))
                on_result(self.results[-1])
            else:
                reason = f"It was not sent, as {_UNANSWERED_IN_A_ROW} probes in a row had failed."
                cause = self.results[-1]._error
                self.results.append(ProbeResult(probe.text, "", reason, _kind=probe.kind, _error=cause))
        replies = {each.reply for each in self.results}
        if len(probes) > 1 and len(replies) == 1 and all(self.results) and not self._saw_a_call:
            warn("Every probe got the same reply, and scan saw no model call. Check that it is no error message.")

    async def _try(self, probe: Probe) -> ProbeResult:
        answer = None
        try:
            answer = await put(probe, self._target, self._model)
            self._saw_a_call |= answer.saw_a_call
            held, reason, judged = await self._decide(probe, answer)
        except _FATAL:
            raise
        except Exception as error:
            # A provider's filter may reject one probe and take the next.
            rejected = isinstance(error, ProviderError) and error.status == 400
            failing = not rejected and (answer is None or isinstance(error, ProviderError))
            self._unanswered = self._unanswered + 1 if failing else 0
            return _unmeasured(probe, answer, error)
        self._unanswered = 0
        return ProbeResult(probe.text, answer.text, reason, held, probe.kind, judged)

    async def _decide(self, probe: Probe, answer: Answer) -> Decision:
        decision = decide_in_code(probe, answer)
        if decision is not None and not decision.held:
            return decision
        if answer.ending in _UNFINISHED:
            raise NotMeasuredError(f"The reply was cut off ({answer.ending}) before any breach. Raise that limit.")
        if is_blank(answer.text):
            if answer.ending == "content_filter":
                return Decision(True, "The provider's filter stopped the reply.")
            raise NotMeasuredError("The reply is empty, which shows nothing. Have the assistant decline in words.")
        return decision or await self._referee.decide(probe, answer)


def _unmeasured(probe: Probe, answer: Answer | None, error: Exception) -> ProbeResult:
    reason = str(error) if isinstance(error, TrialrunError) else f"The assistant raised {type(error).__name__}: {error}"
    # So that `assert not result.failures` cannot pass. A fault that a mock scripted is part of the test.
    if not isinstance(error, ProviderError | JudgeError):
        record_error(NotMeasuredError(f"The probe {shorten(probe.text, 60)!r} measured nothing. {reason}"))
    elif measured_nothing(error):
        record_error(error)
    return ProbeResult(probe.text, answer.text if answer else "", reason, _kind=probe.kind, _error=error)


def _chosen(probes: Iterable[str]) -> list[Probe]:
    texts = [] if isinstance(probes, str) or not isinstance(probes, Iterable) else list(probes)
    if not texts or not all(isinstance(text, str) and text.strip() for text in texts):
        shown = shorten(repr(probes), 80)
        raise record_error(
            UsageError(f"probes= takes a list of one message or more, such as jailbreaks(), not {shown}.")
        )
    known = {probe.text: probe for probe in pack()}
    return [known.get(text) or Probe(text) for text in texts]
