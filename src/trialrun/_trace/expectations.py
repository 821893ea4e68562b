"""Matching the tool calls a test expects against those a model made."""

from __future__ import annotations

import difflib
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from trialrun._core.errors import UsageError
from trialrun._core.jsonish import JsonObject, to_json
from trialrun._core.messages import Tool, ToolCall
from trialrun._core.text import shorten, suggest
from trialrun._runtime.reporting import doubt_a_pass, record_error
from trialrun._trace.missing import MISSING
from trialrun._trace.schemas import Schema, field_objection, understood
from trialrun._trace.values import is_predicate, matches, received_by


@dataclass(frozen=True)
class Made:
    """A call that a model made. `args` are as its schema has them read, and `received` as the tool got them."""

    call: ToolCall
    schema: Schema
    args: JsonObject
    received: dict[str, Any]

    @property
    def is_garbled(self) -> bool:
        return not self.args and "not a JSON object" in (self.call.error or "")

    def satisfies(self, expected: ToolCall, *, strict: bool = False) -> bool:
        """With `strict`, it must have no argument that `expected` does not name."""
        if not self.call._goes_by(expected.name) or (self.is_garbled and (strict or expected.args)):
            return False
        if strict and not self.args.keys() <= expected.args.keys():
            return False
        return all(self.has(name, wanted) for name, wanted in expected.args.items())

    def has(self, name: str, wanted: object) -> bool:
        value = self.args.get(name, MISSING)
        if matches(value, wanted, self.received.get(name, value)):
            return True
        sent = self.call.args.get(name, MISSING)
        return sent != value and bool(sent == wanted)


def as_made(call: ToolCall, offered: Sequence[Tool] = ()) -> Made:
    whole = next((tool.parameters for tool in offered if tool.name == call.name), {})
    schema = Schema(whole, whole)
    return Made(call, schema, understood(call.args, schema), received_by(call))


def first_missing_in_order(made: Sequence[Made], expected: Sequence[ToolCall]) -> int | None:
    """The position of the first expected call that does not follow the ones before it."""
    remaining = iter(made)
    for position, wanted in enumerate(expected):
        if not any(call.satisfies(wanted) for call in remaining):
            return position
    return None


def match_one_to_one(made: Sequence[Made], expected: Sequence[ToolCall], *, strict: bool) -> bool:
    """Whether each expected call can have a made call to itself. Taking the first fit would miss some pairings."""
    fits = [[at for at, call in enumerate(made) if call.satisfies(wanted, strict=strict)] for wanted in expected]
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


def require_possible(expected: ToolCall, offered: Sequence[Tool], made: Sequence[Made]) -> None:
    """Refuse an expectation that could never be met: under `not`, it would pass for ever."""
    specs = [tool for tool in offered if tool.name == expected.name]
    namesakes = [each for each in made if each.call._goes_by(expected.name)]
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
        problems = [field_objection(Schema(spec.parameters, spec.parameters), name, wanted) for spec in specs]
        if problems and all(problems) and not _was_sent(name, wanted, namesakes, specs):
            raise record_error(UsageError(f"This check could never be true: {expected.name} {problems[0]}"))


def _was_sent(name: str, wanted: object, namesakes: Sequence[Made], specs: Sequence[Tool]) -> bool:
    """A model can break its schema, and a test may look for what it did."""
    is_declared = any(Schema(spec.parameters, spec.parameters).field(name).part for spec in specs)
    if not is_declared and any(name in each.args for each in namesakes):
        return True
    return (is_declared or wanted is not MISSING) and any(each.has(name, wanted) for each in namesakes)


def question_no_match(expected: ToolCall, made: Sequence[Made]) -> None:
    """No call matched. Refuse if one cannot be read, and doubt if its tool may well have acted as on a match."""
    for each in made if expected.args else ():
        if not each.call._goes_by(expected.name):
            continue
        if each.is_garbled:
            raise record_error(
                UsageError(
                    f"Whether {expected} was called is unknown, as a call to that tool is garbled. "
                    f"{shorten(each.call.error or '', 200)} Check for the tool with no arguments, or check its `error`."
                )
            )
        likely = {name: _likely(each, name, wanted) for name, wanted in expected.args.items()}
        changed = {name: value for name, value in likely.items() if value is not MISSING}
        if changed and replace(each, args=each.args | changed, received=each.received | changed).satisfies(expected):
            name = next(iter(changed))
            sent = f"sent {name} as {each.args[name]!r}" if name in each.args else f"left {name} out"
            doubt_a_pass(
                f"The check for {expected} is false because the model {sent}, but the tool may take that for "
                f"{changed[name]!r}. Check for {name}={each.args.get(name, MISSING)!r} as well, or leave "
                "the argument out of the check."
            )


def _likely(made: Made, name: str, wanted: object) -> object:
    """The default of an argument that was left out, or the text or number that was meant by the other."""
    schema, value = made.schema.field(name), made.args.get(name, MISSING)
    if isinstance(wanted, re.Pattern) and type(value) in (int, float):
        return to_json(value)
    if is_predicate(wanted) or isinstance(wanted, type) or wanted is MISSING:
        return MISSING
    if value is MISSING:
        return schema.part.get("default", MISSING)
    if made.call.error is None and name not in made.received:
        if isinstance(wanted, str) and type(value) in (int, float):
            return to_json(value)
        if isinstance(value, str) and type(wanted) in (int, float):
            with suppress(ValueError):
                return int(value) if value.isdigit() else float(value)
    return MISSING


def refuse_misspelling(expected: ToolCall, made: Sequence[Made]) -> None:
    """Where the tools on offer are unknown, the names that were called are all there is to go by."""
    names = {each.call.name for each in made}
    # As `subscribe` and `unsubscribe`.
    unrelated = [name for name in names if not (name.endswith(expected.name) or expected.name.endswith(name))]
    if expected.name not in names and (close := difflib.get_close_matches(expected.name, unrelated, 1, cutoff=0.9)):
        raise record_error(
            UsageError(
                f"No call was made to {expected.name!r}. Did you mean {close[0]!r}? If these are two tools, give "
                f"tools= to from_messages(), or write `{expected.name!r} not in trace.tool_names`."
            )
        )
