"""Keys in bodies: those that a request carries for a service such as a search index, and those that a reply issues."""

from __future__ import annotations

from typing import Any

from trialrun._core.jsonish import as_object, as_text
from trialrun._core.redaction import is_credential_name, note_secrets
from trialrun._protocols.codec import Fields
from trialrun._protocols.routes import SHARED_FIELDS

# OAuth's (RFC 6749, section 5.1), and that of OpenAI's realtime and ChatKit sessions.
_ISSUED_IN = ("access_token", "refresh_token", "id_token", "client_secret")
# The short-lived keys of OpenAI and Gemini come under ordinary names, and are known by their start.
_ISSUED_AS = {"value": "ek_", "name": "auth_tokens/"}


def blank_credentials(value: Any, fields: Fields = SHARED_FIELDS, *, is_secret: bool = False) -> Any:
    """A copy without them. In the conversation and in a schema, a field named "password" is the user's own data."""
    if isinstance(value, list):
        return [blank_credentials(item, fields, is_secret=is_secret) for item in value]
    if isinstance(value, dict):
        return {
            name: item
            if name in fields.conversation or name == "properties"
            else blank_credentials(item, fields, is_secret=is_secret or _is_credential(name, item))
            for name, item in value.items()
        }
    if not (is_secret and isinstance(value, str)):
        return value
    note_secrets(word for word in value.split()[-1:] if any(map(str.isdigit, word)))
    return "<<credential>>"


def note_issued_credentials(reply: object) -> None:
    fields = as_object(reply)
    note_secrets(as_text(as_object(fields.get(name)).get("value") or fields.get(name)) for name in _ISSUED_IN)
    note_secrets(key for name, start in _ISSUED_AS.items() if (key := as_text(fields.get(name))).startswith(start))


def _is_credential(name: str, value: object) -> bool:
    return name in ("headers", "authentication") or (isinstance(value, str) and is_credential_name(name))
