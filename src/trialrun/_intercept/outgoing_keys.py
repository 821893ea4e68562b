"""What becomes of a request that is about to leave with one of auto mode's placeholders for its key."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import quote, urlsplit

from trialrun._protocols.hosts import LOOPBACK
from trialrun._runtime.credentials import KEY_HEADERS, Placeholder, is_placeholder, read_placeholder, real_value
from trialrun._runtime.provider_keys import BY_VARIABLE, provider_at, refused


class Outgoing(NamedTuple):
    """A header that is None is left out. `remedy` is for a request that has no key and turns out to need one."""

    url: str
    headers: dict[str, str | None]
    may_leave: bool = True
    remedy: str | None = None


def without_placeholder(url: str, headers: Mapping[str, str]) -> Outgoing | None:
    """The changes to a request, or None if it holds no such placeholder. Header names are lower-case."""
    if (placeholder := read_placeholder(" ".join([*headers.values(), url]))) is None:
        return None
    variable, text, host = placeholder.variable, str(placeholder), urlsplit(url).hostname or ""
    provider, holders = BY_VARIABLE[variable], [name for name, value in headers.items() if text in value]
    key, token = provider.key(variable), real_value(provider.token)
    bare_url = re.sub(rf"(?<=[?&])[\w-]+={re.escape(text)}&?", "", url).rstrip("?&") if text in url else url
    bare: dict[str, str | None] = dict.fromkeys(holders)
    is_meant_for_it = _is_meant_for(variable, host)
    if key and is_meant_for_it:
        with_key: dict[str, str | None] = {name: headers[name].replace(text, key) for name in holders}
        return Outgoing(url.replace(text, quote(key, safe="")), with_key)
    if any(name in headers and not is_placeholder(headers[name]) for name in KEY_HEADERS):
        return Outgoing(bare_url, bare)
    if token and is_meant_for_it:
        return Outgoing(bare_url, bare | {"authorization": f"Bearer {token}"})
    remedy = _remedy(placeholder, host, came_late=bool(key or token))
    if not placeholder.is_needed and provider_at(host) is None:
        return Outgoing(bare_url, bare, remedy=remedy)
    refused.append(variable)
    return Outgoing(url, {}, may_leave=False, remedy=remedy)


def _is_meant_for(variable: str, host: str) -> bool:
    """A client that was built before the key was loaded has also missed its base URL, or another provider's key."""
    provider = BY_VARIABLE[variable]
    if host in LOOPBACK:
        return True
    if base_url := real_value(provider.base_url):
        return re.search(rf"(?i)(?:^|//|@){re.escape(host)}(?:[:/]|$)", base_url) is not None
    # A host that is not known may be any company's that copies this provider's API.
    return provider_at(host) is provider


def _remedy(placeholder: Placeholder, host: str, *, came_late: bool) -> str:
    variable = placeholder.variable
    if came_late:
        return f"{variable} was set after the client was built, and may not be meant for {host}. Load it earlier."
    if (owner := provider_at(host)) is not None and owner is not BY_VARIABLE[variable]:
        return f"Set {owner.variables[0]} or {variable}, whichever your code reads."
    return f"Set {variable}."
