"""Telling the user's own HTTP stubs from a provider. A recorded stub would go on answering after it was edited."""

from __future__ import annotations

import sys
from typing import Any


def will_be_stubbed(httpx: Any, transport: Any, request: Any) -> bool:
    """Whether `MockTransport` or respx is going to answer."""
    if isinstance(transport, httpx.MockTransport):
        return True
    if httpx.__name__ != "httpx" or (respx := sys.modules.get("respx.mocks")) is None:
        return False
    routers = [router for mocker in respx.Mocker.registry.values() for router in mocker.routers]
    routes = (route for router in routers for route in router.routes)
    # Route.match would run the route's side effect.
    route = next((route for route in routes if not route.pattern or route.pattern.match(request)), None)
    return route is not None and not route.is_pass_through


def was_stubbed(httpx: Any, transport: Any, response: Any) -> bool:
    """Whether the library's network transport answered with no connection, as it does under pytest-httpx."""
    uses_network = type(transport) in (httpx.HTTPTransport, httpx.AsyncHTTPTransport)
    return uses_network and not was_connected(response)


def was_connected(response: Any) -> bool:
    return "network_stream" in response.extensions
