"""Using a server's tools, resources and prompts with no model."""

from __future__ import annotations

import math
from collections.abc import Callable, Coroutine, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from trialrun._agents.servers.arguments import as_sent, unsendable
from trialrun._agents.servers.content import with_result
from trialrun._agents.servers.prompts import PromptMessages, ServerPrompt, listed_prompt, messages_of
from trialrun._agents.servers.resources import Resource, ResourceContents, contents_of, listed_resource
from trialrun._core.checks import explain_if_asserted
from trialrun._core.errors import MCPServerError, UsageError
from trialrun._core.jsonish import JsonObject, as_object, as_text, to_json
from trialrun._core.messages import NamedList, Tool, ToolCall
from trialrun._core.text import shorten, suggest
from trialrun._runtime.awaiting import MustAwait, offload, run_blocking
from trialrun._runtime.context import current_journal
from trialrun._runtime.reporting import doubt, doubt_a_pass, record_error
from trialrun._trace.schemas import Schema, field_objection

if TYPE_CHECKING:
    from trialrun._agents.servers.session import Session

ToolCall._doubt, ToolCall._explain = doubt_a_pass, explain_if_asserted


class Connection:
    """An open session, with the server's tools as the user wants them described."""

    def __init__(
        self, session: Session, label: str, descriptions: Mapping[str, str], allow_writes: Sequence[str] | None
    ) -> None:
        self.session = session
        self.label = label
        self._descriptions = descriptions
        self._allow_writes = allow_writes
        self._names: list[str] = []
        self._has_checked_options = False
        self._listed_for: object = None
        # The tools as the server last sent them.
        self.listed: list[JsonObject] = []

    async def list_tools(self) -> list[Tool]:
        self.listed = listed = await self._list("tools/list", "tools")
        self._names = [tool["name"] for tool in listed]
        self._listed_for = current_journal()
        # Once, as a tool may be withdrawn later.
        if not self._has_checked_options:
            for name in self._descriptions:
                self._require(name, self._names, "tool", "descriptions= names")
            for name in self._allow_writes or ():
                self._require(name, self._names, "tool", "The tools allowed to write include")
            self._has_checked_options = True
        return NamedList(
            Tool(
                tool["name"],
                self._descriptions.get(tool["name"], as_text(tool.get("description"))),
                as_object(tool.get("inputSchema")),
            )
            for tool in listed
        )

    def may_run(self, name: str) -> bool:
        """For an agent. A call by hand is the user's own doing."""
        if self._allow_writes is None or name in self._allow_writes:
            return True
        hints = [as_object(tool.get("annotations")).get("readOnlyHint") for tool in self.listed if tool["name"] == name]
        return bool(hints) and all(hint is True for hint in hints)

    async def call(self, call: ToolCall, within: float = math.inf) -> ToolCall:
        return with_result(call, await self.raw_call(call, within))

    async def raw_call(self, call: ToolCall, within: float = math.inf) -> JsonObject:
        if problem := unsendable(call.args):
            return _tool_error(f"Invalid arguments. {problem}")
        params = {"name": call.name, "arguments": call.args}
        result = await self.session.request("tools/call", params, f"during the call to {call.name}", within)
        # Many servers refuse bad arguments this way, and a model can learn from it as from any tool error.
        return _tool_error(result["error"]["message"]) if "error" in result else result

    async def call_by_hand(self, name: str, args: Mapping[str, Any] | None) -> ToolCall:
        plain = _arguments(name, args)
        # A recorded server must get the same requests in a test, whichever tests shared this client before.
        if name not in self._names or self._listed_for is not current_journal():
            await self.list_tools()
        self._require(name, self._names, "tool", "call_tool() was given")
        schema = next(as_object(tool.get("inputSchema")) for tool in self.listed if tool["name"] == name)
        done = await self.call(ToolCall(name, plain))
        _question_unknown_arguments(done, schema)
        return replace(done, _failed_by_hand=not done)

    async def list_resources(self) -> list[Resource]:
        fixed = await self._list("resources/list", "resources")
        return NamedList(
            map(listed_resource, fixed + await self._list("resources/templates/list", "resourceTemplates"))
        )

    async def read_resource(self, uri: object) -> ResourceContents:
        if isinstance(uri, Resource) and uri.is_template:
            raise UsageError(f"{uri.uri} is a template. Give read_resource() that URI with its variables filled in.")
        wanted = uri.uri if isinstance(uri, Resource) else str(uri)
        if problem := unsendable({"The URI": wanted}):
            raise UsageError(f"read_resource() was given {wanted!a}. {problem}")
        result = await self.session.request("resources/read", {"uri": wanted}, f"while reading {shorten(wanted, 200)}")
        try:
            contents = contents_of(wanted, result)
        except ValueError:
            message = f"The MCP server {self.label} sent a blob that is not base64 for {wanted}."
            raise record_error(MCPServerError(message)) from None
        # Only afterwards, as a server need not list a resource that a tool's result links to.
        if not contents:
            listed = await self.list_resources()
            if not any(resource._may_be(wanted) for resource in listed):
                answer = f" It answered: {shorten(str(contents.error), 200)}"
                self._require(wanted, [each.uri for each in listed], "resource", "read_resource() was given", answer)
        return contents

    async def list_prompts(self) -> list[ServerPrompt]:
        return NamedList(map(listed_prompt, await self._list("prompts/list", "prompts")))

    async def get_prompt(self, name: str, args: Mapping[str, Any] | None) -> PromptMessages:
        given = {key: value for key, value in _arguments(name, args).items() if value is not None}
        prompts = {prompt.name: prompt for prompt in await self.list_prompts()}
        self._require(name, list(prompts), "prompt", "get_prompt() was given")
        for key in given:
            # Most servers would ignore it.
            self._require(key, list(prompts[name].arguments), "argument", "get_prompt() was given", of=f"{name} on ")
        # The protocol carries only text.
        texts = {key: value if isinstance(value, str) else to_json(value) for key, value in given.items()}
        when = f"while filling in the prompt {name}"
        return messages_of(name, await self.session.request("prompts/get", {"name": name, "arguments": texts}, when))

    async def _list(self, method: str, field: str) -> list[JsonObject]:
        kind = method.partition("/")[0]
        # No host would ask a server that has not declared them, and some such servers never answer.
        if kind != "tools" and as_object(self.session.greeting.get("capabilities")).get(kind) is None:
            return []
        return list((await self.session.request(method, {}, f"while listing its {kind}"))[field])

    def _require(self, name: str, known: list[str], kind: str, culprit: str, more: str = "", of: str = "") -> None:
        """The server would answer a misspelt name with an error, which `assert call.error` would take for a refusal."""
        if name not in known:
            raise record_error(
                UsageError(
                    f"{culprit} {name!r}, but {of}{self.label} has no such {kind}.{suggest(str(name), known)} "
                    f"It has {shorten(', '.join(known), 1000) or f'no {kind}s'}.{more}"
                )
            )


def _arguments(name: str, args: Mapping[str, Any] | None) -> JsonObject:
    try:
        return as_sent(args or {})
    except ValueError as error:
        raise UsageError(f"The arguments for {name} must be a dict that can be sent as JSON: {error}") from None


def _question_unknown_arguments(call: ToolCall, schema: JsonObject) -> None:
    """Most servers ignore one, so a misspelt or renamed argument is not tested, or its absence passes for a refusal."""
    if not call and schema.get("additionalProperties") is False:
        # The server keeps its promise to refuse them, which may be what is being tested.
        return
    for name in call.args:
        if problem := field_objection(Schema(schema, schema), name, lambda _: True):
            doubt(f"In call_tool(), {call.name} {problem} The server may have ignored it.")


def _tool_error(text: str) -> JsonObject:
    return {"isError": True, "content": [{"type": "text", "text": text}]}


class Client:
    def __init__(self, _connection: Connection) -> None:
        self._connection = _connection

    @property
    def instructions(self) -> str | None:
        """What the server tells its hosts about its use. `Agent` sends that only if you put it in `system_prompt`."""
        return self._connection.session.instructions

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self._connection.label}>"


class MCPClient(Client):
    """What `with server.connect()` gives. `Agent(mcp_servers=)` takes one too, and leaves it open."""

    def list_tools(self) -> list[Tool]:
        """Every tool, with `name`, `description` and `parameters`, its JSON schema."""
        return run_blocking(self._connection.list_tools())

    def call_tool(self, name: str, args: Mapping[str, Any] | None = None) -> ToolCall:
        """The finished call. If the tool failed, it is falsy, `error` says why, and nothing is raised."""
        return run_blocking(self._connection.call_by_hand(name, args))

    def list_resources(self) -> list[Resource]:
        """Every resource, and then every template. `in` finds one by its URI or its name."""
        return run_blocking(self._connection.list_resources())

    def read_resource(self, uri: str | Resource) -> ResourceContents:
        """Its `text` or `blob`. If the server refused, it is falsy, `error` says why, and nothing is raised."""
        return run_blocking(self._connection.read_resource(uri))

    def list_prompts(self) -> list[ServerPrompt]:
        """Every prompt, with `name`, `description` and `arguments`."""
        return run_blocking(self._connection.list_prompts())

    def get_prompt(self, name: str, args: Mapping[str, Any] | None = None) -> PromptMessages:
        """Its `messages`, for `Agent.run`. If the server refused, it is falsy and `error` says why."""
        return run_blocking(self._connection.get_prompt(name, args))


class AsyncMCPClient(Client):
    """What `async with server.connect()` gives: an `MCPClient` whose methods are awaited."""

    def list_tools(self) -> Coroutine[Any, Any, list[Tool]]:
        return MustAwait(self._connection.list_tools(), "client.list_tools")

    def call_tool(self, name: str, args: Mapping[str, Any] | None = None) -> Coroutine[Any, Any, ToolCall]:
        return MustAwait(self._connection.call_by_hand(name, args), "client.call_tool")

    def list_resources(self) -> Coroutine[Any, Any, list[Resource]]:
        return MustAwait(self._connection.list_resources(), "client.list_resources")

    def read_resource(self, uri: str | Resource) -> Coroutine[Any, Any, ResourceContents]:
        return MustAwait(self._connection.read_resource(uri), "client.read_resource")

    def list_prompts(self) -> Coroutine[Any, Any, list[ServerPrompt]]:
        return MustAwait(self._connection.list_prompts(), "client.list_prompts")

    def get_prompt(self, name: str, args: Mapping[str, Any] | None = None) -> Coroutine[Any, Any, PromptMessages]:
        return MustAwait(self._connection.get_prompt(name, args), "client.get_prompt")


class Connecting:
    """The context manager of `MCPServer.connect`. `prepare` imports the SDK, and so blocks."""

    def __init__(self, prepare: Callable[[], Connection]) -> None:
        self._prepare = prepare
        self._open: list[Connection] = []

    def __enter__(self) -> MCPClient:
        return MCPClient(run_blocking(self._connect()))

    def __exit__(self, *exception: Any) -> None:
        run_blocking(self.__aexit__(*exception))

    async def __aenter__(self) -> AsyncMCPClient:
        return AsyncMCPClient(await self._connect())

    async def __aexit__(self, kind: type[BaseException] | None, *rest: object) -> None:
        await self._open.pop().session.close(failing=kind is not None)

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            raise AttributeError(f"connect() has no {name!r}. Get a client by `with server.connect() as client:`.")

    def __repr__(self) -> str:
        return "<MCPServer.connect(), not entered with `with`>"

    async def _connect(self) -> Connection:
        connection = await offload(self._prepare)
        await connection.session.open()
        self._open.append(connection)
        return connection
