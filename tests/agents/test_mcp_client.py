"""The client that needs no model, over stdio and in memory."""

import asyncio
import dataclasses
import json
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import anyio
import mcp
import pytest
from support.servers import BARE, bare, sdk_server

from trialrun import MCPServer, MCPServerError, ToolCall, TrialrunWarning, UsageError
from trialrun._agents.servers.processes import for_windows
from trialrun._core.checks import explain_assertion
from trialrun._runtime.context import configured
from trialrun._runtime.credentials import note_environment

pytestmark = pytest.mark.slow


def shop():
    server = sdk_server("shop")

    @server.tool()
    def find(count: int) -> list[dict[str, int]]:
        """Find orders."""
        return [{"id": number} for number in range(count)]

    @server.tool()
    def total() -> int:
        return 42

    @server.tool()
    def receipt() -> str:
        return '{"paid": true}'

    @server.tool()
    async def refund() -> str:
        raise ValueError("too late")

    return server


def test_a_server_object_is_listed_and_called():
    with MCPServer(shop()).connect() as client:
        tool = client.list_tools()[0]
        assert (tool.name, tool.description, tool.parameters["required"]) == ("find", "Find orders.", ["count"])
        call = client.call_tool("total")
        assert (call.name, call.args, call.result, call.data, call.error) == ("total", {}, "42", 42, None)
        assert client.call_tool("receipt").data == {"paid": True}
        assert "refund" in client.call_tool("refund").error
        assert "count" in client.call_tool("find", {"count": "many"}).error


@pytest.mark.parametrize("args", [{"cuont": 1}, {"count": 1, "cuont": 2}], ids=["refused", "ignored"])
def test_an_argument_that_the_tool_does_not_take_is_a_doubt(args):
    said = "find has no argument 'cuont'. Did you mean 'count'"
    with MCPServer(shop()).connect() as client, pytest.warns(TrialrunWarning, match=said):
        client.call_tool("find", args)


@pytest.mark.parametrize(("tool", "others"), [("echo", True), ("refuse", False)])
def test_an_unlisted_argument_is_no_doubt_where_the_server_does_as_its_schema_says(tool, others):
    schema = {"type": "object", "properties": {"count": {"type": "integer"}}, "additionalProperties": others}
    server = bare(env={"TOOLS": json.dumps([{"name": tool, "inputSchema": schema}])})
    with configured(strict=True), server.connect() as client:
        assert bool(client.call_tool(tool, {"text": "hi"})) is others


TEXT = {"properties": {"text": {"type": "string"}}}


@pytest.mark.parametrize("more", [{"if": {"required": ["count"]}, "then": TEXT}, {"dependentSchemas": {"count": TEXT}}])
def test_an_argument_that_depends_on_another_is_no_doubt(more):
    schema = {"type": "object", "properties": {"count": {"type": "integer"}}} | more
    server = bare(env={"TOOLS": json.dumps([{"name": "echo", "inputSchema": schema}])})
    with configured(strict=True), server.connect() as client:
        assert client.call_tool("echo", {"count": 1, "text": "hi"})


def test_a_call_that_failed_shows_its_error_and_warns_that_it_has_no_data():
    with MCPServer(shop()).connect() as client:
        call = client.call_tool("refund")
        assert repr(client.call_tool("total")) == "total()"
    assert explain_assertion(f"assert {call!r}") == [f"The call to refund failed: {call.error}"]
    with pytest.warns(TrialrunWarning, match="the call to refund failed: 'Error executing tool refund"):
        assert call.data is None
    assert json.loads(json.dumps(dataclasses.asdict(call)))["error"] == call.error
    assert json.loads(json.dumps(vars(call)))["error"] == call.error
    assert f"{call} {[call]}" == "refund() [refund()]"


def test_the_warning_of_a_failed_call_holds_no_key(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", key := "sk-madeup1234567890abcdefghij")
    note_environment()
    call = ToolCall("refund", error=f"Bad key {key}", result=f"Bad key {key}", _failed_by_hand=True)
    with pytest.warns(TrialrunWarning, match="failed: 'Bad key <<redacted>>'"):
        assert call.data is None


def test_a_string_stays_a_string_and_instructions_and_names_can_be_checked():
    server = sdk_server("codes", instructions="Look first.")

    @server.tool()
    def code(number: int) -> str:
        return texts[number]

    texts = ["7310", "1.10", "null", "12e45678"]
    with MCPServer(server).connect() as client:
        assert [client.call_tool("code", {"number": number}).data for number in range(4)] == texts
        assert ("code" in client.list_tools(), client.instructions) == (True, "Look first.")
    with pytest.raises(AttributeError, match=r"with server.connect\(\) as client"):
        MCPServer(server).connect().call_tool("code")


@pytest.mark.parametrize("count", [0, 1, 2])
def test_a_list_is_a_list_whatever_its_length(count):
    with MCPServer(shop()).connect() as client:
        assert client.call_tool("find", {"count": count}).data == [{"id": number} for number in range(count)]


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_async_with_gives_methods_to_await(backend):
    async def main():
        async with bare().connect() as client:
            assert len(await client.list_tools()) == 8
            assert (await client.call_tool("echo", {"text": "Łódź ✓\u2028"})).result == "Łódź ✓\u2028"
            with pytest.raises(UsageError, match="not awaited"):
                assert client.call_tool("echo")

    anyio.run(main, backend=backend)


def test_one_client_serves_sync_code_inside_any_loop():
    async def count():
        return client.call_tool("count").data

    with bare().connect() as client:
        assert [asyncio.run(count()), asyncio.run(count()), client.call_tool("count").data] == [1, 2, 3]


def test_an_assertion_inside_the_block_is_in_no_exception_group(processes):
    with pytest.raises(AssertionError), bare(env=processes.env).connect() as client:
        assert client.call_tool("count").data == 2
    assert processes.alive == []


@pytest.mark.parametrize("quirks", [[], ["blank-next"], ["blank-last"], ["blank-last", "strict"]], ids=" ".join)
def test_every_page_of_tools_is_listed_once(quirks):
    with bare(*quirks).connect() as client:
        assert [tool.name for tool in client.list_tools()][::3] == ["echo", "refuse", "hang"]


@pytest.mark.parametrize(("quirk", "said"), [("stuck", "cursor '3' twice"), ("endless", "1,000 pages")])
def test_a_list_that_never_ends_is_an_error(quirk, said):
    with pytest.raises(MCPServerError, match=said), bare(quirk).connect() as client:
        client.list_tools()


def test_a_server_with_no_tools_lists_none():
    with bare("toolless").connect() as client:
        assert client.list_tools() == []


def test_the_oldest_protocol_version_works():
    with bare("old").connect() as client:
        assert client.call_tool("count").data == 1


def test_a_server_with_only_the_newest_protocol_needs_the_newer_sdk():
    def count():
        with bare("modern").connect() as client:
            return client.call_tool("count").data

    if hasattr(mcp, "Client"):
        assert count() == 1
    else:
        with pytest.raises(MCPServerError, match="Unsupported protocol version"):
            count()


@pytest.mark.skipif(not hasattr(mcp, "Client"), reason="needs version 2 of the SDK")
def test_a_server_may_ask_to_be_called_again_but_not_for_input():
    again = {"resultType": "input_required", "requestState": '{"content": [{"type": "text", "text": "done"}]}'}
    with bare("modern").connect() as client:
        assert client.call_tool("answer", again).result == "done"
        with pytest.raises(MCPServerError, match="asked for roots/list, which trialrun does not offer"):
            client.call_tool("answer", again | {"inputRequests": {"a": {"method": "roots/list"}}})


def test_descriptions_replace_the_servers_own():
    with MCPServer(shop(), descriptions={"total": "The sum."}).connect() as client:
        assert [tool.description for tool in client.list_tools()[:2]] == ["Find orders.", "The sum."]
    misspelt = MCPServer(shop(), descriptions={"totl": "The sum."})
    with misspelt.connect() as client, pytest.raises(UsageError, match=r"names 'totl'.*Did you mean 'total'"):
        client.list_tools()


def test_a_misspelt_tool_is_not_taken_for_a_refusal():
    with bare().connect() as client, pytest.raises(UsageError, match="Did you mean 'refuse'"):
        client.call_tool("refus")


def test_a_json_rpc_error_is_the_tools_error_and_the_session_goes_on():
    with bare().connect() as client:
        assert client.call_tool("refuse").error == "Not on Sundays"
        assert client.call_tool("count").data == 1


@pytest.mark.parametrize(
    ("answer", "text"),
    [
        ({"content": [{"type": "image", "data": "AAAA", "mimeType": "image/png"}]}, "[image image/png]"),
        ({"content": [{"type": "resource", "resource": {"uri": "shop://a", "text": "Terms"}}]}, "Terms"),
        ({"content": [{"type": "resource_link", "uri": "shop://a", "name": "a"}]}, "[resource_link shop://a]"),
        ({"content": [], "structuredContent": {"paid": True}}, '{"paid": true}'),
        ({"content": [{"type": "text", "text": "x" * 3_000_000}]}, "x" * 3_000_000),
    ],
    ids=["image", "resource", "link", "structured", "long"],
)
def test_every_kind_of_content_becomes_text(answer, text):
    with bare().connect() as client:
        assert client.call_tool("answer", answer).result == text


def test_an_error_with_no_text_is_still_truthy():
    with bare().connect() as client:
        failed = {"content": [], "isError": True}
        assert client.call_tool("answer", failed).error
        assert client.call_tool("answer", failed | {"structuredContent": {"late": 3}}).error == '{"late": 3}'


def test_a_command_gets_env_and_cwd_but_not_our_keys(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-ours-0123456789")
    script = Path(BARE[-1])
    with MCPServer(command=[sys.executable, script.name], cwd=script.parent, env={"MODE": "test"}).connect() as client:
        assert [client.call_tool("getenv", {"text": name}).result for name in ("MODE", "OPENAI_API_KEY")] == [
            "test",
            "",
        ]


def test_on_windows_too_cwd_and_env_decide_which_program_runs(tmp_path):
    program = tmp_path / "bin" / "shop.cmd"
    program.parent.mkdir()
    program.touch(0o755)
    assert for_windows("bin/shop.cmd", {}, str(tmp_path)) == (str(program), {})
    theirs = {"Path": str(program.parent)}
    assert for_windows("shop.cmd", {"PATH": "ours"} | theirs, None) == (str(program), theirs)


def test_a_server_that_logs_much_and_prints_to_stdout_works_with_a_warning(capsys):
    with pytest.warns(TrialrunWarning, match="'Listening...' to stdout"), bare("chatty").connect() as client:
        assert client.call_tool("count").data == 1
    assert capsys.readouterr().err.count("log line") == 20_000


def test_a_lifespan_runs_for_each_connection():
    events = []

    @asynccontextmanager
    async def lifespan(server):
        events.append("up")
        yield
        await anyio.sleep(0)
        events.append("down")

    server = MCPServer(sdk_server("shop", lifespan=lifespan))
    for _ in range(2):
        with server.connect():
            pass
    assert events == ["up", "down"] * 2


def test_a_closed_client_says_so():
    with bare().connect() as client:
        pass
    with pytest.raises(UsageError, match="is closed"):
        client.list_tools()


@pytest.mark.parametrize(
    ("arguments", "options", "said"),
    [
        ([], {}, "exactly one"),
        ([], {"command": ["a"], "url": "http://localhost"}, "exactly one"),
        ([], {"command": "python server.py"}, "list of strings"),
        ([], {"command": []}, "list of strings"),
        (["server.py"], {}, r"MCPServer\(command="),
        ([], {"url": "localhost:8000"}, "http or https"),
        ([], {"url": "http://localhost", "env": {"A": "b"}}, "only to a server started"),
        ([], {"command": ["a"], "headers": {"A": "b"}}, "only to a server reached"),
        ([], {"command": ["a"], "env": {"PORT": 80}}, r"env\['PORT'\] must be a string"),
        ([], {"url": "http://localhost", "headers": {"X-Key": "abc\n"}}, "line break"),
        ([], {"command": ["a"], "timeout": 0}, "timeout must be"),
    ],
)
def test_bad_settings_name_the_fix(arguments, options, said):
    with pytest.raises(UsageError, match=said):
        MCPServer(*arguments, **options)


def test_a_set_in_the_arguments_is_sent_in_order():
    server = sdk_server("tags")

    @server.tool()
    def tag(ids: list[int]) -> str:
        return repr(ids)

    with MCPServer(server).connect() as client:
        assert client.call_tool("tag", {"ids": {8, 1}}).result == "[1, 8]"
