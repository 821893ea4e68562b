"""`Trace.from_messages` loses no tool call, whichever library kept the conversation."""

import json

import pytest
from support.layouts import ANTHROPIC, ASK, DONE, LANGCHAIN, LAYOUTS, OPENAI, VERCEL, by, vercel_ui
from support.shared_data import DATA, needs_shared_data

from trialrun import Agent, ToolCall, Trace, UsageError
from trialrun._protocols.routes import ANTHROPIC as ANTHROPIC_CODEC
from trialrun._protocols.routes import OPENAI_CHAT, OPENAI_RESPONSES

REFUND = ToolCall("refund", {"id": 7})


def assert_is_the_refund(trace):
    assert trace.called_exactly(REFUND, strict=True)
    assert (trace.tool_calls[0].result, trace.tool_calls[0].error) == ("ok", None)
    assert [(message.role, message.text) for message in trace.messages] == [
        ("user", "Refund 7"),
        ("assistant", ""),
        ("tool", "ok"),
        ("assistant", "Done."),
    ]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_reads_the_same(layout):
    assert_is_the_refund(Trace.from_messages(LAYOUTS[layout]))


def test_langchains_own_objects_and_serialisations():
    messages = pytest.importorskip("langchain_core.messages")
    from langchain_core.load import dumpd

    objects = messages.convert_to_messages(LAYOUTS["langchain-blocks"])
    for form in (objects, messages.messages_to_dict(objects), dumpd(objects), [("human", "Refund 7"), *objects[1:]]):
        assert_is_the_refund(Trace.from_messages(form))
    objects[2] = messages.ToolMessage("no", tool_call_id="c", status="error", artifact=object())
    assert Trace.from_messages(objects).tool_calls[0].error == "no"


def test_an_sdks_objects_inside_a_dict():
    from anthropic.types import ToolUseBlock
    from openai.types.chat import ChatCompletionMessageToolCall

    blocks = by("assistant", ToolUseBlock(**ANTHROPIC))
    listed = by("assistant", ChatCompletionMessageToolCall(**OPENAI), key="tool_calls")
    assert Trace.from_messages([blocks, listed]).tool_calls == [REFUND, REFUND]


@pytest.mark.parametrize(
    "messages",
    [
        [
            by("assistant", ANTHROPIC),
            by("user", {"type": "tool_result", "tool_use_id": "c", "content": "no", "is_error": True}),
        ],
        [
            *LAYOUTS["vercel"][:2],
            by("tool", VERCEL | {"type": "tool-result", "output": {"type": "error-text", "value": "no"}}),
        ],
        vercel_ui(VERCEL | {"type": "dynamic-tool", "state": "output-error", "input": {}, "errorText": "no"}),
        [{"type": "ai", "content": "", "invalid_tool_calls": [LANGCHAIN | {"args": None, "error": "no"}]}],
    ],
)
def test_a_failure_is_kept(messages):
    assert [(call.name, call.error) for call in Trace.from_messages(messages).tool_calls] == [("refund", "no")]


def test_the_same_call_made_twice_counts_twice():
    twice = [LANGCHAIN | {"id": None}] * 2
    message = {"type": "ai", "content": twice, "tool_calls": twice}
    assert Trace.from_messages([message]).tool_calls == [REFUND, REFUND]


@pytest.mark.parametrize(
    ("message", "complaint"),
    [
        (by("assistant", {"type": "action", "name": "refund"}), "has the part"),
        (by("assistant", {"toolUse": {"name": "refund"}}), "has the part"),
        (by("assistant", {"functionCall": {"name": "refund"}}, key="parts"), "has the part"),
        (by("assistant", {"type": "non_standard", "value": {"type": "action"}}), "has the part"),
        ({"role": "assistant", "content": {"name": "refund"}}, "has the part"),
        (DONE | {"toolCalls": [OPENAI]}, "has the field 'toolCalls'"),
        (DONE | {"additional_kwargs": {"executed_tools": [OPENAI]}}, "has the field 'executed_tools'"),
        (DONE | {"tool_calls": json.dumps([OPENAI])}, "has a tool call with no function name"),
        ({"type": "item_reference", "id": "fc"}, "is .* not a message"),
    ],
)
def test_what_is_not_known_is_refused(message, complaint):
    with pytest.raises(UsageError, match=rf"messages\[1\] {complaint}"):
        Trace.from_messages([ASK, message])


@pytest.mark.parametrize(
    "reply",
    [
        DONE | {"stop_reason": "max_tokens"},
        DONE | {"type": "message", "status": "incomplete"},
        {"type": "ai", "content": "", "response_metadata": {"finish_reason": "MALFORMED_FUNCTION_CALL"}},
        by("assistant", {"type": "text", "text": "I", "state": "streaming"}, key="parts"),
    ],
)
def test_a_reply_that_did_not_end_cannot_show_that_a_tool_was_not_called(reply):
    with pytest.raises(UsageError, match="may hide a tool call"):
        Trace.from_messages([ASK, reply]).called("refund")


SCHEMA = {"type": "object", "properties": {"id": {"type": "integer"}}}


@pytest.mark.parametrize(
    ("listed", "tools"),
    [
        ([], [{"name": "refund", "input_schema": SCHEMA}]),
        ([], [{"type": "function", "name": "refund", "inputSchema": SCHEMA}]),
        ([], [{"type": "namespace", "name": "shop", "tools": [{"name": "refund", "parameters": SCHEMA}]}]),
        (
            [{"role": "tool", "content": {"type": "function", "function": {"name": "refund", "parameters": SCHEMA}}}],
            None,
        ),
    ],
)
def test_tools_in_any_layout_catch_a_misspelt_argument(listed, tools):
    with pytest.raises(UsageError, match="has no argument 'idd'"):
        Trace.from_messages([*LAYOUTS["openai"], *listed], tools=tools).called("refund", idd=7)


@pytest.mark.parametrize(("layout", "model"), [("openai", "openai:gpt-5-mini"), ("anthropic", "anthropic:claude-x")])
def test_as_history_a_providers_own_turns_go_back_untouched(provider, layout, model):
    Agent(model).run("Thanks", history=Trace.from_messages(LAYOUTS[layout]))
    assert provider.seen[0].body["messages"][1:3] == LAYOUTS[layout][1:3]


@needs_shared_data
def test_real_requests_have_the_calls_that_their_codec_reads():
    codecs = {"/messages": ANTHROPIC_CODEC, "/responses": OPENAI_RESPONSES, "/chat/completions": OPENAI_CHAT}
    found = 0
    for path in (DATA / "wire").glob("*.json"):
        for exchange in json.loads(path.read_bytes()):
            codec = next((codecs[end] for end in codecs if exchange["path"].split("?")[0].endswith(end)), None)
            body = exchange["request"]
            if codec and isinstance(body, dict) and isinstance(listed := body.get("messages", body.get("input")), list):
                calls = [call for message in codec.read_request(body).messages for call in message.tool_calls]
                assert [call.id for call in Trace.from_messages(listed).tool_calls] == [call.id for call in calls]
                found += len(calls)
    assert found > 15


def test_a_providers_own_tool_counts_once_and_under_its_offered_name():
    mcp = {"name": "refund", "arguments": '{"id": 7}'}
    items = [
        {"type": "web_search_call", "id": "w", "action": {"query": "q"}},
        {"type": "mcp_approval_request", "id": "a", **mcp},
        {"type": "mcp_approval_response", "approval_request_id": "a", "approve": True},
        {"type": "mcp_call", "id": "m", "approval_request_id": "a", "output": "ok", **mcp},
    ]
    trace = Trace.from_messages([ASK, *items], tools=[{"type": "web_search_preview"}, {"type": "mcp"}])
    assert trace.called_exactly(ToolCall("web_search_preview", {"query": "q"}), REFUND)
    assert trace.tool_calls[1].result == "ok"
