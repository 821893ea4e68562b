"""Conversations in a form that no provider owns."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from types import FunctionType, MethodType
from typing import Any, ClassVar, Protocol, TypeVar

from trialrun._core.errors import UsageError
from trialrun._core.images import Image, as_image, images_in
from trialrun._core.jsonish import JsonObject, as_object, as_objects, as_text, present, to_json
from trialrun._core.text import shorten

_ROLES = ("system", "developer", "user", "assistant", "tool", "function")
_PLAIN_ROLES = ("system", "user", "assistant")
_TEXT_ONLY = {"role", "content"}
# Deeper arguments would overflow the stack of whatever copies or prints them.
_MOST_LEVELS = 200


class _Named(Protocol):
    @property
    def name(self) -> str: ...


T = TypeVar("T", bound=_Named)


def require_a_name(wanted: object) -> None:
    """A function, or a framework's tool, equals no name and no call. So `refund not in names` would pass for ever."""
    name = getattr(wanted, "__name__" if isinstance(wanted, FunctionType | MethodType) else "name", None)
    if not isinstance(name, str) or isinstance(wanted, str):
        return
    # A matcher may have a name too. Unlike a tool, it knows how to compare itself with a call.
    if _knows_no_call(wanted, name):
        raise UsageError(f"A {type(wanted).__name__} was given where a name belongs. Write {name!r} instead.")


def _knows_no_call(wanted: object, name: str) -> bool:
    try:
        return type(wanted).__eq__(wanted, ToolCall(name)) is NotImplemented
    except Exception:
        return False


class NamedList(list[T]):
    """`in` also finds an item by its name. In a plain list, `"refund" not in calls` would pass for ever."""

    def __contains__(self, wanted: object) -> bool:
        if not isinstance(wanted, str):
            if not (found := super().__contains__(wanted)) and not type(wanted).__module__.startswith("trialrun"):
                require_a_name(wanted)
            return found
        return any(item.name == wanted or wanted in getattr(item, "_aliases", ()) for item in self)


@dataclass(frozen=True, repr=False)
class ToolCall:
    """A tool call that a model asked for.

    `result` is the text sent back to the model, or None if none was. `error` says why the call failed, if it did, and
    the call is then falsy. `images` are those in the result, each an `Image`.
    """

    name: str
    args: dict[str, Any] = field(default_factory=dict)
    id: str = field(default="", kw_only=True, compare=False)
    result: str | None = field(default=None, kw_only=True, compare=False)
    error: str | None = field(default=None, kw_only=True, compare=False)
    images: list[Image] = field(default_factory=list, kw_only=True, compare=False)
    # What an MCP server sent beside the text, where that says more than the text does.
    _structured: Any = field(default=None, kw_only=True, compare=False)
    # The provider defines the tool, and if it is hosted, has also run the call.
    _is_built_in: bool = field(default=False, kw_only=True, compare=False)
    _is_hosted: bool = field(default=False, kw_only=True, compare=False)
    # Other names that a check may know a built-in tool's call by: the reply's own, or that of its group of tools.
    _aliases: tuple[str, ...] = field(default=(), kw_only=True, compare=False)
    # The id of an earlier call that asked for approval, and that this one carries out.
    _approval_id: str = field(default="", kw_only=True, compare=False)
    # `error` is known from a framework, not from the protocol. Recorded requests that quote the call lack it.
    _error_is_inferred: bool = field(default=False, kw_only=True, compare=False)
    # The test made this call itself and it failed, so no trace will show its error.
    _failed_by_hand: bool = field(default=False, kw_only=True, compare=False)
    # How that error is reported. The MCP client sets both, as their modules import this one.
    _doubt: ClassVar[Callable[[str], None]]
    _explain: ClassVar[Callable[[str, str], None]]

    @property
    def data(self) -> Any:
        """The result parsed as JSON, or else its text. For a call that failed, it is None unless that is JSON."""
        __tracebackhide__ = True
        if self._structured is not None:
            return self._structured
        if self.result is None:
            return None
        with suppress(ValueError):
            return json.loads(self.result)
        if self._failed_by_hand:
            # `assert not call.data` passes on a crash.
            ToolCall._doubt(f"data is None because the call to {self.name} failed: {self.error!r}. Check its error.")
        return self.result if self else None

    def _goes_by(self, name: str) -> bool:
        return name == self.name or name in self._aliases

    def __bool__(self) -> bool:
        return self.error is None

    def __repr__(self) -> str:
        shown = f"{self.name}({', '.join(f'{name}={value!r}' for name, value in self.args.items())})"
        if self._failed_by_hand:
            # The error is not a part of the repr, as recorded prompts may quote that.
            ToolCall._explain(shown, f"The call to {self.name} failed: {self.error}")
        return shown


class CallNames(list[str]):
    """The names of tool calls. `in` also finds a built-in tool's call by its other names."""

    _aliases: tuple[str, ...] = ()

    @staticmethod
    def of(calls: Sequence[ToolCall]) -> list[str]:
        # A plain list where it can be: users snapshot it and dump it as YAML, and both go by its type.
        names = [call.name for call in calls]
        if aliases := tuple(alias for call in calls for alias in call._aliases):
            names = CallNames(names)
            names._aliases = aliases
        return names

    def __contains__(self, wanted: object) -> bool:
        if not (found := super().__contains__(wanted) or wanted in self._aliases):
            require_a_name(wanted)
        return found


def read_tool_call(name: object, arguments: object, call_id: object) -> ToolCall:
    """A tool call from the wire. Empty or null arguments are `{}`; broken ones are kept in `error`."""
    parsed = arguments
    if isinstance(arguments, str):
        try:
            parsed = json.loads(arguments.strip() or "null")
            if len(arguments) > 2 * _MOST_LEVELS and _is_too_deep(parsed):
                parsed = arguments
        except (ValueError, RecursionError):
            parsed = arguments
    error = None
    if parsed is not None and not isinstance(parsed, dict):
        error = f"The arguments are not a JSON object: {as_text(arguments) or to_json(arguments)}"
    return ToolCall(as_text(name), as_object(parsed), id=as_text(call_id), error=error)


def _is_too_deep(value: object) -> bool:
    level = [value]
    for _ in range(_MOST_LEVELS):
        holders = (each.values() if isinstance(each, dict) else each for each in level if isinstance(each, dict | list))
        if not (level := [item for holder in holders for item in holder]):
            return False
    return True


@dataclass(frozen=True)
class Tool:
    """A tool offered to a model. `parameters` is a JSON schema.

    With a `handler`, it can go in `Agent(tools=)`, which calls the handler with the model's arguments by name.
    """

    name: str
    description: str = ""
    parameters: JsonObject = field(default_factory=dict)
    handler: Callable[..., Any] | None = field(default=None, kw_only=True, repr=False, compare=False)

    def _declaration(self) -> JsonObject:
        return {"name": self.name, "description": self.description, "parameters": self.parameters}


@dataclass(frozen=True)
class Message:
    """One turn. `role` is `system`, `user`, `assistant` or `tool`; a tool's message holds one result.

    `images` are as on `ToolCall`. To build a message with some, give the bytes of their files.
    """

    role: str
    text: str = ""
    tool_calls: list[ToolCall] = field(default_factory=list)
    reasoning: str = field(default="", kw_only=True, repr=False, compare=False)
    tool_call_id: str = field(default="", kw_only=True, repr=False, compare=False)
    images: list[Image] = field(default_factory=list, kw_only=True, repr=False, compare=False)
    _tool_name: str = field(default="", kw_only=True, repr=False, compare=False)
    _is_error: bool = field(default=False, kw_only=True, repr=False, compare=False)
    # Content that is not text, such as images, as the caller wrote it.
    _attachments: list[JsonObject] = field(default_factory=list, kw_only=True, repr=False, compare=False)
    # The turn as each protocol first held it. Signed reasoning is refused unless it goes back untouched.
    _verbatim: dict[str, Any] = field(default_factory=dict, kw_only=True, repr=False, compare=False)

    def __post_init__(self) -> None:
        if self.tool_calls:
            object.__setattr__(self, "tool_calls", NamedList(self.tool_calls))
        if self.images:
            given = [self.images] if isinstance(self.images, bytes | str | Image) else self.images
            object.__setattr__(self, "images", list(map(as_image, given)))
        elif self._attachments:
            object.__setattr__(self, "images", images_in(self._attachments))


Messages = Iterable[Message | Mapping[str, Any]]
STABLE_FIELDS: dict[type, tuple[str, ...]] = {
    ToolCall: ("name", "args", "id", "result", "error", "_structured"),
    Tool: ("name", "description", "parameters"),
    Message: (
        *("role", "text", "tool_calls", "reasoning", "tool_call_id"),
        *("_tool_name", "_is_error", "_attachments", "_verbatim"),
    ),
}


def result_message(call: ToolCall) -> Message:
    """What a model is told of a tool call. Providers refuse a conversation that leaves one unanswered."""
    text = f"Error: {call.error}" if call.result is None else call.result
    failed = call.error is not None and not call._error_is_inferred
    return Message("tool", text, tool_call_id=call.id, images=call.images, _tool_name=call.name, _is_error=failed)


def stable_fields(value: object) -> dict[str, Any] | None:
    """A call, a tool or a message as data for a key or an id, which a new field must not change. None for any other."""
    for kind, names in STABLE_FIELDS.items():
        if type(value) is kind:
            images = getattr(value, "images", None)
            return {name: getattr(value, name) for name in names} | ({"images": images} if images else {})
    return None


def renamed(message: Message, names: Mapping[str, str]) -> Message:
    """With its tools under other names. A turn kept verbatim still goes back as it came."""
    if not names:
        return message
    calls = [replace(call, name=names.get(call.name, call.name)) for call in message.tool_calls]
    return replace(message, tool_calls=calls, _tool_name=names.get(message._tool_name, message._tool_name))


def split_content(content: object) -> tuple[str, list[JsonObject]]:
    """The text of a string or a list of typed parts, and the parts that are not text."""
    if isinstance(content, str):
        return content, []
    texts, others = [], []
    for part in as_objects(content):
        if part.get("type") in ("text", "input_text", "output_text"):
            texts.append(as_text(part.get("text")))
        elif part.get("type") == "refusal":
            texts.append(as_text(part.get("refusal")))
        else:
            others.append(part)
    return "".join(texts), others


def read_openai_message(raw: JsonObject) -> Message:
    if raw.keys() == _TEXT_ONLY and raw["role"] in _PLAIN_ROLES and isinstance(raw["content"], str):
        # Most messages are like this, and a long conversation is read again at every turn.
        return Message(raw["role"], raw["content"], _verbatim={"openai-chat": raw})
    role = as_text(raw.get("role")) or "assistant"
    text, attachments = split_content(raw.get("content"))
    if "images" in raw:
        attachments += listed_images(raw["images"])
    calls = [_read_openai_call(call) for call in as_objects(raw.get("tool_calls"))]
    # Some servers fill every unused field with its zero value.
    if (legacy := as_object(raw.get("function_call"))) and any(legacy.values()):
        calls.append(_read_openai_call({"function": legacy}))
    return Message(
        {"developer": "system", "function": "tool"}.get(role, role),
        text or as_text(raw.get("refusal")),
        calls,
        reasoning=as_text(raw.get("reasoning_content")) or as_text(raw.get("reasoning")),
        tool_call_id=as_text(raw.get("tool_call_id")),
        _tool_name=as_text(raw.get("name")),
        _attachments=attachments,
        _verbatim={"openai-chat": raw},
    )


def listed_images(listed: object) -> list[JsonObject]:
    """Beside the content, Ollama lists base64, and OpenRouter and LiteLLM list the parts that a model drew."""
    given = listed if isinstance(listed, list) else []
    return [each if isinstance(each, dict) else {"type": "image", "data": each} for each in given]


def _read_openai_call(raw: JsonObject) -> ToolCall:
    if (custom := as_object(raw.get("custom"))) and any(custom.values()):
        return read_tool_call(custom.get("name"), {"input": custom.get("input")}, raw.get("id"))
    function = as_object(raw.get("function"))
    return read_tool_call(function.get("name"), function.get("arguments"), raw.get("id"))


def read_openai_tool(raw: JsonObject) -> Tool:
    """A tool in either OpenAI layout. A built-in tool, which has no name, goes by its type."""
    spec = as_object(raw.get("function")) or as_object(raw.get("custom")) or raw
    name = as_text(spec.get("name")) or as_text(raw.get("type"))
    return Tool(name, as_text(spec.get("description")), as_object(spec.get("parameters")))


def to_messages(items: Messages) -> list[Message]:
    """Messages from what a user passed: `Message` objects, OpenAI-style dicts, or the OpenAI SDK's own objects."""
    if isinstance(items, str | Mapping | Message):
        raise UsageError(f"Messages must be a list, but got {shorten(repr(items), 80)}. Wrap it in [].")
    return [_to_message(item, position) for position, item in enumerate(items)]


def _to_message(item: object, position: int) -> Message:
    if isinstance(item, Message):
        return item
    if hasattr(item, "model_dump"):
        item = present(**item.model_dump(mode="json"))
    if not isinstance(item, Mapping) or item.get("role") not in _ROLES:
        raise UsageError(
            f"messages[{position}] is {shorten(repr(item), 80)}, which is not a message. "
            'Write it as {"role": "user", "content": "..."}, with the role system, user, assistant or tool.'
        )
    return read_openai_message(dict(item))


def shared_prefix(first: Sequence[object], second: Sequence[object]) -> int:
    """How many leading items two sequences have in common."""
    return next(
        (position for position, (a, b) in enumerate(zip(first, second, strict=False)) if a != b),
        min(len(first), len(second)),
    )
