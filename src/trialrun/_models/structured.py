"""A Python type as the shape of a reply: the schema to ask for, and the reading of what comes back."""

from __future__ import annotations

import functools
import json
import math
import re
from typing import Any

import pydantic

from trialrun._core.errors import ParseError, UsageError
from trialrun._core.jsonish import JsonObject, as_object, as_objects
from trialrun._core.text import printable, shorten
from trialrun._models.bare_values import chosen, undressed
from trialrun._models.json_in_text import BROKEN, after_thinking, find_values, load
from trialrun._models.schema_generator import SchemaGenerator
from trialrun._models.schemas import WRAPPER, as_object_schema, to_strict
from trialrun._protocols.codec import OutputSchema

_FENCED = re.compile(r"```[\w-]*\s*\n(.*?)\s*```", re.DOTALL)
_CITATION = re.compile(r"\[\d+\]")


class Shape:
    def __init__(self, returns: Any) -> None:
        self.name: str = returns.__name__ if isinstance(returns, type) else re.sub(r"[\w<>.]+\.", "", repr(returns))
        try:
            self._adapter: pydantic.TypeAdapter[Any] = pydantic.TypeAdapter(returns)
            self._schema = self._adapter.json_schema(schema_generator=SchemaGenerator)
        except (pydantic.PydanticUserError, TypeError, NameError) as error:
            raise UsageError(
                f"A model cannot return {self.name}: {str(error).splitlines()[0]} Use str, bool, a number, a Literal, "
                "an enum, a pydantic model or a dataclass, or a list or optional of those."
            ) from None
        self._choices = _choices(self._schema, as_object(self._schema.get("$defs")))
        rooted, self._wrapped = as_object_schema(self._schema)
        strict = to_strict(rooted)
        label = re.sub(r"[^A-Za-z0-9_-]+", "_", self.name).strip("_")[:64] or "reply"
        self.output = OutputSchema(label, strict or rooted, strict is not None)

    def read(self, reply: str) -> Any:
        answer = after_thinking(reply)
        if answer is None:
            raise self._error(reply, "its reasoning never ends")
        *earlier, last = self._candidates(answer.strip())
        if last is BROKEN:
            raise self._error(reply, "its JSON is broken or cut short")
        try:
            result = self._validate(last)
        except pydantic.ValidationError as error:
            problems = error.errors(include_url=False)
            listed = "; ".join(f"{'.'.join(map(str, each['loc'])) or 'value'}: {each['msg']}" for each in problems[:5])
            raise self._error(reply, listed, problems) from None
        if any(self._is_rival(value, result) for value in earlier):
            raise self._error(reply, "it holds more than one answer")
        is_number = type(result) in (int, float)
        if is_number and (
            isinstance(self._unwrap(last), bool) or (type(result) is float and not math.isfinite(result))
        ):
            raise self._error(reply, "it is not a number")
        return result

    def _candidates(self, answer: str) -> list[Any]:
        """The values that the text may mean. The last one is its answer."""
        fenced = _FENCED.fullmatch(answer)
        answer = fenced[1] if fenced else answer
        if (whole := load(answer)) is not BROKEN:
            # `1` and `true` are JSON, but may spell a choice that is a string.
            is_misread = self._choices and not isinstance(whole, dict) and not self._fits(whole)
            return (chosen(answer, self._choices) if is_misread else None) or [whole]
        if blocks := [value for block in _FENCED.findall(answer) if (value := load(block)) is not BROKEN]:
            return blocks
        found = [each.value for each in find_values(answer) if not _CITATION.fullmatch(answer[each.start : each.end])]
        return found or [self._plain_value(answer)]

    def _plain_value(self, answer: str) -> Any:
        """A reply that is one bare value, such as `No.` or `**billing**`. Nothing is picked out of a sentence."""
        if choice := chosen(answer, self._choices):
            return choice[0]
        bare = undressed(answer)
        kinds = {variant.get("type") for variant in [self._schema, *as_objects(self._schema.get("anyOf"))]}
        if "null" in kinds and bare.casefold() in ("none", "null"):
            return None
        return answer if "string" in kinds else bare

    def _unwrap(self, value: Any) -> Any:
        return value[WRAPPER] if self._wrapped and isinstance(value, dict) and set(value) == {WRAPPER} else value

    def _validate(self, value: Any) -> Any:
        return self._adapter.validate_json(json.dumps(self._unwrap(value)))

    def _fits(self, value: Any) -> bool:
        try:
            self._validate(value)
        except pydantic.ValidationError:
            return False
        return True

    def _is_rival(self, value: Any, result: Any) -> bool:
        return value is not BROKEN and self._fits(value) and bool(self._validate(value) != result)

    def _error(self, reply: str, why: str, problems: Any = ()) -> ParseError:
        message = f"The reply does not fit {self.name}: {why}. The reply was: {shorten(reply, 500)!r}"
        return ParseError(printable(message), reply=reply, errors=problems)


def _choices(schema: JsonObject, definitions: JsonObject) -> list[Any]:
    if "$ref" in schema:
        schema = as_object(definitions.get(schema["$ref"].rpartition("/")[2]))
    nested = [choice for variant in as_objects(schema.get("anyOf")) for choice in _choices(variant, definitions)]
    return [*schema.get("enum", []), *([schema["const"]] if "const" in schema else []), *nested]


def shape_of(returns: Any) -> Shape:
    try:
        hash(returns)
    except TypeError:
        return Shape(returns)
    # Literal["a", "b"] equals Literal["b", "a"], but the order reaches the request, so the repr is part of the key.
    return _cached_shape(returns, repr(returns))


@functools.lru_cache(maxsize=256)
def _cached_shape(returns: Any, spelling: str) -> Shape:
    return Shape(returns)
