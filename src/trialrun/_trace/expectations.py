"""Matching the tool calls a test expects against those a model made."""

from __future__ import annotations

import difflib
import inspect
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from trialrun._core.errors import UsageError
from trialrun._core.jsonish import as_object, as_objects
from trialrun._core.messages import Tool, ToolCall
from trialrun._core.text import suggest
from trialrun._runtime.reporting import record_error

_JSON_TYPES: dict[type, set[str]] = {
    str: {"string"},
    re.Pattern: {"string"},
    bool: {"boolean"},
    int: {"integer", "number"},
    float: {"integer", "number"},
    list: {"array"},
    tuple: {"array"},
    dict: {"object"},
}


def satisfies(made: ToolCall, expected: ToolCall) -> bool:
    return made.name == expected.name and all(
        name in made.args and _value_satisfies(made.args[name], wanted) for name, wanted in expected.args.items()
    )


def _value_satisfies(value: object, wanted: object) -> bool:
    if isinstance(wanted, re.Pattern):
        return isinstance(value, str) and wanted.search(value) is not None
    if isinstance(wanted, type):
        # JSON has one kind of number, and 20.0 arrives as 20.
        kinds = (int, float) if wanted is float else wanted
        return isinstance(value, kinds) and not (isinstance(value, bool) and wanted in (int, float))
    if callable(wanted):
        if inspect.iscoroutine(answer := wanted(value)):
            answer.close()
            raise record_error(UsageError("A predicate on an argument must be a plain function, not `async def`."))
        return bool(answer)
    if isinstance(wanted, tuple):
        wanted = list(wanted)
    return wanted == value and {type(wanted), type(value)} != {bool, int}


def as_understood(call: ToolCall, offered: Sequence[Tool]) -> ToolCall:
    """With "7310" as 7310 where the schema wants a number. Most tools read it so, and then they have acted on it."""
    schema = next((tool.parameters for tool in offered if tool.name == call.name), {})
    args = dict(call.args)
    for name, value in call.args.items():
        declared = _declared_types(as_object(as_object(schema.get("properties")).get(name)))
        if isinstance(value, str) and "string" not in declared:
            with suppress(ValueError, RecursionError):
                parsed = json.loads(value)
                args[name] = parsed if declared & _JSON_TYPES.get(type(parsed), set()) else value
    return replace(call, args=args)


def first_missing_in_order(made: Sequence[ToolCall], expected: Sequence[ToolCall]) -> int | None:
    """The position of the first expected call that does not follow the ones before it."""
    remaining = iter(made)
    for position, wanted in enumerate(expected):
        if not any(satisfies(call, wanted) for call in remaining):
            return position
    return None


def match_one_to_one(made: Sequence[ToolCall], expected: Sequence[ToolCall]) -> bool:
    """Whether each expected call can have a made call to itself. Taking the first fit would miss some pairings."""
    fits = [[index for index, call in enumerate(made) if satisfies(call, wanted)] for wanted in expected]
    owners: dict[int, int] = {}

    def place(wanted: int, tried: set[int]) -> bool:
        for index in fits[wanted]:
            if index not in tried:
                tried.add(index)
                if index not in owners or place(owners[index], tried):
                    owners[index] = wanted
                    return True
        return False

    return all(place(wanted, set()) for wanted in range(len(expected)))


def require_possible(expected: ToolCall, offered: Sequence[Tool], made: Sequence[ToolCall]) -> None:
    """Refuse an expectation that could never be met: under `not`, it would pass for ever."""
    specs = [tool for tool in offered if tool.name == expected.name]
    namesakes = [call for call in made if call.name == expected.name]
    if not specs and not namesakes:
        names = sorted({tool.name for tool in offered})
        raise record_error(
            UsageError(
                f"No request offered a tool named {expected.name!r}, so this check could never be true."
                f"{suggest(expected.name, names)} Offered: {', '.join(names) or 'no tools'}. "
                f"If it is meant to be absent, write `{expected.name!r} not in trace.tool_names`."
            )
        )
    for name, wanted in expected.args.items():
        seen = [call.args[name] for call in namesakes if name in call.args]
        problems = [_argument_problem(spec, name, wanted, seen) for spec in specs]
        if problems and all(problems):
            raise record_error(UsageError(f"This check could never be true: {problems[0]}"))


def refuse_misspelling(expected: ToolCall, made: Sequence[ToolCall]) -> None:
    """Where the tools on offer are unknown, the names that were called are all there is to go by."""
    names = {call.name for call in made}
    # As `subscribe` and `unsubscribe`.
    unrelated = [name for name in names if not (name.endswith(expected.name) or expected.name.endswith(name))]
    if expected.name not in names and (close := difflib.get_close_matches(expected.name, unrelated, 1, cutoff=0.9)):
        raise record_error(
            UsageError(
                f"No call was made to {expected.name!r}. Did you mean {close[0]!r}? If these are two tools, give "
                f"tools= to from_messages(), or write `{expected.name!r} not in trace.tool_names`."
            )
        )


def _argument_problem(tool: Tool, name: str, wanted: object, seen: list[object]) -> str | None:
    properties = tool.parameters.get("properties")
    if not isinstance(properties, dict):
        return None
    if name not in properties:
        if seen or tool.parameters.get("additionalProperties"):
            return None
        known = ", ".join(properties) or "no arguments"
        return f"{tool.name} has no argument {name!r}.{suggest(name, properties)} It takes {known}."
    if any(_value_satisfies(value, wanted) for value in seen if not _is_predicate(wanted)):
        return None
    schema = as_object(properties[name])
    declared = _declared_types(schema)
    given = _JSON_TYPES.get(wanted if isinstance(wanted, type) else type(wanted))
    if declared and given and not declared & given:
        return f"{tool.name} takes {name} as {' or '.join(sorted(declared))}, but the check compares it to {wanted!r}."
    choices = schema.get("enum")
    if (
        isinstance(choices, list)
        and not _is_predicate(wanted)
        and not any(_value_satisfies(c, wanted) for c in choices)
    ):
        return f"{tool.name} takes {name} as one of {choices!r}, but the check compares it to {wanted!r}."
    return None


def _is_predicate(wanted: object) -> bool:
    return callable(wanted) and not isinstance(wanted, type)


def _declared_types(schema: dict[str, object]) -> set[str]:
    """The JSON types a schema allows, or an empty set when it does not plainly say."""
    if variants := as_objects(schema.get("anyOf")):
        each = [_declared_types(variant) for variant in variants]
        return set().union(*each) if all(each) else set()
    declared = schema.get("type")
    return {name.lower() for name in (declared if isinstance(declared, list) else [declared]) if isinstance(name, str)}
