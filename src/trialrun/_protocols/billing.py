"""The cost that a gateway or a provider states with its reply."""

from __future__ import annotations

import math
from contextlib import suppress

from trialrun._core.jsonish import JsonObject, as_object, as_objects
from trialrun._protocols.responses import Response

_TICKS_PER_USD = 10**10


def reported_cost(response: Response) -> float | None:
    """In USD. It covers what a price list cannot know: the host that served the call, searches and surcharges."""
    events = response.payload.events()
    for body in reversed(as_objects([response.payload.data] if events is None else events)):
        usage = as_object(body.get("usage") or as_object(body.get("response")).get("usage"))
        if usage and (cost := _cost_in(usage)) is not None:
            return round(cost, 10)
    return _amount(response.headers.get("x-litellm-response-cost")) or None


def _cost_in(usage: JsonObject) -> float | None:
    cost = _amount(usage.get("cost"))
    if usage.get("is_byok"):
        # With the user's own key, OpenRouter's `cost` is only its fee.
        upstream = _amount(as_object(usage.get("cost_details")).get("upstream_inference_cost"))
        return upstream + (cost or 0) if upstream else None
    if "is_byok" in usage:
        return cost
    # Elsewhere 0 may only mean that the server has no price. The rest are Perplexity's, DeepInfra's and xAI's.
    return (
        cost
        or _amount(as_object(usage.get("cost")).get("total_cost"))
        or _amount(usage.get("estimated_cost"))
        or (_amount(usage.get("cost_in_usd_ticks")) or 0) / _TICKS_PER_USD
        or None
    )


def _amount(value: object) -> float | None:
    if isinstance(value, int | float | str) and not isinstance(value, bool):
        with suppress(ValueError, OverflowError):
            return float(value) if math.isfinite(float(value)) and float(value) >= 0 else None
    return None
