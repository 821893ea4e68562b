"""Sending a child's request on to the parent's provider, with the parent's key in the place of the child's."""

from __future__ import annotations

import asyncio
import functools
import re
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from trialrun._core.errors import CassetteMiss, NotMeasuredError, ProviderError, UsageError
from trialrun._core.redaction import redact
from trialrun._core.text import printable
from trialrun._intercept.bypass import bypassing
from trialrun._intercept.gateway.environment import CHILDS_KEY, parents_settings
from trialrun._intercept.gateway.incoming import Incoming
from trialrun._intercept.gateway.providers import BEDROCK, Provider, Settings
from trialrun._intercept.httpx_responses import AsyncBody, was_connected, wire_response
from trialrun._pipeline.faults import as_network_errors
from trialrun._pipeline.wire import Address, WireResponse
from trialrun._protocols.routes import Route, on_the_wire
from trialrun._runtime import aws
from trialrun._runtime.credentials import KEY_HEADERS, is_placeholder

if TYPE_CHECKING:
    import ssl

    import httpx2

# In seconds. The child's own limit is usually shorter, and ends the call by ending its connection.
_TIMEOUTS = {"connect": 10.0, "read": 600.0, "write": 600.0, "pool": None}
# These are about one connection, the body's encoding, the child's signature, or where a proxy should send a request.
_NOT_SENT_ON = re.compile(
    r"host|connection|keep-alive|te|trailer|transfer-encoding|upgrade|http2-settings|expect|proxy-.*|forwarded"
    r"|content-(?:length|encoding)|accept-encoding|x-amz-(?:date|security-token|content-sha256)"
    r"|x-(?:forwarded-.*|original-url|rewrite-url|http-method-override)"
)
_REGION_IN_SIGNATURE = r"Credential=[^/]+/\d{8}/([a-z]{2,4}(?:-[a-z]+)+-\d+)/"


class Clients:
    """One gateway's connections to providers. A replay makes none, and does not load the library."""

    def __init__(self) -> None:
        self._by_scheme: dict[bool, httpx2.AsyncClient] = {}

    def for_url(self, url: str) -> httpx2.AsyncClient:
        import httpx2

        if (is_plain := url.startswith("http:")) not in self._by_scheme:
            limits = httpx2.Limits(max_connections=None, max_keepalive_connections=100)
            self._by_scheme[is_plain] = httpx2.AsyncClient(limits=limits, verify=_tls(is_plain=is_plain))
        return self._by_scheme[is_plain]

    async def close(self) -> None:
        for client in self._by_scheme.values():
            await client.aclose()


@functools.cache
def _tls(*, is_plain: bool) -> ssl.SSLContext:
    """Loading the certificates is slow. A client for plain HTTP gets none, so it can trust no server."""
    import ssl

    import httpx2

    return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if is_plain else httpx2.create_ssl_context()


def likely_url(provider: Provider, target: str, settings: Settings) -> str:
    """For prices and `llm_record_urls`. A replay needs no address, so here a missing or bad one is no error."""
    with suppress(UsageError):
        if base := provider.base_url(settings) or provider.usual_address:
            return provider.url(base, target)
    return ""


def with_route(incoming: Incoming, old: Route, new: Route) -> Incoming:
    url, content = on_the_wire(incoming.url, incoming.content, old, new)
    return incoming.at(url)._replace(content=content, route=new)


class Forwarding:
    """It never follows a redirect, which could take the key to another host."""

    is_blocking = False

    def __init__(self, incoming: Incoming, clients: Clients, *, has_a_cassette: bool) -> None:
        self._has_a_cassette = has_a_cassette
        self._incoming = incoming
        self._clients = clients
        self._settings = parents_settings()
        self._address = Address("", {})
        self.response: WireResponse | None = None

    @property
    def url(self) -> str:
        return likely_url(self._incoming.provider, self._incoming.target, self._settings)

    async def address(self) -> Address:
        incoming, provider, settings = self._incoming, self._incoming.provider, self._settings
        headers = {name: value for name, value in incoming.headers.items() if _is_sent_on(name, value)}
        headers |= provider.custom_headers(settings)
        own_url = provider.base_url(settings)
        if provider is BEDROCK:
            # Signing in may take a request, or a program, of its own.
            self._address = await asyncio.to_thread(_signed_again, incoming, own_url, headers, settings)
            return self._address
        if (base := own_url or provider.usual_address) is None:
            raise self._cannot_send("no address to send it to", provider.addresses[0])
        if keys := provider.key_headers(settings):
            headers |= keys
        elif own_url is not None:
            # A server of the user's own may need no key, or a token that the child has signed in for.
            headers |= {name: key for name in KEY_HEADERS if _is_real(key := incoming.headers.get(name, ""))}
        elif provider.needs_a_key:
            raise self._cannot_send("no API key to make it with", next(iter(provider.keys)))
        self._address = Address(provider.url(base, incoming.target), headers)
        return self._address

    async def send(self) -> WireResponse:
        import httpx2

        (url, headers), incoming = self._address, self._incoming
        raw = [(name.encode("latin-1"), value.encode("latin-1", "replace")) for name, value in headers.items()]
        with as_network_errors(), bypassing():
            request = httpx2.Request(
                incoming.method, url, headers=raw, content=incoming.content, extensions={"timeout": _TIMEOUTS}
            )
            response = await self._clients.for_url(url).send(request, stream=True, follow_redirects=False)
        # vcrpy and pytest-httpx answer in the place of the library's transport, with no connection.
        self.response = wire_response(response, _Body(response), is_stubbed=not was_connected(response))
        return self.response

    def rewritten(self, old: Route, new: Route) -> tuple[Forwarding, str]:
        self._incoming = with_route(self._incoming, old, new)
        return self, self.url

    def explain_refusal(self, error: ProviderError) -> None:
        """A child that reads its key from a file works by itself, so a wrong key would be looked for in vain."""
        keys = self._incoming.provider.keys
        if (
            keys
            and self.response is not None
            and not any(name.lower() in KEY_HEADERS for name in self._address.headers)
        ):
            error.add_note(f"No API key was sent. Set {next(iter(keys))} in the process that opens the gateway.")

    def _cannot_send(self, lack: str, variable: str) -> NotMeasuredError:
        message = (
            f"A child's request to {self._incoming.route.model or self._incoming.provider.name} isn't recorded, and "
            f"there is {lack}. Set {variable} in the process that opens the gateway."
        )
        message = printable(redact(message))
        return CassetteMiss(message) if self._has_a_cassette else ProviderError(message, status=401)


def _signed_again(incoming: Incoming, own_url: str | None, headers: dict[str, str], settings: Settings) -> Address:
    """The child's signature is for the gateway's address, and made with a placeholder. It names the child's region."""
    named = re.search(_REGION_IN_SIGNATURE, incoming.headers.get("authorization", ""))
    region, key = named[1] if named else None, settings.get(aws.API_KEY_VARIABLE, "").strip()
    with bypassing():
        url = (own_url or aws.regional_url(region)) + incoming.target
        return Address(
            url, aws.signed(incoming.method, url, headers, incoming.content, key, region=region, environment=settings)
        )


def _is_sent_on(name: str, value: str) -> bool:
    return name not in KEY_HEADERS and not _NOT_SENT_ON.fullmatch(name) and _is_real(value)


def _is_real(value: str) -> bool:
    return bool(value) and CHILDS_KEY not in value and not is_placeholder(value)


class _Body(AsyncBody):
    def __init__(self, response: Any) -> None:
        with as_network_errors():
            super().__init__(response)

    async def read(self) -> bytes | None:
        with as_network_errors():
            return await super().read()
