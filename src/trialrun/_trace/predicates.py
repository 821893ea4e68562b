"""Asking a test's predicate about an argument.

It may be written for the JSON that the model sent or for the value that the tool received, and on the other one it
can be wrong without raising.
"""

from __future__ import annotations

import dis
import enum
import inspect
from collections.abc import Callable, Iterator, Mapping, Set
from typing import Any

from trialrun._core.errors import TrialrunError, UsageError
from trialrun._core.text import shorten
from trialrun._runtime.reporting import doubt, record_error

Predicate = Callable[[Any], object]

JSON_CLASSES = (str, int, float, bool, type(None), list, dict)


def holds(predicate: Predicate, sent: object, received: object) -> bool:
    if received == sent and not _classes_in(received):
        received = _as_member(predicate, sent)
        if received is sent:
            return _ask(predicate, sent)
    try:
        of_sent = _ask(predicate, sent)
    except (TypeError, AttributeError):
        return _ask(predicate, received)
    try:
        of_received = _ask(predicate, received)
    except TrialrunError:
        raise
    except Exception:
        return of_sent
    if of_sent == of_received or _is_written_for(predicate, _classes_in(received)):
        return of_received
    doubt(
        f"A predicate is {of_sent} for {shorten(repr(sent), 80)}, which the model sent, and {of_received} for "
        f"{shorten(repr(received), 80)}, which the tool received. The check went by the first. Compare with a value "
        "or a pattern instead."
    )
    return of_sent


def _ask(predicate: Callable[[Any], object], value: object) -> bool:
    if inspect.iscoroutine(answer := predicate(value)):
        answer.close()
        raise record_error(UsageError("A predicate on an argument must be a plain function, not `async def`."))
    return bool(answer)


def _as_member(predicate: Predicate, sent: object) -> object:
    """What another agent's tool gets is unknown, but `r is Reason.FRAUD` can only be about a member of that enum."""
    for used in _variables(predicate).values():
        kind = used if isinstance(used, type) else type(used)
        if issubclass(kind, enum.Enum) and _is_written_for(predicate, {kind}):
            return next((member for member in kind if member.value == sent), sent)
    return sent


def _is_written_for(predicate: Predicate, classes: set[type]) -> bool:
    """Whether it names these classes or values of them, and nothing that could turn one into JSON, as `.value` does."""
    if not inspect.isfunction(predicate):
        return False
    code, variables = predicate.__code__, _variables(predicate)
    own_names = {name for kind in classes for name in (kind.__name__, *getattr(kind, "__members__", ()))}
    values = [value for value in variables.values() if not inspect.ismodule(value)]
    used = [{value} if isinstance(value, type) else _classes_in(value) for value in values]
    return (
        bool(used or own_names & {*code.co_names})
        and all(each and each <= classes for each in used)
        and {*code.co_names} <= {*variables, *own_names, "isinstance"}
        and not any(map(inspect.iscode, code.co_consts))
        and not any(step.opname.startswith("FORMAT") for step in dis.get_instructions(code))
    )


def _variables(predicate: Predicate) -> dict[str, object]:
    if not inspect.isfunction(predicate):
        return {}
    found = inspect.getclosurevars(predicate)
    return {**found.globals, **found.nonlocals}


def _classes_in(value: object) -> set[type]:
    """Those that JSON does not have, at any depth."""
    return {type(each) for each in _within(value, set())}.difference(JSON_CLASSES)


def _within(value: object, seen: set[int]) -> Iterator[object]:
    if id(value) in seen:
        return
    seen.add(id(value))
    yield value
    is_record = hasattr(type(value), "model_fields") or hasattr(value, "__dataclass_fields__")
    parts = getattr(value, "__dict__", {}) if is_record else value
    if isinstance(parts, Mapping | list | tuple | Set):
        for part in [*parts, *parts.values()] if isinstance(parts, Mapping) else parts:
            yield from _within(part, seen)
