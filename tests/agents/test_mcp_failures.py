"""A server that fails is an error that says why, and leaves no process behind."""

import asyncio
import json
import time
from contextlib import asynccontextmanager

import pytest
from support.servers import bare, sdk_server

from trialrun import MCPServer, MCPServerError

pytestmark = pytest.mark.slow


def test_a_server_that_exits_at_once_shows_its_code_and_stderr():
    with pytest.raises(MCPServerError) as raised, bare("broken").connect():
        pass
    assert "bare_server.py broken` exited with code 2 while starting." in str(raised.value)
    assert "shop.db is locked: Łódź ✓" in str(raised.value)


@pytest.mark.parametrize("quirks", [[], ["child"]])
def test_a_server_that_dies_in_a_call_is_no_tool_error(processes, quirks):
    with bare(*quirks, env=processes.env).connect() as client:
        with pytest.raises(MCPServerError, match=r"(?s)exited with code 3 during the call to crash.*is locked"):
            client.call_tool("crash")
        with pytest.raises(MCPServerError, match="exited with code 3"):
            client.call_tool("count")
    assert processes.alive == []


def test_a_call_cut_short_by_the_servers_shutdown_is_no_tool_error():
    with bare().connect() as client, pytest.raises(MCPServerError, match="during the call to refuse"):
        client.call_tool("refuse", {"code": -32000, "text": "Connection closed"})


def test_a_server_that_dies_after_its_last_answer_is_noticed(processes):
    def use():
        with bare(env=processes.env).connect() as client:
            assert client.call_tool("leave").result == "ran leave"
            while not client._connection.session._stopped.done():
                time.sleep(0.01)

    with pytest.raises(MCPServerError, match="exited with code 4 before the client closed"):
        use()


@pytest.mark.parametrize(
    "options", [{"command": ["no-such-program"]}, {"command": ["python"], "cwd": "no-such-folder"}]
)
def test_a_command_that_cannot_run(options):
    with pytest.raises(MCPServerError, match=r"could not be run.*(no-such-|WinError)"), MCPServer(**options).connect():
        pass


def test_a_server_that_never_answers(processes):
    with pytest.raises(MCPServerError, match=r"gave no answer in 1 s.*while starting"):
        bare("mute", env=processes.env, timeout=1).connect().__enter__()
    assert processes.alive == []


def test_a_message_that_cannot_be_read_is_shown():
    with pytest.raises(MCPServerError, match=r'(?s)cannot be read.*"jsonrpc"'), bare("garbled").connect():
        pass


def test_a_result_outside_the_tools_own_schema_is_the_servers_fault():
    tools = [
        {"name": "answer", "inputSchema": {"type": "object"}, "outputSchema": {"type": "object", "required": ["a"]}}
    ]
    server = bare(env={"TOOLS": json.dumps(tools)})
    with server.connect() as client, pytest.raises(MCPServerError, match="'a' is a required property"):
        client.call_tool("answer", {"content": [], "structuredContent": {"b": 1}})


@pytest.mark.parametrize("quirks", [["child"], ["child", "stubborn"]])
def test_closing_ends_the_server_and_what_it_started(processes, quirks):
    with bare(*quirks, env=processes.env).connect():
        assert len(processes.alive) == 2
    assert processes.alive == []


def test_cancelling_a_call_ends_the_server(processes):
    async def main():
        async with bare("child", "stubborn", env=processes.env).connect() as client:
            async with asyncio.timeout(0.2):
                await client.call_tool("hang")

    with pytest.raises(TimeoutError):
        asyncio.run(main())
    assert processes.alive == []


def test_a_lifespan_that_raises_is_shown():
    @asynccontextmanager
    async def lifespan(server):
        raise OSError("no database")
        yield

    with pytest.raises(MCPServerError, match=r"'shop' raised OSError\('no database'\) while starting"):
        MCPServer(sdk_server("shop", lifespan=lifespan)).connect().__enter__()
