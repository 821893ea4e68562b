"""The three requests trialrun makes, on either major version of the SDK. Answers come back as plain JSON."""

from __future__ import annotations

from typing import Any

import anyio
import pydantic
from mcp import ClientSession, types
from mcp.shared import exceptions

from trialrun._agents.servers.transport import BrokenProtocolError, Streams
from trialrun._core.jsonish import JsonObject

_MOST_PAGES = 1000
_CONNECTION_CLOSED = -32000
_METHOD_NOT_FOUND = -32601
_Refusal: Any = vars(exceptions).get("MCPError") or vars(exceptions)["McpError"]


def new_session(streams: Streams) -> ClientSession:
    return ClientSession(*streams, client_info=types.Implementation(name="trialrun", version="1"))


async def shake_hands(session: ClientSession) -> None:
    """The older handshake first: early servers crash or stall on the newer probe, and nearly all new ones take both."""
    try:
        await session.initialize()
    except _Refusal as refusal:
        if is_disconnection(refusal) or not hasattr(session, "discover"):
            raise
        try:
            await session.discover()
        except _Refusal:
            raise refusal from None


async def list_tools(session: ClientSession) -> list[JsonObject]:
    tools: list[JsonObject] = []
    cursors: list[str | None] = [None]
    while len(cursors) <= _MOST_PAGES:
        try:
            params = types.PaginatedRequestParams(cursor=cursors[-1]) if cursors[-1] else None
            page = _plain(await session.list_tools(params=params))
        except _Refusal as refusal:
            if refusal.error.code == _METHOD_NOT_FOUND and not tools:
                return []
            raise
        except pydantic.ValidationError as error:
            wrong = "; ".join(f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()[:5])
            raise BrokenProtocolError(f"sent a list that the MCP SDK refuses whole ({wrong})") from None
        tools += page["tools"]
        if not (cursor := page.get("nextCursor")):
            return tools
        if cursor in cursors:
            raise BrokenProtocolError(f"sent the cursor {cursor!r} twice, so its list of tools never ends")
        cursors.append(cursor)
    raise BrokenProtocolError(f"sent {_MOST_PAGES:,} pages and no last one, so its list of tools never ends")


async def call_tool(session: ClientSession, name: str, args: JsonObject) -> JsonObject:
    try:
        return _plain(await session.call_tool(name, args))
    except _Refusal as refusal:
        if is_disconnection(refusal):
            raise
        # Many servers refuse bad arguments this way, and a model can learn from it as from any tool error.
        return {"isError": True, "content": [{"type": "text", "text": refusal.error.message}]}


def is_disconnection(error: BaseException) -> bool:
    if isinstance(error, anyio.ClosedResourceError | anyio.BrokenResourceError):
        return True
    if closed := vars(exceptions).get("ConnectionClosedError"):
        return isinstance(error, closed)
    # Servers use this code for errors of their own too.
    return isinstance(error, _Refusal) and (error.error.code, error.error.message) == (
        _CONNECTION_CLOSED,
        "Connection closed",
    )


def _plain(result: Any) -> JsonObject:
    """By their names on the wire, which both versions share."""
    return dict(result.model_dump(mode="json", by_alias=True))
