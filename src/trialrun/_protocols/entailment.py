"""The form in which a call to the offline entailment model passes the pipeline, to be recorded like any other."""

from __future__ import annotations

from trialrun._core.jsonish import JsonObject, as_count, as_text
from trialrun._core.messages import Message
from trialrun._core.usage import Usage
from trialrun._protocols.codec import Codec, Reply, Request
from trialrun._protocols.payload import Payload


class Entailment(Codec):
    """A request is `{"model", "sources", "claim"}`. The reply is the chance that the sources entail the claim."""

    name = "nli"
    reply_fields = ("entailment",)

    def read_request(self, body: JsonObject) -> Request:
        return Request(
            as_text(body.get("model")), [Message("user", as_text(body.get(n))) for n in ("sources", "claim")]
        )

    def read_reply(self, body: JsonObject) -> Reply:
        return Reply(Message("assistant", str(body["entailment"])), usage=Usage(as_count(body.get("input_tokens"))))

    def write_reply(self, reply: Reply, request: Request) -> Payload:
        """A mock may script a chance, or a verdict as it would for any judge."""
        text = reply.message.text
        try:
            chance = float(text)
        except ValueError:
            chance = float("PASS" in text and "FAIL" not in text)
        return Payload("json", {"entailment": chance})
