"""The address stage: where a live call goes, and with which key. A mock or a replay needs neither."""

from __future__ import annotations

from trialrun._core.errors import NotMeasuredError
from trialrun._pipeline.attempt import Attempt, Proceed
from trialrun._protocols.payload import Payload
from trialrun._protocols.responses import Response
from trialrun._runtime.credentials import PLACEHOLDER_REFUSAL, carries_placeholder, note_credentials


async def address(attempt: Attempt, proceed: Proceed) -> Attempt:
    try:
        attempt.url, attempt.headers = await attempt.upstream.address()
        note_credentials(attempt.url, attempt.headers.items())
    except NotMeasuredError:
        raise
    except BaseException as error:
        # A sign-in was cancelled, say, or the URL cannot be parsed.
        attempt.give_up(error)
        raise
    if not attempt.is_stubbed and carries_placeholder(attempt.url, attempt.headers.items()):
        return attempt.refuse(Response.of(Payload("json", PLACEHOLDER_REFUSAL), 401), "its API key is a placeholder")
    return await proceed(attempt)
