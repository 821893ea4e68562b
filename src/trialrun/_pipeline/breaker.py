"""Leaving a provider alone after it has said that waiting a moment will not help."""

from __future__ import annotations

import time
from collections.abc import Hashable
from dataclasses import replace

from trialrun._protocols.responses import Fault, Response

# The longest that trialrun waits before a retry, in seconds. It is also how long a halt lasts.
LONGEST_WAIT = 60.0

_halts: dict[Hashable, tuple[float, Response]] = {}


def is_hopeless(fault: Fault) -> bool:
    return fault.quota_spent or (fault.retry_after or 0) > LONGEST_WAIT


def halt(account: Hashable, refusal: Response) -> None:
    # The official SDKs obey this header.
    final = replace(refusal, headers={**refusal.headers, "x-should-retry": "false"})
    _halts[account] = (time.monotonic() + LONGEST_WAIT, final)


def standing_refusal(account: Hashable) -> Response | None:
    until, refusal = _halts.get(account, (0.0, None))
    return refusal if time.monotonic() < until else None
