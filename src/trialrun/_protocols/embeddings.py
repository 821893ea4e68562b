"""Embedding APIs. Each input is read as a user message; a written reply holds stable fake vectors."""

from __future__ import annotations

import base64
import math
import random
import struct

from trialrun._core.jsonish import JsonObject, as_count, as_object, as_objects, as_text, to_json, without
from trialrun._core.messages import Message
from trialrun._core.usage import Usage
from trialrun._protocols.codec import MODEL_IN_PATH, Codec, Endpoint, Reply, Request
from trialrun._protocols.payload import Payload


class _Embeddings(Codec):
    kind = "embedding"

    def read_request(self, body: JsonObject) -> Request:
        given = body.get("input", body.get("prompt"))
        # A flat list of numbers is one input that is already tokenised.
        inputs = given if isinstance(given, list) and not (given and isinstance(given[0], int)) else [given]
        messages = [Message("user", item if isinstance(item, str) else to_json(item)) for item in inputs]
        return Request(as_text(body.get("model")), messages, params=without(body, "model", "input", "prompt"))

    def read_reply(self, body: JsonObject) -> Reply:
        usage = as_object(body.get("usage"))
        tokens = (
            as_count(usage.get("prompt_tokens") or usage.get("total_tokens"))
            or as_count(body.get("prompt_eval_count"))
            or as_count(as_object(body.get("usageMetadata")).get("promptTokenCount"))
        )
        return Reply(Message("assistant"), usage=Usage(tokens) if tokens else None, model=as_text(body.get("model")))


class OpenAIEmbeddings(_Embeddings):
    name = "openai-embeddings"
    endpoints = (Endpoint("(?:/deployments/(?P<model>[^/]+))?/embeddings", ("input",)),)
    reply_fields = ("data",)

    def write_reply(self, reply: Reply, request: Request) -> Payload:
        size = as_count(request.params.get("dimensions")) or (3072 if "3-large" in request.model else 1536)
        packed = request.params.get("encoding_format") == "base64"
        data = [
            {
                "object": "embedding",
                "index": index,
                "embedding": base64.b64encode(struct.pack(f"<{size}f", *vector)).decode() if packed else vector,
            }
            for index, vector in enumerate(_fake_vectors(request, size))
        ]
        tokens = (reply.usage or Usage()).input_tokens
        usage = {"prompt_tokens": tokens, "total_tokens": tokens}
        return Payload("json", {"object": "list", "model": reply.model, "data": data, "usage": usage})


class OllamaEmbeddings(_Embeddings):
    name = "ollama-embeddings"
    endpoints = (Endpoint("/api/embed", ("input",)), Endpoint("/api/embeddings", ("prompt",)))
    streams_by_default = is_local = True
    reply_fields = ("embeddings", "embedding")

    def write_reply(self, reply: Reply, request: Request) -> Payload:
        vectors = _fake_vectors(request, as_count(request.params.get("dimensions")) or 768)
        # `/api/embed` answers with `embeddings`, and the older `/api/embeddings` with `embedding`.
        return Payload("json", {"model": reply.model, "embeddings": vectors, "embedding": next(iter(vectors), [])})


class GeminiEmbeddings(_Embeddings):
    name = "gemini-embeddings"
    endpoints = (Endpoint(MODEL_IN_PATH + "(?:embedContent|batchEmbedContents)", ("content", "requests")),)
    reply_fields = ("embeddings", "embedding")

    def read_request(self, body: JsonObject) -> Request:
        items = as_objects(body.get("requests")) or [body]
        parts = [as_objects(as_object(item.get("content")).get("parts")) for item in items]
        messages = [Message("user", "".join(as_text(part.get("text")) for part in each)) for each in parts]
        return Request(as_text(body.get("model")), messages, params=without(items[0], "model", "content"))

    def write_reply(self, reply: Reply, request: Request) -> Payload:
        size = as_count(request.params.get("outputDimensionality")) or 3072
        vectors = [{"values": vector} for vector in _fake_vectors(request, size)]
        # A batch answers with `embeddings`, and a single request with `embedding`.
        return Payload("json", {"embeddings": vectors, "embedding": vectors[0]})


def _fake_vectors(request: Request, size: int) -> list[list[float]]:
    """Unit vectors that depend only on the text, and that survive being sent as 32-bit floats."""
    vectors = []
    for message in request.messages:
        generator = random.Random(message.text.encode("utf-8", "replace"))
        values = [generator.random() - 0.5 for _ in range(size)]
        length = math.hypot(*values)
        vectors.append(list(struct.unpack(f"{size}f", struct.pack(f"{size}f", *(v / length for v in values)))))
    return vectors
