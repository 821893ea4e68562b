"""What every wire format must be able to do."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar

from trialrun._core.calls import Kind
from trialrun._core.jsonish import JsonObject
from trialrun._core.messages import Message, Tool
from trialrun._core.usage import Usage
from trialrun._protocols.payload import Payload

# Opens the part of a prompt that describes an `OutputSchema`.
SCHEMA_HEADING = "Your answer must fit this JSON schema:"


@dataclass(frozen=True)
class OutputSchema:
    """The JSON a reply must be. `strict` says that the schema keeps to the subset providers can enforce."""

    name: str
    schema: JsonObject
    strict: bool = True


@dataclass(frozen=True)
class Request:
    """A request in no protocol's terms. Reading fills `params` with the rest of the body; writing merges them in."""

    model: str
    messages: list[Message]
    tools: list[Tool] = field(default_factory=list)
    params: JsonObject = field(default_factory=dict)
    stream: bool = False
    temperature: float | None = None
    max_tokens: int | None = None
    output: OutputSchema | None = None


@dataclass(frozen=True)
class Reply:
    """`finish_reason` is `stop`, `length`, `tool_calls`, `content_filter`, or the provider's word for anything else.

    `usage` is None when the provider reported none.
    """

    message: Message
    finish_reason: str = "stop"
    usage: Usage | None = None
    model: str = ""
    id: str = ""


class Codec(ABC):
    """Reads and writes one wire format. Reading never raises on content it does not know."""

    name: ClassVar[str]
    kind: ClassVar[Kind] = "chat"
    # A body without one of these fields is not a reply, whatever its status.
    reply_fields: ClassVar[tuple[str, ...]] = ()
    # Bytes that appear in the last event of a stream.
    end_marker: ClassVar[bytes | None] = None

    @abstractmethod
    def read_request(self, body: JsonObject) -> Request: ...

    @abstractmethod
    def read_reply(self, body: JsonObject) -> Reply: ...

    @abstractmethod
    def write_reply(self, reply: Reply, request: Request) -> Payload:
        """The reply as the provider would send it, streamed if the request asked for that."""

    def join_stream(self, events: list[Any]) -> JsonObject | None:
        """The body that the same reply has when not streamed, or None if the stream stops short of its end."""
        return None

    def write_error(self, status: int, message: str) -> JsonObject:
        return {"error": {"message": message, "type": "api_error", "param": None, "code": None}}


class ChatCodec(Codec):
    """A format that `Model` can also send."""

    @abstractmethod
    def write_request(self, request: Request) -> JsonObject: ...


def merged(body: JsonObject, extra: JsonObject) -> JsonObject:
    """`extra` laid over `body`, object by object. None removes a field."""
    result = dict(body)
    for name, value in extra.items():
        if value is None:
            result.pop(name, None)
        elif isinstance(value, dict) and isinstance(result.get(name), dict):
            result[name] = merged(result[name], value)
        else:
            result[name] = value
    return result


def fragments(text: str) -> list[str]:
    """Text cut up as a stream would deliver it."""
    return re.findall(r"\s*\S+|\s+", text)


def system_text(messages: list[Message]) -> str | None:
    return "\n\n".join(message.text for message in messages if message.role == "system") or None


def image_url(part: JsonObject) -> str | None:
    """The address in an OpenAI-style image part."""
    image = part.get("image_url") if part.get("type") == "image_url" else None
    url = image.get("url") if isinstance(image, dict) else image
    return url if isinstance(url, str) else None


def split_data_url(url: str) -> tuple[str, str] | None:
    """The media type and base64 data of a `data:` address."""
    match = re.fullmatch(r"data:([^;,]+);base64,(.*)", url, re.DOTALL)
    return (match[1], match[2]) if match else None
