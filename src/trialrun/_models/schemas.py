"""Turning a JSON schema into the strict subset that providers can enforce.

What is dropped goes into the description, so the model still reads it. The reply is validated against the full type.
"""

from __future__ import annotations

from trialrun._core.jsonish import JsonObject, as_object, to_json, without

WRAPPER = "value"
_KEPT = ("type", "description", "enum", "required", "$ref")
_NOT_WORTH_SAYING = ("title", "discriminator", "additionalProperties")


class _NotExpressibleError(Exception):
    """The type has open-ended keys, an `Any`, or a fixed-length tuple."""


def as_object_schema(schema: JsonObject) -> tuple[JsonObject, bool]:
    """A schema whose root is an object, as providers require, and whether the value had to be wrapped in one."""
    definitions = {"$defs": schema["$defs"]} if "$defs" in schema else {}
    root = without(schema, "$defs")
    if "$ref" in root:
        root = _target(root, definitions.get("$defs", {}))
    if root.get("type") == "object":
        return root | definitions, False
    return {"type": "object", "properties": {WRAPPER: root}, "required": [WRAPPER], **definitions}, True


def to_strict(schema: JsonObject) -> JsonObject | None:
    definitions = as_object(schema.get("$defs"))
    try:
        strict = _strict(without(schema, "$defs"))
        return strict | ({"$defs": {name: _strict(each) for name, each in definitions.items()}} if definitions else {})
    except _NotExpressibleError:
        return None


def _target(reference: JsonObject, definitions: JsonObject) -> JsonObject:
    return as_object(definitions[reference["$ref"].rpartition("/")[2]]) | without(reference, "$ref")


def _strict(schema: object) -> JsonObject:
    if not isinstance(schema, dict) or "prefixItems" in schema or "allOf" in schema:
        raise _NotExpressibleError
    rest = without(schema, *_KEPT, *_NOT_WORTH_SAYING)
    strict = {name: schema[name] for name in _KEPT if name in schema}
    if "const" in rest:
        strict["enum"] = [rest.pop("const")]
    if variants := rest.pop("anyOf", None) or rest.pop("oneOf", None):
        strict["anyOf"] = [_strict(variant) for variant in variants]
    if schema.get("type") == "array":
        strict["items"] = _strict(rest.pop("items", None))
    if schema.get("type") == "object":
        if "properties" not in rest or schema.get("additionalProperties"):
            raise _NotExpressibleError
        properties = {name: _strict(field) for name, field in rest.pop("properties").items()}
        strict |= {"properties": properties, "required": list(properties), "additionalProperties": False}
    if not strict.keys() & {"type", "enum", "anyOf", "$ref"}:
        raise _NotExpressibleError
    if rest:
        notes = ", ".join(f"{name}: {to_json(value)}" for name, value in rest.items())
        strict["description"] = f"{strict.get('description', '')} ({notes})".strip()
    if "$ref" in strict and len(strict) > 1:
        # OpenAI allows nothing beside a $ref.
        return {"anyOf": [{"$ref": strict["$ref"]}], **without(strict, "$ref", "type")}
    return strict
