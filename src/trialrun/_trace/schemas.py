"""What a tool's JSON schema says of one value: how a tool would read it, and whether it is allowed at all."""

from __future__ import annotations

import datetime as dt
import decimal
import enum
import json
import re
import uuid
from collections.abc import Iterator, Mapping, Set
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from trialrun._core.jsonish import JsonObject, as_object, as_objects, as_text, without
from trialrun._core.text import suggest
from trialrun._trace.missing import MISSING
from trialrun._trace.values import adapter_for, is_predicate, json_key, matches, read_as

_NUMBERS = {"integer", "number"}
# bool comes before int, which it is a kind of.
_JSON_TYPES: dict[type, set[str]] = {
    str: {"string"},
    re.Pattern: {"string"},
    bool: {"boolean"},
    int: _NUMBERS,
    float: _NUMBERS,
    type(None): {"null"},
    list: {"array"},
    tuple: {"array"},
    Set: {"array"},
    Mapping: {"object"},
}
# As pydantic reads them.
_TRUTHS = dict.fromkeys(("true", "t", "yes", "y", "on", "1"), True) | dict.fromkeys(
    ("false", "f", "no", "n", "off", "0"), False
)
_FORMATS: dict[str, type] = {"date-time": dt.datetime, "date": dt.date, "time": dt.time, "uuid": uuid.UUID}
_LIMITS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "minLength", "maxLength", "pattern")


@dataclass(frozen=True)
class Schema:
    """A part of a schema, with the whole that its references point into."""

    part: JsonObject
    root: JsonObject

    def alternatives(self, followed: tuple[str, ...] = ()) -> list[Schema]:
        """Each form that it allows, with no reference or combination left at the top."""
        part = self.part
        if reference := as_text(part.get("$ref")):
            target = {} if reference in followed else self._target(reference)
            return self._at(_merged(target, without(part, "$ref"))).alternatives((*followed, reference))
        if every := as_objects(part.get("allOf")):
            forms = [without(part, "allOf")]
            for each in every:
                forms = [_merged(form, more.part) for form in forms for more in self._at(each).alternatives(followed)]
            return [found for form in forms for found in self._at(form).alternatives(followed)]
        for keyword in ("anyOf", "oneOf"):
            if isinstance(options := part.get(keyword), list) and options:
                forms = [_merged(without(part, keyword), as_object(option)) for option in options]
                return [found for form in forms for found in self._at(form).alternatives(followed)]
        return [self, self._at({"type": "null"})] if part.get("nullable") is True else [self]

    @property
    def types(self) -> set[str]:
        """The JSON types it allows, or an empty set when it does not plainly say."""
        each = [form._own_types() for form in self.alternatives()]
        return set().union(*each) if all(each) else set()

    def field(self, name: str) -> Schema:
        forms = [form.part for form in self.alternatives()]
        found = [as_object(form["properties"][name]) for form in forms if name in as_object(form.get("properties"))]
        return self._either(found or [as_object(form.get("additionalProperties")) for form in self._of("object")])

    def item(self, position: int | None) -> Schema:
        found = []
        for form in self._of("array"):
            fixed = as_objects(form.get("prefixItems")) or as_objects(form.get("items"))
            if position is None:
                found.append({} if fixed else as_object(form.get("items")))
            else:
                found.append(fixed[position] if position < len(fixed) else as_object(form.get("items")))
        return self._either(found)

    def _own_types(self) -> set[str]:
        declared = self.part.get("type")
        names = declared if isinstance(declared, list) else [declared]
        return {name.lower() for name in names if isinstance(name, str)}

    def _of(self, kind: str) -> list[JsonObject]:
        return [form.part for form in self.alternatives() if kind in (form._own_types() or {kind})]

    def _either(self, parts: list[JsonObject]) -> Schema:
        return self._at(parts[0] if len(parts) == 1 else {"anyOf": parts})

    def _at(self, part: JsonObject) -> Schema:
        return Schema(part, self.root)

    def _target(self, reference: str) -> JsonObject:
        """One that leads outside the schema, or nowhere, allows anything."""
        start, *path = reference.split("/")
        found = self.root if start == "#" else {}
        for name in path:
            found = as_object(found.get(name.replace("~1", "/").replace("~0", "~")))
        return found


def _merged(first: JsonObject, second: JsonObject) -> JsonObject:
    both = first | second
    if "properties" in first and "properties" in second:
        both["properties"] = as_object(first["properties"]) | as_object(second["properties"])
    return both


def understood(value: object, schema: Schema) -> Any:
    """With "7310" as 7310 where the schema wants a number. Most tools read it so, and then they have acted on it."""
    if not schema.part:
        return value
    if isinstance(value, str) and "string" not in schema.types:
        value = _parsed(value, schema.types)
    elif type(value) is int and value in (0, 1) and schema.types - {"null"} == {"boolean"}:
        value = bool(value)
    if isinstance(value, dict):
        return {name: understood(each, schema.field(name)) for name, each in value.items()}
    if isinstance(value, list):
        return [understood(each, schema.item(position)) for position, each in enumerate(value)]
    return value


def _parsed(text: str, types: set[str]) -> object:
    for parse in (json.loads, int, float):
        with suppress(ValueError, RecursionError):
            if types & _JSON_TYPES.get(type(parsed := parse(text)), {"object"}) - {"null"}:
                return parsed
    return _TRUTHS.get(text.lower(), text) if "boolean" in types else text


def objection(schema: Schema, wanted: object, path: str) -> str | None:
    """Why no value that the schema allows could match `wanted`, as words to follow the tool's name."""
    if is_predicate(wanted) or not schema.part:
        return None
    plain = wanted.value if isinstance(wanted, enum.Enum) else wanted
    given, declared = _types_of(plain), schema.types
    if declared and given and not declared & given:
        hint = " For an argument that was left out, use MISSING." if wanted is None else ""
        return _mismatch(path, " or ".join(sorted(declared)), wanted) + hint
    forms = [form for form in schema.alternatives() if not (given and form.types) or given & form.types]
    if all("enum" in form.part or "const" in form.part for form in forms):
        choices = [choice for form in forms for choice in _choices(form.part)]
        fits = not choices or any(matches(choice, wanted, choice) for choice in choices)
        return None if fits else _mismatch(path, f"one of {choices!r}", wanted)
    found = [next(filter(None, _objections(form, plain, path)), None) for form in forms]
    return found[0] if all(found) else None


def field_objection(schema: Schema, name: str, wanted: object) -> str | None:
    """As `objection`, for one argument."""
    found = [_field_objection(form, name, wanted, "") for form in schema.alternatives()]
    return found[0] if all(found) else None


def _field_objection(form: Schema, name: str, wanted: object, path: str) -> str | None:
    part, full = form.part, f"{path}.{name}" if path else name
    properties = part.get("properties")
    # Below the top, an object that lists no properties is a free-form one.
    is_listed = isinstance(properties, dict) and bool(properties or not path)
    is_open = not is_listed or part.get("additionalProperties") not in (None, False) or "patternProperties" in part
    if not is_open and name not in (known := as_object(properties)) and not _is_conditional(form, name):
        takes = f"{path or 'It'} takes {', '.join(known) or 'no arguments'}"
        return f"has no argument {full!r}.{suggest(name, known)} {takes}."
    if wanted is MISSING:
        return f"requires {full}, but the check has it left out." if name in _required(part) else None
    return objection(form.field(name), wanted, full)


def _is_conditional(form: Schema, name: str) -> bool:
    """Whether the schema lists this argument for only some values of the others."""
    part = form.part
    dependent = as_object(part.get("dependentSchemas")) | as_object(part.get("dependencies"))
    branches = map(as_object, (part.get("then"), part.get("else"), *dependent.values()))
    return any(
        name in as_object(each.part.get("properties"))
        for branch in branches
        for each in form._at(branch).alternatives()
    )


def _objections(form: Schema, wanted: object, path: str) -> Iterator[str | None]:
    part = form.part
    if (choices := _choices(part)) and not any(matches(choice, wanted, choice) for choice in choices):
        yield _mismatch(path, f"one of {choices!r}", wanted)
    elif isinstance(wanted, Mapping):
        named = {json_key(key): each for key, each in wanted.items()}
        yield from (_field_objection(form, name, each, path) for name, each in named.items())
        if absent := [name for name in _required(part) if name not in named]:
            yield f"requires {path}.{absent[0]}, which the check leaves out. A dict has to match whole."
    elif isinstance(wanted, list | tuple | Set):
        for position, each in enumerate(wanted):
            yield objection(form.item(None if isinstance(wanted, Set) else position), each, f"{path}[{position}]")
        yield _broken_limit(part, ("minItems", "maxItems"), [None] * len(wanted), path, wanted)
    elif not isinstance(wanted, type | re.Pattern):
        yield from _value_objections(form, wanted, path)


def _value_objections(form: Schema, wanted: object, path: str) -> Iterator[str | None]:
    part = form.part
    if (kind := _FORMATS.get(as_text(part.get("format")))) is not None:
        own = next((each for each in _FORMATS.values() if isinstance(wanted, each)), kind)
        if own is not kind or (isinstance(wanted, str) and read_as(kind, wanted) is MISSING):
            yield _mismatch(path, f"a {part['format']}", wanted)
    number = float(wanted) if isinstance(wanted, decimal.Decimal) else wanted
    if isinstance(number, float) and form.types - {"null"} == {"integer"} and not number.is_integer():
        yield _mismatch(path, "integer", wanted)
    if isinstance(number, str | int | float):
        yield _broken_limit(part, _LIMITS, number, path, wanted)
    elif (own_schema := _schema_of(type(wanted))) is not None:
        # A model of another class than the tool takes.
        for name in _required(own_schema.alternatives()[0].part):
            yield _field_objection(form, name, lambda value: True, path)


def _broken_limit(part: JsonObject, keywords: tuple[str, ...], value: Any, path: str, wanted: object) -> str | None:
    limits = {name: part[name] for name in keywords if name in part and not isinstance(part[name], bool)}
    if not limits:
        return None
    from jsonschema import Draft202012Validator

    # A limit that is malformed, or a pattern in a dialect that Python lacks, rules nothing out.
    with suppress(TypeError, re.error):
        for error in Draft202012Validator(limits).iter_errors(value):
            return f"takes {path} with {error.validator} {error.validator_value!r}, but the check has {wanted!r}."
    return None


def _types_of(wanted: object) -> set[str]:
    """The JSON types that could match it, or an empty set when any could."""
    kind = wanted if isinstance(wanted, type) else type(wanted)
    if found := next((types for base, types in _JSON_TYPES.items() if issubclass(kind, base)), None):
        return found
    types = set() if (schema := _schema_of(kind)) is None else schema.types
    return types | _NUMBERS if types & _NUMBERS else types


def _schema_of(kind: type) -> Schema | None:
    if kind is type(None) or (adapter := adapter_for(kind)) is None:
        return None
    whole = adapter.json_schema()
    return Schema(whole, whole)


def _choices(part: JsonObject) -> list[object]:
    return [part["const"]] if "const" in part else part["enum"] if isinstance(part.get("enum"), list) else []


def _required(part: JsonObject) -> list[str]:
    return part["required"] if isinstance(part.get("required"), list) else []


def _mismatch(path: str, allowed: str, wanted: object) -> str:
    return f"takes {path} as {allowed}, but the check compares it to {wanted!r}."
