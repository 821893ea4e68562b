"""Keys that a request's body carries for other services, such as a remote MCP server or a search index."""

from __future__ import annotations

from typing import Any

from trialrun._core.redaction import is_credential_name, note_secrets
from trialrun._protocols.codec import Fields
from trialrun._protocols.routes import SHARED_FIELDS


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


def _is_credential(name: str, value: object) -> bool:
    return name in ("headers", "authentication") or (isinstance(value, str) and is_credential_name(name))
