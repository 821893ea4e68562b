"""Keys in bodies: those that a request carries for a service such as a search index, and those that a reply issues."""

from __future__ import annotations

import re
from typing import Any

from trialrun._core.jsonish import as_object, as_text
from trialrun._core.redaction import is_credential_name, is_query_credential, note_secrets
from trialrun._protocols.codec import Fields
from trialrun._protocols.routes import SHARED_FIELDS

# OAuth's (RFC 6749, section 5.1), and that of OpenAI's realtime and ChatKit sessions.
_ISSUED_IN = ("access_token", "refresh_token", "id_token", "client_secret")
# The short-lived keys of OpenAI and Gemini come under ordinary names, and are known by their start.
_ISSUED_AS = {"value": "ek_", "name": "auth_tokens/"}
# Where OpenAI and Anthropic take the address of a hosted MCP server. Many servers want their key in it.
_URL_FIELDS = ("server_url", "url")
_BLANK = "<<credential>>"


def blank_credentials(
    value: Any, fields: Fields = SHARED_FIELDS, *, is_secret: bool = False, in_urls: bool = True
) -> Any:
    """A copy without them. In the conversation and in a schema, a field named "password" is the user's own data."""
    if isinstance(value, list):
        return [blank_credentials(item, fields, is_secret=is_secret, in_urls=in_urls) for item in value]
    if isinstance(value, dict):
        return {
            name: item
            if name in fields.conversation or name == "properties"
            else _blank_in_url(item)
            if in_urls and name in _URL_FIELDS and isinstance(item, str) and not is_secret
            else blank_credentials(item, fields, is_secret=is_secret or _is_credential(name, item), in_urls=in_urls)
            for name, item in value.items()
        }
    if not (is_secret and isinstance(value, str)):
        return value
    return _blank(value)


def _blank(secret: str) -> str:
    note_secrets(word for word in secret.split()[-1:] if any(map(str.isdigit, word)))
    return _BLANK


def _blank_in_url(url: str) -> str:
    def in_query(pair: re.Match[str]) -> str:
        # Tavily's and Exa's servers call theirs tavilyApiKey and exaApiKey.
        is_secret = is_query_credential(pair[1]) or pair[1].endswith("ApiKey")
        return f"{pair[1]}={_blank(pair[2])}" if is_secret else pair[0]

    url = re.sub(r"^(\w+://[^/?#:]*:)([^/?#]*)@", lambda login: f"{login[1]}{_blank(login[2])}@", url)
    return re.sub(r"(?<=[?&])([\w-]+)=([^&#]*)", in_query, url)


def note_issued_credentials(reply: object) -> None:
    fields = as_object(reply)
    note_secrets(as_text(as_object(fields.get(name)).get("value") or fields.get(name)) for name in _ISSUED_IN)
    note_secrets(key for name, start in _ISSUED_AS.items() if (key := as_text(fields.get(name))).startswith(start))


def _is_credential(name: str, value: object) -> bool:
    return name in ("headers", "authentication") or (isinstance(value, str) and is_credential_name(name))
