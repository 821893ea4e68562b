"""The background stage: a reply that the provider writes after the call has returned, and that the caller polls for.

The poll that brings it completes the call, so that the trace, the cost and the budgets are those of the real reply.
"""

from __future__ import annotations

from trialrun._core.jsonish import as_object, as_text
from trialrun._pipeline.attempt import Attempt, Proceed
from trialrun._pipeline.prices import cost_of
from trialrun._protocols.responses import Response
from trialrun._runtime.journal import Journal

_NEVER_CAME = (
    "A background reply from {model} had not come when the test ended, so this result says nothing of it. Wait for "
    "it, and run the test again with --llm-mode=record."
)


async def background(attempt: Attempt, proceed: Proceed) -> Attempt:
    attempt.on_end(lambda: _note(attempt))
    return await proceed(attempt)


def _note(attempt: Attempt) -> None:
    response, journal = attempt.response, attempt.context.journal
    if response is None or attempt.reply is None or journal is None:
        return
    body = as_object(response.payload.data)
    reply_id = as_text(body.get("id"))
    if attempt.call.model and attempt.route.codec.is_pending(body):
        journal.awaited[reply_id] = attempt.call, lambda poll: _complete(attempt, poll, journal, reply_id)
        journal.pending[attempt] = lambda: _question(attempt, journal)
    elif not attempt.call.model and reply_id in journal.awaited:
        journal.awaited[reply_id][1](response)


def _question(attempt: Attempt, journal: Journal) -> None:
    """Starting a job and leaving it is a correct program, but so looks one that tired of waiting."""
    message = _NEVER_CAME.format(model=attempt.call.model)
    if attempt.context.config.strict and not journal.has_an_answer(attempt.call):
        journal.doubts.append(message)
    journal.warn(message)


def _complete(attempt: Attempt, poll: Response, journal: Journal, reply_id: str) -> None:
    if attempt.route.codec.is_pending(as_object(poll.payload.data)):
        return
    del journal.awaited[reply_id]
    journal.pending.pop(attempt, None)
    attempt.read(poll, attempt.call._source)
    if attempt.error is not None:
        sent = attempt.route.body
        journal.record_error(attempt.error, lambda call, body: body == sent)
    elif attempt.reply is not None and not (attempt.is_mocked or attempt.is_stubbed):
        attempt.call.cost = cost_of(attempt, attempt.reply.usage)
    for correct in attempt.corrections:
        correct()
