"""What one call's response means for the other calls to its provider, model and key."""

from __future__ import annotations

from collections.abc import Mapping
from urllib.parse import urlsplit

from trialrun._pipeline import breaker as halts
from trialrun._pipeline.throttle import backoff_for
from trialrun._protocols.responses import Fault, Response
from trialrun._runtime.config import settings

_CREDENTIALS = ("authorization", "api-key", "x-api-key", "x-goog-api-key")


class Account:
    """`headers` has lower-case names."""

    def __init__(self, url: str, model: str, headers: Mapping[str, str]) -> None:
        self.backoff = backoff_for(url)
        self._model = model
        self._host = urlsplit(url).netloc.rpartition("@")[2]
        self._key = (settings().run_id, self._host, model, *map(headers.get, _CREDENTIALS))

    def standing_refusal(self) -> Response | None:
        return halts.standing_refusal(self._key)

    def note(self, response: Response, fault: Fault | None) -> bool:
        """Whether the next attempt is seen to, by a pause or a halt, so that it needs no wait of its own."""
        if fault is None:
            self.backoff.note_answer()
            return False
        if halts.is_hopeless(fault) or (fault.status == 429 and not self.backoff.note_refusal(fault)):
            halts.halt(self._key, response)
            return True
        return fault.status == 429

    def dead_end(self, fault: Fault) -> str | None:
        """What happened and what to do, if no later call on this account can fare better."""
        if self._model and fault.key_refused:
            return f"{self._host} refused the API key for {self._model}. Set a valid one, or pass --llm-mode=replay."
        if self._model and fault.quota_spent:
            return f"the quota for {self._model} at {self._host} ran out. Add credit, or pass --llm-mode=replay."
        return None
