"""Model APIs that are recorded and replayed as they are, without being read."""

from __future__ import annotations

from trialrun._core.errors import UsageError
from trialrun._core.jsonish import JsonObject, as_object, as_text
from trialrun._core.messages import Message, Tool
from trialrun._protocols.codec import Codec, Reply, Request
from trialrun._protocols.payload import Payload


class Opaque(Codec):
    """The body is `{"model", "method", "path", "query", "body"}`, as `routes` builds it."""

    name = "http"
    kind = "opaque"

    def read_request(self, body: JsonObject) -> Request:
        sent = as_object(body.get("body"))
        tools = [Tool("unread")] if sent.get("tools") or sent.get("toolConfig") else []
        return Request(as_text(body.get("model")), [], tools, {"path": body.get("path")})

    def read_reply(self, body: JsonObject) -> Reply:
        return Reply(Message("assistant"))

    def write_reply(self, reply: Reply, request: Request) -> Payload:
        raise UsageError(
            f"mock_llm cannot answer the call to {request.model} at {request.params['path']}: trialrun can record that "
            "API but does not speak it. Make the call outside mock_llm, or patch it yourself."
        )
