"""The cassette stage: a recording answers if there is one, and otherwise the live reply becomes one."""

from __future__ import annotations

from typing import TYPE_CHECKING

from trialrun._core.errors import CassetteError, CassetteMiss
from trialrun._pipeline.attempt import Attempt, Proceed, is_mocked
from trialrun._pipeline.prices import overridden_cost

if TYPE_CHECKING:
    from trialrun._pipeline.wire import WireRequest
    from trialrun._runtime.context import Context
    from trialrun._runtime.interfaces import CassetteEntry


async def cassette(attempt: Attempt, proceed: Proceed) -> Attempt:
    context = attempt.context
    if context.recorder is None or attempt.is_stubbed or context.config.mode == "live":
        attempt.not_replayed = "the transport is a fake" if attempt.is_stubbed else "live mode uses no cassette"
        return await proceed(attempt)
    try:
        entry = context.recorder.look_up(attempt.route, attempt.request.role)
    except CassetteMiss as miss:
        if miss._found_in is not None and context.session is not None:
            context.session.keep_cassette(miss._found_in)
        raise
    if (recording := entry.recording) is None:
        is_renewed = context.config.mode == "record"
        attempt.not_replayed = "record mode replays nothing" if is_renewed else "the request is not recorded"
    else:
        attempt.read(recording.response, "replayed")
        if attempt.fault is not None:
            _set_aside(attempt, attempt.fault.detail)
    if recording is None or attempt.reply is None:
        attempt.on_end(lambda: _record(attempt, entry))
        return await proceed(attempt)
    override = overridden_cost(attempt, attempt.reply.usage)
    attempt.call.cost, attempt.call.ms = recording.cost if override is None else override, recording.ms
    return attempt.end(recording.origin)


def is_recorded(request: WireRequest, context: Context) -> bool:
    """Whether this stage would answer the request."""
    if context.recorder is None or is_mocked(request, context) or context.config.mode == "live":
        return False
    return context.recorder.holds(request.route)


def _set_aside(attempt: Attempt, why: str) -> None:
    """An earlier release took some broken-off replies for answers. Retrying one would only replay it."""
    attempt.forget_response()
    attempt.not_replayed = "its recording holds no whole reply"
    if attempt.context.config.mode == "replay":
        raise CassetteMiss(
            f"The recording of this call to {attempt.route.model} holds no whole reply: {why}. "
            "Record it again with --llm-mode=auto."
        )


def _record(attempt: Attempt, entry: CassetteEntry) -> None:
    reply, fault, keep = attempt.reply, attempt.fault, attempt.request.keep
    if attempt.response is None or reply is None or attempt.is_stubbed or (keep is not None and not keep(reply)):
        # The request that is sent in place of one with a refused schema replays alone.
        is_outage = fault is not None and not (fault.may_refuse_a_schema or fault.is_redirect or attempt.is_stubbed)
        entry.release(after_outage=is_outage)
        return
    try:
        entry.record(attempt.response, attempt.call)
    except CassetteError as error:
        if attempt.context.journal is not None:
            attempt.context.journal.record_error(error)
        raise
