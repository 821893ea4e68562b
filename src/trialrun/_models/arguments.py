"""Checking what a `Model` is given, before any call is paid for."""

from __future__ import annotations

import json
from typing import Any

from trialrun._core.errors import UsageError
from trialrun._core.jsonish import JsonObject, to_json
from trialrun._core.messages import Message, Messages, to_messages
from trialrun._core.numbers import check_number
from trialrun._core.text import suggest

_CALL_OPTIONS = ("user", "system", "messages", "returns", "temperature", "max_tokens", "extra")
_KNOWN = frozenset(_CALL_OPTIONS)


def known_arguments(method: str, options: JsonObject) -> JsonObject:
    if not options.keys() <= _KNOWN:
        unknown = [name for name in options if name not in _KNOWN]
        raise TypeError(
            f"{method}() has no argument {unknown[0]!r}.{suggest(unknown[0], _CALL_OPTIONS)} "
            f"It takes {', '.join(_CALL_OPTIONS)}. A provider's own parameter goes in extra=."
        )
    return options


def conversation_of(system: str | None, messages: Messages | None, user: str | None) -> list[Message]:
    for name, text in (("system", system), ("user", user)):
        if text is not None and not isinstance(text, str):
            raise UsageError(f"{name} must be text, not {type(text).__name__}. Pass a conversation as messages=.")
    conversation = [Message("system", system)] if system else []
    conversation += to_messages(messages) if messages else ()
    if user is not None:
        return [*conversation, Message("user", user)]
    if all(message.role == "system" for message in conversation):
        raise UsageError("There is nothing to reply to. Pass user= or messages=.")
    return conversation


def checked_options(**given: Any) -> JsonObject:
    options = {}
    for name, value in given.items():
        if value is None:
            continue
        options[name] = value
        if name in ("base_url", "api_key"):
            if not isinstance(value, str):
                raise UsageError(f"{name} must be a string, not {type(value).__name__}.")
        elif name == "extra":
            try:
                options[name] = json.loads(to_json(dict(value)))
            except (TypeError, ValueError) as error:
                raise UsageError(f"extra must be a dict that can be sent as JSON: {error}.") from None
        else:
            check_number(name, value, whole=name in ("retries", "max_tokens"), zero=name in ("retries", "temperature"))
    return options
