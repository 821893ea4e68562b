"""The loop, on every protocol, against the fake provider."""

import json
import runpy
from pathlib import Path

import pytest
from support.provider import Raw
from support.servers import bare

import trialrun
from trialrun import Agent, Message, Model, ToolCall, Tracer, Usage, UsageError, mock_llm
from trialrun._protocols.codec import Reply

MODELS = ["openai:gpt-5-mini", "openai-responses:gpt-5-mini", "anthropic:claude-haiku-4-5", "gemini:gemini-2.5-flash"]
every_protocol = pytest.mark.parametrize("model", MODELS)


def find_order(order_id: str) -> dict:
    """Look an order up."""
    return {"id": order_id, "total": 20}


def issue_refund(order_id: str) -> str:
    raise ValueError(f"{order_id} is too old")


def asks(*calls, finish_reason="tool_calls"):
    numbered = [ToolCall(call.name, call.args, id=f"call_{n}") for n, call in enumerate(calls)]
    return Reply(Message("assistant", "", numbered), finish_reason, Usage(100, 20))


FIND, REFUND = ToolCall("find_order", {"order_id": "7"}), ToolCall("issue_refund", {"order_id": "7"})


@every_protocol
@pytest.mark.slow
def test_parallel_calls_get_their_own_results_and_errors(provider, model):
    provider.script(asks(FIND, REFUND, ToolCall("count")), "Too old, sorry.")
    agent = Agent(model, system_prompt="Be fair.", tools=[find_order, issue_refund], mcp_servers=[bare()])
    result = agent.run("Refund 7")
    assert (result.success, result.stop_reason, result.final_text) == (True, "finished", "Too old, sorry.")
    assert [(call.data, call.error) for call in result.tool_calls] == [
        ({"id": "7", "total": 20}, None),
        (None, "ValueError: 7 is too old"),
        (1, None),
    ]
    sent = provider.seen[1].request
    assert sent.messages == result.messages[:-1]
    assert [message.role for message in sent.messages] == ["system", "user", "assistant", "tool", "tool", "tool"]
    assert sent.tools[0].description == "Look an order up."
    assert (result.usage.input_tokens, result.cost > 0) == (200, True)


SIGNED = {
    "anthropic:claude-haiku-4-5": lambda signed: {
        "content": [signed, {"type": "tool_use", "id": "t", "name": "find_order", "input": FIND.args}]
    },
    "gemini:gemini-2.5-flash": lambda signed: {
        "candidates": [{"content": {"parts": [{"functionCall": {"name": "find_order", "args": FIND.args}, **signed}]}}]
    },
    "openai-responses:gpt-5-mini": lambda signed: {
        "output": [signed, {"type": "function_call", "call_id": "c", "name": "find_order", "arguments": "{}"}]
    },
    "openai:gpt-5-mini": lambda signed: {
        "choices": [{"message": {"tool_calls": [{"id": "c", "function": {"name": "find_order"}}], **signed}}]
    },
}


@pytest.mark.parametrize(
    ("model", "signed"),
    [
        (MODELS[0], {"reasoning_details": [{"type": "reasoning.encrypted", "data": "SEAL"}]}),
        (MODELS[1], {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "SEAL"}),
        (MODELS[2], {"type": "thinking", "thinking": "Look first.", "signature": "SEAL"}),
        (MODELS[3], {"thoughtSignature": "SEAL"}),
    ],
)
def test_reasoning_goes_back_intact_in_this_run_and_the_next(provider, model, signed):
    provider.script(Raw(SIGNED[model](signed)))
    agent = Agent(model, tools=[find_order])
    agent.run("And now?", history=agent.run("Find 7"))
    assert [json.dumps(signed)[1:-1] in json.dumps(seen.body) for seen in provider.seen] == [False, True, True]


@every_protocol
@pytest.mark.slow
def test_names_that_providers_refuse_are_aliased_on_the_wire_only(provider, model, tmp_path):
    names = ["shelf.list", "shelf_list", "x" * 70, "x" * 71, "2fa", "półka"]
    tools = [{"name": name, "inputSchema": {"type": "object", "properties": {}}} for name in names]
    provider.script(lambda seen: asks(*(ToolCall(tool.name) for tool in seen.request.tools)), "Done.")
    with Tracer(tmp_path / "trace.jsonl"):
        result = Agent(Model(model), mcp_servers=[bare(env={"TOOLS": json.dumps(tools)})]).run("Try them")
    on_the_wire = [tool.name for tool in provider.seen[0].request.tools]
    # Pinned, since aliases are part of recorded requests.
    assert on_the_wire == [
        "shelf_list_68a445d0",
        "shelf_list",
        "x" * 55 + "_c71bd109",
        "x" * 55 + "_87a1e4c1",
        "_2fa",
        "p__ka",
    ]
    assert '"shelf.list"' not in json.dumps(provider.seen[1].body)
    assert [call.result for call in result.tool_calls] == [f"ran {name}" for name in names]
    assert result.called_exactly(*names)
    assert result.offered("shelf.list")
    assert [call.name for call in result.calls[1].messages[1].tool_calls] == names
    lines = [json.loads(line) for line in (tmp_path / "trace.jsonl").read_text(encoding="utf-8").splitlines()]
    assert [line["tool"] for line in lines if line["kind"] == "tool"] == names


@pytest.mark.slow
def test_a_mock_uses_real_names():
    tools = [{"name": "shelf.list", "inputSchema": {"type": "object", "properties": {}}}]
    with mock_llm(ToolCall("shelf.list"), lambda call: call.tools[0].name) as mock:
        result = Agent(mcp_servers=[bare(env={"TOOLS": json.dumps(tools)})]).run("List")
    assert (result.final_text, mock.trace.tool_calls[0].result) == ("shelf.list", "ran shelf.list")


def test_one_name_on_two_servers_is_refused_before_any_call(provider, processes):
    agent = Agent(MODELS[0], mcp_servers=[bare(env=processes.env), bare("old", env=processes.env)])
    with pytest.raises(UsageError, match=r"Two tools are named 'echo', one from .*server.py` and one from .*old`"):
        agent.run("Hi")
    assert (provider.seen, processes.alive) == ([], [])


@pytest.mark.slow
def test_schemas_that_providers_refuse_are_repaired_with_a_warning(provider):
    schemas = {
        "bare": {"type": "object"},
        "tags": {"type": "object", "properties": {"type": {"anyOf": [{"type": ["array", "null"]}]}}},
        "fine": {"type": "object", "properties": {"map": {"type": "object", "additionalProperties": True}}},
    }
    server = bare(env={"TOOLS": json.dumps([{"name": name, "inputSchema": each} for name, each in schemas.items()])})
    with pytest.warns(UserWarning, match="schema of the tool") as caught:
        Agent(MODELS[0], mcp_servers=[server]).run("Hi")
    assert [str(each.message).split()[5] for each in caught] == ["bare", "tags"]
    first, second, third = (tool.parameters for tool in provider.seen[0].request.tools)
    assert first == {"type": "object", "properties": {}}
    assert second["properties"]["type"]["anyOf"] == [{"type": ["array", "null"], "items": {}}]
    assert third == schemas["fine"]


@pytest.mark.parametrize("arguments", ["", None, "null", '{"order_id": '])
def test_empty_null_and_broken_arguments(provider, arguments):
    def ping() -> str:
        return "pong"

    asked = {"id": "c", "function": {"name": "ping", "arguments": arguments}}
    provider.script(Raw({"choices": [{"message": {"tool_calls": [asked]}}]}))
    (call,) = Agent(MODELS[0], tools=[ping]).run("Ping").tool_calls
    assert (call.args, call.result) == ({}, provider.seen[1].last_text)
    if arguments == '{"order_id": ':
        assert arguments in call.error
        assert arguments in call.result
    else:
        assert (call.result, call.error) == ("pong", None)


def test_a_tool_that_the_model_made_up_is_its_error():
    with mock_llm(ToolCall("wire_money"), "Sorry."):
        result = Agent(tools=[find_order]).run("Hi")
    assert result.tool_calls[0].error == "There is no tool named 'wire_money'."


def test_checks_refuse_typos_and_match_one_to_one():
    with mock_llm([FIND, ToolCall("find_order", {"order_id": "8"})], "Done."):
        result = Agent(tools=[find_order, issue_refund]).run("Hi")
    assert result.called_exactly("find_order", FIND, ordered=False)
    with pytest.raises(UsageError, match="Did you mean 'issue_refund'"):
        result.called("issue_refnd")


@pytest.mark.parametrize("form", [lambda result: result, lambda result: result.messages])
def test_history_continues_a_conversation_under_this_agents_prompt(provider, form):
    provider.script(asks(FIND), "Found it.", "Bye.")
    first = Agent(MODELS[0], system_prompt="Old.", tools=[find_order]).run("Find 7")
    second = Agent(MODELS[2], system_prompt="New.", tools=[find_order]).run("Thanks", history=form(first))
    assert provider.seen[2].request.messages == [
        Message("system", "New."),
        *first.messages[1:],
        Message("user", "Thanks"),
    ]
    assert (len(first.messages), len(second.calls), second.tool_calls) == (5, 1, [])


def test_history_takes_dicts():
    with mock_llm(lambda call: "|".join(message.text for message in call.messages)):
        history = [{"role": "system", "content": "a"}, {"role": "user", "content": "b"}]
        assert Agent().run("c", history=history).final_text == "a|b|c"


def test_a_server_starts_afresh_for_each_run_and_a_client_keeps_its_state(processes):
    def count(server):
        with mock_llm(ToolCall("count"), "Done."):
            return Agent(mcp_servers=[server]).run("Count").tool_calls[0].data

    server = bare(env=processes.env)
    assert [count(server), count(server)] == [1, 1]
    assert (len(processes.started), processes.alive) == (2, [])
    with server.connect() as client:
        assert [client.call_tool("count").data, count(client), client.call_tool("count").data] == [1, 2, 3]


def test_an_agent_inside_a_tool_has_calls_and_a_name_of_its_own():
    def ask_expert() -> str:
        return Agent(name="expert").run("Well?").final_text

    with mock_llm(ToolCall("ask_expert"), "Yes.", "The expert says yes.") as mock:
        result = Agent(name="desk", tools=[ask_expert]).run("Hi")
    assert mock.trace.where(agent="desk").calls == result.calls
    assert (len(result.calls), mock.trace.where(agent="expert").final_text) == (2, "Yes.")


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"tools": find_order}, "tools= takes a list of functions"),
        ({"tools": [lambda: 1]}, "Write one with `def`"),
        ({"tools": [bare()]}, "A server goes in mcp_servers="),
        ({"mcp_servers": bare()}, "mcp_servers= takes a list"),
        ({"mcp_servers": [bare().connect()]}, "not entered with `with`"),
        ({"mcp_servers": [object()]}, r"trialrun\.MCPServer\(your_server\)"),
        ({"skills": ["skills/refunds"]}, r"Skill\.from_path"),
        ({"max_turns": 0}, "max_turns must be"),
        ({"timeout": "5"}, "timeout must be"),
        ({"system_prompt": ["Be fair."]}, "system_prompt must be text"),
        ({"model": "Be fair."}, "provider"),
    ],
)
def test_bad_options_name_the_fix(options, said):
    with pytest.raises(UsageError, match=said):
        Agent(**options)


def test_a_servers_validation_error_reaches_the_model_without_pydantics_version():
    make_server = runpy.run_path(str(Path(trialrun.__file__).parent / "_demo" / "shop.py"))["make_server"]
    with mock_llm(ToolCall("get_order", {"id": "1"}), "Sorry."):
        result = Agent(mcp_servers=[trialrun.MCPServer(make_server({}))]).run("Go")
    assert result.tool_calls[0].result.endswith("order_id\n  Field required")
    assert "title" not in json.dumps(result.calls[0].tools[0].parameters)
