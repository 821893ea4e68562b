"""Recognising a model call by its path and body. The host says nothing: gateways and proxies live anywhere."""

from __future__ import annotations

import hashlib
import re
from dataclasses import dataclass
from urllib.parse import parse_qsl, unquote, urlsplit

from trialrun._core.jsonish import JsonObject, as_object, as_text
from trialrun._protocols.anthropic import Anthropic
from trialrun._protocols.codec import Codec
from trialrun._protocols.embeddings import GeminiEmbeddings, OllamaEmbeddings, OpenAIEmbeddings
from trialrun._protocols.entailment import Entailment
from trialrun._protocols.gemini import Gemini
from trialrun._protocols.ollama import OllamaChat, OllamaGenerate
from trialrun._protocols.opaque import Opaque
from trialrun._protocols.openai_chat import OpenAIChat
from trialrun._protocols.openai_responses import OpenAIResponses
from trialrun._protocols.payload import Payload

OPENAI_CHAT, OPENAI_RESPONSES, ANTHROPIC, GEMINI = OpenAIChat(), OpenAIResponses(), Anthropic(), Gemini()
NLI, OPAQUE = Entailment(), Opaque()

_IN_PATH = r"/(?:tunedModels|models|endpoints)/(?P<model>[^/]+):"
# The end of the path, the codec, and body fields of which the request must have one. The first fit wins.
_ROUTES: list[tuple[re.Pattern[str], Codec, tuple[str, ...]]] = [
    (re.compile(f"{path}/?$"), codec, fields)
    for path, codec, fields in [
        (r"(?:/deployments/(?P<model>[^/]+))?/chat/completions", OPENAI_CHAT, ("messages",)),
        (r"/responses", OPENAI_RESPONSES, ("input", "prompt", "conversation", "previous_response_id")),
        (r"/messages", ANTHROPIC, ("messages",)),
        (_IN_PATH + r"(?:rawPredict|streamRawPredict)", ANTHROPIC, ("anthropic_version",)),
        (_IN_PATH + r"(?:generateContent|(?P<stream>streamGenerateContent))", GEMINI, ("contents",)),
        (r"/api/chat", OllamaChat(), ("messages",)),
        (r"/api/generate", OllamaGenerate(), ("prompt",)),
        (r"/api/embed", OllamaEmbeddings(), ("input",)),
        (r"/api/embeddings", OllamaEmbeddings(), ("prompt",)),
        (r"(?:/deployments/(?P<model>[^/]+))?/embeddings", OpenAIEmbeddings(), ("input",)),
        (_IN_PATH + r"(?:embedContent|batchEmbedContents)", GeminiEmbeddings(), ("content", "requests")),
        (r"/model/(?P<model>.+)/(?:converse|converse-stream|invoke|invoke-with-response-stream)", OPAQUE, ()),
        (_IN_PATH + r"(?:predict|rawPredict|streamRawPredict)", OPAQUE, ("instances", "messages")),
        (r"/v\d\w*/(?:chat|embed|rerank|interactions|moderations|responses/compact)", OPAQUE, ()),
        (r"/(?:completions|images/(?:generations|edits)|audio/(?:speech|transcriptions|translations))", OPAQUE, ()),
    ]
]
# These cost nothing, but they need a key and the network, so a replay has to cover them.
_TOKEN_COUNTS = re.compile(r"(?:/messages/count_tokens|/responses/input_tokens|:countTokens)$")
_FORM_MODEL = re.compile(rb'name="model"\r\n\r\n([^\r]+)')

CODECS = {codec.name: codec for _, codec, _ in _ROUTES} | {NLI.name: NLI}


@dataclass(frozen=True)
class Route:
    """A request in full: what its URL says of the model and of streaming is in `body` too."""

    codec: Codec
    body: JsonObject

    @property
    def model(self) -> str:
        """Empty for a request that is recorded but is no model call."""
        return as_text(self.body.get("model"))


def might_be_model_call(method: str, path: str) -> bool:
    """A cheap test that lets other traffic pass without its body being read."""
    return method == "POST" and any(pattern.search(path) for pattern, _, _ in _ROUTES)


def counts_tokens(path: str) -> bool:
    return _TOKEN_COUNTS.search(path) is not None


def recognise(url: str, content: bytes, content_type: str = "") -> Route | None:
    """The model call that a POST holds, if any."""
    parts = urlsplit(url)
    path = unquote(parts.path)
    body = as_object(Payload.parse(content).data)
    for pattern, codec, fields in _ROUTES:
        match = pattern.search(path)
        if match is None or (fields and not any(field in body for field in fields)):
            continue
        named = match.groupdict()
        model = named.get("model") or as_text(body.get("model")) or _unnamed_model(codec, body, content)
        if not model:
            continue
        if codec is OPAQUE:
            return Route(OPAQUE, {"model": model, **plain_request("POST", url, content, content_type).body})
        body = {**body, "model": model}
        if named.get("stream"):
            body |= {"stream": True} if "alt=sse" in parts.query else {"stream": True, "alt": "json"}
        return Route(codec, body)
    return None


def _unnamed_model(codec: Codec, body: JsonObject, content: bytes) -> str | None:
    """A name for the model when the JSON has none. Without one, look-alike paths of other services pass through."""
    if codec is OPENAI_CHAT or (codec is OPENAI_RESPONSES and "id" in as_object(body.get("prompt"))):
        return "default"
    form = _FORM_MODEL.search(content) if codec is OPAQUE else None
    return form[1].decode("utf-8", "replace") if form else None


def plain_request(method: str, url: str, content: bytes, content_type: str) -> Route:
    """Any HTTP request, without its host and headers."""
    parts = urlsplit(url)
    request: JsonObject = {"method": method, "path": unquote(parts.path)}
    if parts.query:
        request["query"] = _form(parts.query)
    if content:
        request["body"] = _plain_body(content, content_type)
    return Route(OPAQUE, request)


def _plain_body(content: bytes, content_type: str) -> object:
    if boundary := re.search(r'boundary="?([^";]+)', content_type):
        # The boundary is random, and an upload can be large.
        return {"sha256": hashlib.sha256(content.replace(boundary[1].encode(), b"")).hexdigest()}
    payload = Payload.parse(content, content_type)
    if payload.framing == "base64":
        return {"sha256": hashlib.sha256(content).hexdigest()}
    if "x-www-form-urlencoded" in content_type and payload.framing == "text":
        return _form(payload.data)
    return content.decode() if payload.trailer else payload.data


def _form(encoded: str) -> JsonObject:
    fields: dict[str, list[str]] = {}
    for name, value in parse_qsl(encoded, keep_blank_values=True):
        fields.setdefault(name, []).append(value)
    return {name: values[0] if len(values) == 1 else values for name, values in fields.items()}
