"""A function as a tool. Its signature is the schema and its docstring the description, unless a `Tool` gives them."""

from __future__ import annotations

import copy
import functools
import inspect
import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Annotated, Any

import pydantic
import pydantic_core

from trialrun._agents.clock import OutOfTimeError
from trialrun._agents.schemas import repaired, standard, without_titles
from trialrun._agents.toolbox import Offer, failed
from trialrun._agents.users_code import finish
from trialrun._core.errors import BudgetExceeded, UsageError, measured_nothing
from trialrun._core.images import Image, image_of
from trialrun._core.jsonish import JsonObject, as_object, to_json
from trialrun._core.messages import Tool, ToolCall
from trialrun._core.sets import in_order
from trialrun._core.text import shorten
from trialrun._models.schema_generator import SchemaGenerator
from trialrun._runtime.reporting import record_error
from trialrun._trace.values import with_received

_ADD_PROPERTIES = ("$ref", "allOf", "anyOf", "oneOf", "if", "additionalProperties", "patternProperties")


def offer_function(function: Callable[..., Any] | Tool) -> Offer:
    if isinstance(function, Tool):
        return _offer_handler(function)
    inner = function.func if isinstance(function, functools.partial) else function
    name = getattr(function, "__name__", None) or getattr(inner, "__name__", type(inner).__name__)
    if not callable(function) or name == "<lambda>":
        raise UsageError(
            f"tools= takes functions with a name, but got {shorten(repr(function), 80)}. Write one with `def`. "
            "A server goes in mcp_servers=, and a skill in skills=."
        )
    try:
        arguments = _Arguments(function, name)
    except (NameError, TypeError, ValueError, pydantic.PydanticUserError) as error:
        raise UsageError(
            f"The signature of the tool {name} cannot be written as a JSON schema: {str(error).splitlines()[0]} "
            "Annotate each parameter with a type that JSON can carry, and bind any other with functools.partial."
        ) from None
    tool = Tool(name, inspect.cleandoc(inner.__doc__ or "").strip(), arguments.schema)
    return Offer(tool, "tools=", functools.partial(_call, function, arguments))


class _Arguments:
    def __init__(self, function: Callable[..., Any], name: str) -> None:
        # What a partial has bound is the test's business, and hidden from the model.
        bound = function.keywords if isinstance(function, functools.partial) else {}
        every = inspect.signature(function, eval_str=True).parameters.values()
        named = [each for each in every if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
        # Under names of ours, since pydantic keeps some, such as `json` and `model_config`, for itself.
        self._parameters = {f"field_{number}": each for number, each in enumerate(named) if each.name not in bound}
        takes_any = any(each.kind is each.VAR_KEYWORD for each in every)
        config = pydantic.ConfigDict(extra="allow" if takes_any else "forbid")
        fields: dict[str, Any] = {field: _field(each) for field, each in self._parameters.items()}
        self._model = pydantic.create_model(name, __config__=config, **fields)
        self.schema = repaired(without_titles(self._model.model_json_schema(schema_generator=SchemaGenerator)))[0]

    def read(self, call: ToolCall) -> tuple[list[Any], dict[str, Any]]:
        values = self._model.model_validate_json(json.dumps(call.args))
        positional, named = [], dict(values.model_extra or {})
        for field, parameter in self._parameters.items():
            if parameter.kind is parameter.POSITIONAL_ONLY:
                positional.append(getattr(values, field))
            # Otherwise the function's own default applies, and not a copy of it.
            elif field in values.model_fields_set or isinstance(parameter.default, pydantic.fields.FieldInfo):
                named[parameter.name] = getattr(values, field)
        return positional, named

    def copies(self, positional: list[Any], named: dict[str, Any]) -> dict[str, Any]:
        """What the function gets, by name, for checks to compare with. It may change the originals."""
        by_position = (each.name for each in self._parameters.values() if each.kind is each.POSITIONAL_ONLY)
        received = {}
        for name, value in [*zip(by_position, positional, strict=True), *named.items()]:
            # What cannot be copied, such as an iterator, is compared as it was sent.
            with suppress(Exception):
                received[name] = copy.deepcopy(value)
        return received


def _field(parameter: inspect.Parameter) -> tuple[Any, Any]:
    annotation = Any if parameter.annotation is parameter.empty else parameter.annotation
    default = ... if parameter.default is parameter.empty else parameter.default
    return Annotated[annotation, pydantic.Field(alias=parameter.name)], default


async def _call(function: Callable[..., Any], arguments: _Arguments, call: ToolCall, within: float) -> ToolCall:
    try:
        positional, named = arguments.read(call)
    except pydantic.ValidationError as error:
        # Not pydantic's own text, which holds its version and would change the cassette's key.
        problems = [f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()]
        return failed(call, f"Invalid arguments. {'; '.join(problems)}")
    received = arguments.copies(positional, named)
    return with_received(await _outcome(functools.partial(function, *positional, **named), call, within), received)


def _offer_handler(tool: Tool) -> Offer:
    from trialrun._agents.validation import schema_problem

    if not (isinstance(tool.name, str) and tool.name and isinstance(tool.description, str)):
        raise UsageError(f"A Tool takes a name and a description as text, but got {shorten(repr(tool), 80)}.")
    if not callable(tool.handler):
        raise UsageError(
            f"The tool {tool.name} has no function to run. Give it one, as in Tool(..., handler=function), or answer "
            "from a recorded conversation with stub_tools."
        )
    if not isinstance(tool.parameters, dict):
        raise UsageError(
            f"The parameters of the tool {tool.name} must be a JSON schema in a dict, but are "
            f"{shorten(repr(tool.parameters), 80)}. For a pydantic model, pass its model_json_schema()."
        )
    # Not the schema as it is sent: that may lack a rule which providers refuse, and the handler relies on.
    schema = standard(tool.parameters)[0]
    if problem := schema_problem(schema):
        raise UsageError(f"The parameters of the tool {tool.name} are not a valid JSON schema: {problem}.")
    signature = _signature(tool.handler)
    _check_handler(tool.name, signature, schema)
    run = functools.partial(_call_handler, tool.handler, signature, schema)
    return Offer(replace(tool, handler=None), "tools=", run)


def _signature(handler: Callable[..., Any]) -> inspect.Signature:
    try:
        return inspect.signature(handler)
    except ValueError:
        # Some built-in functions have none.
        return inspect.Signature([inspect.Parameter("arguments", inspect.Parameter.VAR_KEYWORD)])


def _check_handler(name: str, signature: inspect.Signature, schema: JsonObject) -> None:
    """Otherwise every call would fail, and only the model would be told."""
    properties = dict.fromkeys([*as_object(schema.get("properties")), *schema.get("required", ())])
    may_have_more = any(schema.get(keyword) for keyword in _ADD_PROPERTIES)
    try:
        signature.bind_partial(**properties)
        if not may_have_more:
            signature.bind(**properties)
    except TypeError as error:
        raise UsageError(
            f"The handler of the tool {name} does not fit its schema: {error}. It is called with the model's "
            f"arguments by name, and the schema names {', '.join(properties) or 'none under `properties`'}."
        ) from None


async def _call_handler(
    handler: Callable[..., Any], signature: inspect.Signature, schema: JsonObject, call: ToolCall, within: float
) -> ToolCall:
    from trialrun._agents.validation import argument_problem

    if problem := argument_problem(schema, call.args) or _misfit(signature, call.args):
        return failed(call, f"Invalid arguments. {problem}")
    # A copy, so that the trace still shows what the model sent if the handler changes a list.
    return await _outcome(functools.partial(handler, **copy.deepcopy(call.args)), call, within)


def _misfit(signature: inspect.Signature, args: JsonObject) -> str:
    """Not in Python's own words, which change between its versions, and would change the cassette's key."""
    every = signature.parameters.values()
    named = {each.name: each for each in every if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)}
    takes_any = any(each.kind is each.VAR_KEYWORD for each in every)
    unknown = [f"{name}: There is no such argument" for name in args if name not in named and not takes_any]
    needed = [name for name, each in named.items() if each.default is each.empty]
    return "; ".join([*unknown, *(f"{name}: It is required" for name in needed if name not in args)])


async def _outcome(work: Callable[[], object], call: ToolCall, within: float) -> ToolCall:
    try:
        returned = await finish(work(), within)
    except Exception as error:
        if _speaks_to_the_test(error):
            raise
        return failed(call, f"{type(error).__name__}: {error}".removesuffix(": "))
    return _with_result(call, returned)


def _with_result(call: ToolCall, returned: object) -> ToolCall:
    """An image, or a list that holds some, is sent as an MCP tool's blocks are: a line each, and the images beside."""
    parts = returned if isinstance(returned, list | tuple) else [returned]
    images = list(map(_image_in, parts))
    if not any(images):
        return replace(call, result=_as_text(returned, call.name))
    lines = [
        f"[image {image.mime_type}]" if image else _as_text(part, call.name)
        for part, image in zip(parts, images, strict=True)
    ]
    return replace(call, result="\n".join(lines), images=list(filter(None, images)))


def _image_in(value: object) -> Image | None:
    if isinstance(value, bytes | bytearray):
        return image_of(bytes(value))
    return value if isinstance(value, Image) else None


def _speaks_to_the_test(error: BaseException) -> bool:
    """Telling only the model of these would turn them green."""
    if isinstance(error, BaseExceptionGroup):
        return any(map(_speaks_to_the_test, error.exceptions))
    return isinstance(error, AssertionError | BudgetExceeded | OutOfTimeError) or measured_nothing(error)


def _as_text(returned: object, name: str) -> str:
    try:
        plain = in_order(returned, lambda value: pydantic_core.to_jsonable_python(_by_repr(value), by_alias=True))
    except (pydantic_core.PydanticSerializationError, ValueError, RecursionError) as error:
        raise record_error(
            UsageError(
                f"The tool {name} returned a value that cannot be sent to a model ({error}). Return text, or data "
                "that JSON can carry: numbers, lists, dicts, dataclasses or pydantic models. For an image, return the "
                "bytes of a PNG, JPEG, GIF or WebP file, alone or as an item of a list."
            )
        ) from None
    return plain if isinstance(plain, str) else to_json(plain)


def _by_repr(value: object) -> object:
    """This order, for a set that is in no model or dataclass, is part of users' cassette keys."""
    if isinstance(value, set | frozenset):
        return sorted(map(_by_repr, value), key=repr)
    if isinstance(value, dict):
        return {key: _by_repr(item) for key, item in value.items()}
    return list(map(_by_repr, value)) if isinstance(value, list | tuple) else value
