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
_SECONDS_BETWEEN_ROUNDS = 0.05
_CONNECTION_CLOSED = -32000
_METHOD_NOT_FOUND = -32601
_PARSE_ERROR = -32700
_Refusal: Any = vars(exceptions).get("MCPError") or vars(exceptions)["McpError"]


def new_session(streams: Streams) -> ClientSession:
    return ClientSession(*streams, client_info=types.Implementation(name="trialrun", version="1"))


async def shake_hands(session: ClientSession) -> JsonObject:
    """The older handshake first: early servers crash or stall on the newer probe, and nearly all new ones take both."""
    try:
        return _plain(await session.initialize())
    except _Refusal as refusal:
        if is_disconnection(refusal) or not hasattr(session, "discover"):
            raise
        try:
            return _plain(await session.discover())
        except _Refusal:
            raise refusal from None


async def list_tools(session: ClientSession) -> list[JsonObject]:
    tools: list[JsonObject] = []
    cursors: list[str | None] = [None]
    while len(cursors) <= _MOST_PAGES:
        try:
            params = None if cursors[-1] is None else types.PaginatedRequestParams(cursor=cursors[-1])
            page = _plain(await session.list_tools(params=params))
        except _Refusal as refusal:
            if refusal.error.code == _METHOD_NOT_FOUND and not tools:
                return []
            if cursors[-1] == "" and not is_disconnection(refusal):
                return tools
            raise
        except pydantic.ValidationError as error:
            wrong = "; ".join(f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()[:5])
            raise BrokenProtocolError(f"sent a list that the MCP SDK refuses whole ({wrong})") from None
        # An empty cursor is as good as any other. But some servers mean "no more" by it, and refuse it or start again.
        if cursors[-1] == "" and tools[: len(page["tools"])] == page["tools"] and page.get("nextCursor") in cursors:
            return tools
        tools += page["tools"]
        if (cursor := page.get("nextCursor")) is None:
            return tools
        if cursor in cursors:
            raise BrokenProtocolError(f"sent the cursor {cursor!r} twice, so its list of tools never ends")
        cursors.append(cursor)
    raise BrokenProtocolError(f"sent {_MOST_PAGES:,} pages and no last one, so its list of tools never ends")


async def call_tool(session: ClientSession, name: str, args: JsonObject) -> JsonObject:
    try:
        return await _final_result(session, name, args)
    except _Refusal as refusal:
        if is_disconnection(refusal) or refusal.error.code == _PARSE_ERROR:
            raise
        # Many servers refuse bad arguments this way, and a model can learn from it as from any tool error.
        return {"isError": True, "content": [{"type": "text", "text": refusal.error.message}]}


async def _final_result(session: ClientSession, name: str, args: JsonObject) -> JsonObject:
    """In the newest protocol a server may answer with its state so far, to be asked again with that."""
    if not hasattr(types, "InputRequiredResult"):
        return _plain(await session.call_tool(name, args))
    state = None
    while True:
        result = _plain(await session.call_tool(name, args, request_state=state, allow_input_required=True))
        if result.get("resultType") != "input_required":
            return result
        if wanted := result.get("inputRequests"):
            methods = ", ".join(sorted({each["method"] for each in wanted.values()}))
            raise BrokenProtocolError(f"asked for {methods}, which trialrun does not offer,")
        state = result.get("requestState")
        await anyio.sleep(_SECONDS_BETWEEN_ROUNDS)


def is_disconnection(error: BaseException) -> bool:
    if isinstance(error, anyio.ClosedResourceError | anyio.BrokenResourceError):
        return True
    if isinstance(error, vars(exceptions).get("ConnectionClosedError", ())):
        return True
    # What version 1 raises, and what a server sends as it shuts down. Servers use the code for other errors too.
    return isinstance(error, _Refusal) and (error.error.code, error.error.message) == (
        _CONNECTION_CLOSED,
        "Connection closed",
    )


def _plain(result: Any) -> JsonObject:
    """By their names on the wire, which both versions share."""
    return dict(result.model_dump(mode="json", by_alias=True))
