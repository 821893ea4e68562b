"""Langfuse and LangSmith. samples/make_samples.py says what made the samples, and tests reshape them from there."""

import csv
import io
import json
import re
from pathlib import Path

import pytest

from trialrun import ToolCall, Usage, UsageError, load_traces
from trialrun._exports.load import read_conversations

SAMPLES = Path(__file__).parent / "samples"
WHOLE = [
    *(f"langfuse-{name}" for name in ("chat", "responses", "langchain", "langchain-and-wrapper")),
    *(f"langsmith-{name}" for name in ("chat", "responses", "anthropic", "langchain")),
]
ASK = {"role": "user", "content": "Where is order 7?"}
STATUS = ToolCall("order_status", {"id": "7"})


def sample(name):
    return [json.loads(line) for line in (SAMPLES / f"{name}.jsonl").read_text("utf-8").splitlines()]


@pytest.fixture
def load(tmp_path):
    def load(content, name="export.json"):
        (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content, indent=1), "utf-8")
        return load_traces(tmp_path / name)

    return load


def check_the_conversation(traces, name="chat-1"):
    (trace,) = traces
    assert trace.id == name
    assert trace.called_exactly(STATUS, ToolCall("refund", {"id": "7"}), strict=True)
    assert [call.result for call in trace.tool_calls] == ["shipped", "Error: too late"]
    assert [bool(call) for call in trace.tool_calls] == [True, False]
    assert [message.text for message in trace.messages if message.role != "tool" and message.text] == [
        *("Be brief.", "Where is order 7?", "It has shipped.", "Refund it.", "I cannot.")
    ]
    assert (len(trace.calls), trace.usage) == (4, Usage(400, 80, cached_tokens=120))
    assert trace.calls[0].model in ("gpt-5.4-mini", "claude-haiku-4-5")
    assert [tool.description for tool in trace.calls[0].tools] == ["Find an order.", "Pay an order back."]
    return trace


def refusal(traces):
    (trace,) = traces
    with pytest.raises(UsageError) as caught:
        trace.called("refund")
    return str(caught.value)


def as_csv(rows, cell):
    text = io.StringIO()
    names = list(dict.fromkeys(name for row in rows for name in row))
    csv.writer(text).writerows([names, *([cell(row.get(name, "")) for name in names] for row in rows)])
    return text.getvalue()


def plain_cell(value):
    return value if isinstance(value, str) else json.dumps(value)


def without(rows, *names):
    return [{name: value for name, value in row.items() if name not in names} for row in rows]


@pytest.mark.parametrize("name", WHOLE)
def test_what_each_integration_sends(name):
    trace = check_the_conversation(load_traces(SAMPLES / f"{name}.jsonl"))
    if name.startswith("langfuse") or name.endswith("langchain"):
        assert len(trace.where(agent="support").calls) == 4


@pytest.mark.parametrize("platform", ["langfuse", "langsmith"])
def test_a_stream_and_a_failed_call(platform):
    (streamed,) = load_traces(SAMPLES / f"{platform}-streamed.jsonl")
    assert streamed.called_exactly(STATUS)
    assert "too long" in refusal(load_traces(SAMPLES / f"{platform}-refused.jsonl"))


TRACE_ROW = {"timestamp": "2026-01-01T09:00:00.000Z", "name": "support", "tags": [], "sessionId": "chat-1"}


def downloads(rows):
    """As the UI saves a trace: the session is on the trace, whose own list of observations has no content."""
    for trace_id in dict.fromkeys(row["traceId"] for row in rows):
        own = without([row for row in rows if row["traceId"] == trace_id], "sessionId")
        trace = TRACE_ROW | {"id": trace_id, "observations": without(own, "input", "output")}
        yield {"trace": trace, "observations": own}


def snake_case(row):
    renamed = {re.sub("[A-Z]", lambda capital: f"_{capital[0].lower()}", name): row[name] for name in row}
    return renamed | {"provided_model_name": renamed.pop("model", None), "model": None}


def parsed(row):
    return row | {name: json.loads(row[name]) for name in ("input", "output") if row.get(name, "")[:1] in ("{", "[")}


@pytest.mark.parametrize(
    "shape",
    [
        lambda rows: list(downloads(rows)),
        lambda rows: [
            each["trace"] | {"observations": list(map(parsed, each["observations"]))} for each in downloads(rows)
        ],
        lambda rows: "".join(json.dumps({"data": page, "meta": {}}) for page in (rows[:3], rows[3:])),
        lambda rows: [snake_case(row) | {"start_time": row["startTime"].replace("T", " ")[:26]} for row in rows],
        lambda rows: [
            *without(rows, "sessionId"),
            *(TRACE_ROW | {"id": row["traceId"]} for row in rows if "parentObservationId" not in row),
            {"traceId": rows[0]["traceId"], "name": "helpful", "dataType": "NUMERIC", "value": 1},
        ],
    ],
    ids=["download", "api-trace", "api-pages", "blob-export", "tables-joined"],
)
def test_langfuses_shapes(load, shape):
    check_the_conversation(load(shape(sample("langfuse-chat"))))


@pytest.mark.parametrize("cell", [plain_cell, json.dumps], ids=["today", "every-cell-as-json"])
def test_langfuses_csv(load, cell):
    check_the_conversation(load(as_csv(sample("langfuse-chat"), cell), "export.csv"))


@pytest.mark.parametrize("name", ["langfuse-chat", "langsmith-chat"])
def test_a_spreadsheets_headings(load, name):
    header, _, rows = as_csv(sample(name), plain_cell).partition("\n")
    words = re.sub("_|(?=[A-Z])", " ", header).title()
    for headings in (words, header.lower()):
        check_the_conversation(load(f"{headings}\n{rows}", "export.csv"))


@pytest.mark.parametrize(
    ("name", "field"), [("langfuse-chat", "type"), ("langfuse-chat", "name"), ("langsmith-chat", "run_type")]
)
def test_a_missing_column_is_refused(load, name, field):
    with pytest.raises(UsageError, match=rf"line \d+: .*{field}"):
        load(without(sample(name), field))


def nested(runs):
    def tree(run):
        return run | {"child_runs": [tree(each) for each in runs if each.get("parent_run_id") == run["id"]]}

    return [tree(run) for run in runs if "parent_run_id" not in run]


def from_the_cli(run):
    metadata = run["extra"]["metadata"]
    return without([run], "id", "extra")[0] | {"run_id": run["id"], "custom_metadata": metadata}


def from_runs_query(run):
    ancestors = [run["parent_run_id"]] if "parent_run_id" in run else []
    moved = {"run_type": run["run_type"].upper(), "parent_run_ids": ancestors, "metadata": run["extra"]["metadata"]}
    return without([run], "parent_run_id", "extra")[0] | moved


@pytest.mark.parametrize(
    "shape",
    [
        nested,
        lambda runs: {"runs": runs, "cursors": {"next": None}},
        lambda runs: {"items": list(map(from_runs_query, runs)), "next_cursor": None},
        lambda runs: list(map(from_the_cli, runs)),
        lambda runs: [{name: plain_cell(value) for name, value in run.items()} for run in runs],
    ],
    ids=["child-runs", "api-page", "runs-query", "cli", "bulk-export"],
)
def test_langsmiths_shapes(load, shape):
    check_the_conversation(load(shape(sample("langsmith-chat"))))


@pytest.mark.parametrize("key", ["session_id", "conversation_id"])
def test_a_thread_is_named_in_the_metadata_and_never_by_the_project(load, key):
    first = json.dumps(sample("langsmith-chat")).replace('"thread_id"', f'"{key}"')
    second = re.sub(r'"(\w{8})-(?=\w{4}-)', r'"\1+', first).replace("chat-1", "chat-2")
    runs = [run | {"session_id": "the project"} for run in json.loads(first) + json.loads(second)]
    assert [(trace.id, len(trace.calls)) for trace in load(runs)] == [("chat-1", 4), ("chat-2", 4)]


def test_with_no_session_the_calls_are_joined_by_their_history(load):
    (trace,) = load(without(sample("langfuse-chat"), "sessionId"))
    assert trace.tool_names == ["order_status", "refund"]


@pytest.mark.parametrize(
    ("export", "advice"),
    [
        ([TRACE_ROW | {"id": "t", "input": [ASK], "output": "It has shipped."}], "Observations table"),
        (
            {"data": [TRACE_ROW | {"id": "t", "observations": ["o1"], "input": "Hi", "output": "Hello."}]},
            "no generation",
        ),
        ([row for row in sample("langfuse-chat") if row["type"] == "TOOL"], "no generation"),
        (without(sample("langfuse-chat"), "input", "output"), "capture_input"),
        ([row | {"input": "MASKED", "output": "MASKED"} for row in sample("langfuse-chat")], "masks"),
        ([run for run in sample("langsmith-langchain") if "parent_run_id" not in run], "is_root"),
        ([run | {"inputs": {}, "outputs": {}} for run in sample("langsmith-chat")], "LANGSMITH_HIDE_INPUTS"),
    ],
    ids=["traces-table", "traces-api", "only-tools", "no-io", "masked", "root-runs", "hidden"],
)
def test_an_export_that_lacks_the_calls_never_shows_that_none_was_made(load, export, advice):
    assert advice in refusal(load(export))


def generation(sent, got, **fields):
    return {"id": "g", "traceId": "t", "type": "GENERATION", "input": sent, "output": got} | fields


GEMINI_CALL = {"role": "model", "parts": [{"function_call": {"name": "order_status", "args": {"id": "7"}}}]}
VERCEL_CALLS = [{"toolCallId": "c", "toolName": "order_status", "input": '{"id": "7"}'}]
OPENAI_CALL = {"id": "c", "function": {"name": "order_status", "arguments": '{"id": "7"}'}}


@pytest.mark.parametrize(
    ("sent", "got"),
    [
        (
            [{"role": "user", "parts": [{"type": "text", "content": ASK["content"]}]}],
            [{"role": "assistant", "parts": [{"type": "tool_call", "name": "order_status", "arguments": {"id": "7"}}]}],
        ),
        ({"contents": [{"role": "user", "parts": [{"text": ASK["content"]}]}]}, {"content": GEMINI_CALL}),
        ({"contents": ASK["content"]}, {"candidates": [{"content": GEMINI_CALL, "finish_reason": "STOP"}]}),
        ([ASK], VERCEL_CALLS),
        ({"prompt": ASK["content"]}, {"role": "assistant", "content": "", "tool_calls": json.dumps(VERCEL_CALLS)}),
        ([{"message": ASK}], [{"message": {"role": "assistant", "tool_calls": [{"tool_call": OPENAI_CALL}]}}]),
        (
            {"args": [[ASK]], "kwargs": {}},
            [{"type": "tool_use", "id": "c", "name": "order_status", "input": {"id": "7"}}],
        ),
        ({"model": "m", "messages": [ASK]}, {"choices": [{"message": {"tool_calls": [OPENAI_CALL]}}]}),
    ],
    ids=["gen-ai", "adk", "gemini", "vercel", "vercel-with-text", "openinference", "observe", "response"],
)
def test_what_langfuse_keeps_of_other_instrumentations(load, sent, got):
    (trace,) = load([generation(json.dumps(sent), json.dumps(got))])
    assert (trace.messages[0].text, trace.tool_calls) == (ASK["content"], [STATUS])


def test_vercels_outer_generation_is_not_one_more_call(load):
    outer = generation({"prompt": "Hi"}, VERCEL_CALLS, id="outer", name="ai.generateText", usageDetails={"input": 9})
    step = generation([ASK], VERCEL_CALLS, parentObservationId="outer", usageDetails={"input": 60})
    (trace,) = load([outer, step])
    assert (trace.tool_calls, trace.usage.input_tokens) == ([STATUS], 60)


ROUTED = {"team": "billing", "role": "admin"}


@pytest.mark.parametrize("got", [ROUTED, {"role": "assistant", "content": ROUTED}, ["assistant", json.dumps(ROUTED)]])
def test_structured_output_is_the_replys_text(load, got):
    (trace,) = load([generation([ASK], got)])
    assert json.loads(trace.final_text) == ROUTED


def test_an_embedding_is_no_part_of_the_conversation(load):
    search = generation("order 7", None, id="e", model="text-embedding-3-small", sessionId="s")
    (trace,) = load([search, generation([ASK], "Shipped.", sessionId="s")])
    assert [message.text for message in trace.messages] == [ASK["content"], "Shipped."]


SCHEMA = {"type": "object", "properties": {"id": {"type": "string"}}}


@pytest.mark.parametrize(
    "tool",
    [
        {"function_declarations": [{"name": "refund", "parameters": SCHEMA}]},
        {"toolSpec": {"name": "refund", "inputSchema": {"json": SCHEMA}}},
        {"name": "refund", "parameters": SCHEMA},
    ],
    ids=["gemini", "bedrock", "plain"],
)
def test_langchain_offers_tools_in_the_providers_layout(load, tool):
    run = {"id": "r", "run_type": "llm", "inputs": {"messages": [ASK]}, "outputs": {"output": "No."}}
    records = [generation([ASK, {"role": "tool", "content": tool}], "No.")]
    records.append(run | {"extra": {"invocation_params": {"tools": [tool]}}})
    offered = [[(each.name, each.parameters) for each in trace.calls[0].tools] for trace in load(records)]
    assert offered == [[("refund", SCHEMA)]] * 2


@pytest.mark.parametrize(
    "odd",
    [
        generation([ASK], {"step": {"tool": "refund"}}),
        generation([ASK], json.dumps({"role": "assistant", "tool_calls": [OPENAI_CALL]})[:40]),
        generation([ASK], {"role": "assistant", "content": "", "tool_calls.0.name": "refund"}),
        generation([ASK], {"role": "assistant", "content": [{"type": "mystery"}]}),
        generation([ASK], "Done.", toolCallNames=["refund"]),
        generation([ASK], "Looking.", metadata={"attributes": {"ai.response.finishReason": "tool-calls"}}),
        generation([ASK], "Looking.", metadata={"llm.output_messages.0.message.tool_calls.0.tool_call.id": "c"}),
        generation([ASK], str({"role": "assistant", "tool_calls": [OPENAI_CALL]})),
        generation([ASK], "Message(content=[ToolUseBlock(id='c', name='refund')])"),
        generation([ASK], "<truncated due to size exceeding limit>"),
        generation([ASK], [{"choices": [{"delta": {"content": "Hi"}}]}]),
    ],
    ids=[
        *("unknown-layout", "truncated", "flattened", "unknown-part", "counted-but-not-shown", "ended-on-a-call"),
        *("call-in-attributes", "repr-of-a-dict", "repr-of-an-object", "cut-by-the-sdk", "chunks"),
    ],
)
def test_a_call_that_cannot_be_read_is_named_with_its_line(load, odd, tmp_path):
    good = generation("Hi", "Hello.", id="other", traceId="other")
    with pytest.raises(UsageError, match="jsonl, line 2: a model call cannot be read"):
        load(f"{json.dumps(good)}\n{json.dumps(odd)}\n", "export.jsonl")
    fine, unread = read_conversations(tmp_path / "export.jsonl", keep_going=True)
    assert (fine.hidden, "line 2" in unread.hidden) == (None, True)


@pytest.mark.parametrize(
    "details",
    [
        {"input": 70, "input_cached_tokens": 30, "output": 15, "output_reasoning_tokens": 5, "total": 120},
        {"input": 100, "input_cache_read": 30, "output": 20, "output_reasoning": 5, "total": 120},
        {"input": "70", "cache_read_input_tokens": "30", "output": "15", "completion_details.reasoning": "5"},
    ],
    ids=["apart", "included", "text"],
)
def test_langfuses_kinds_of_token_are_counted_once(load, details):
    (trace,) = load([generation("Hi", "Hello.", usageDetails=details, costDetails={"total": 0.5})])
    assert (trace.usage, trace.cost) == (Usage(100, 20, cached_tokens=30, reasoning_tokens=5), 0.5)


def test_a_price_that_langfuse_does_not_know_is_not_zero(load):
    assert load([generation("Hi", "Hello.", totalCost=0, costDetails={})])[0].cost is None


def smiths(kind, inputs, outputs, at=1, name="model", **metadata):
    ids = {"id": f"r{at}", "trace_id": "t", "parent_run_id": "root", "start_time": at, "end_time": at + 0.5}
    return ids | {"run_type": kind, "name": name, "inputs": inputs, "outputs": outputs, "extra": {"metadata": metadata}}


def wrapped_gemini(messages, got, at=1, thread_id=None, **config):
    """As `wrap_gemini` of langsmith 0.18 logs a call."""
    return smiths("llm", {"messages": messages, "config": config}, got, at, ls_provider="google", thread_id=thread_id)


SHIPPED = {"role": "assistant", "content": "Shipped."}
STREAMED = {"content": "Shipped.", "usage_metadata": {"input_tokens": 9}}
FUNCTION = "<function refund at 0x7f448d8f8720>"
DECLARED = [{"function_declarations": [{"name": "order_status"}, {"name": "refund"}]}]


@pytest.mark.parametrize(
    ("run", "why"),
    [
        (wrapped_gemini([ASK], SHIPPED, tools=[FUNCTION]), "run by itself"),
        (wrapped_gemini([ASK], SHIPPED, tools=["<bound method Shop.refund of <Shop object at 0x7f>>"]), "by itself"),
        (wrapped_gemini([ASK], STREAMED, tools=DECLARED), "only the text of a stream"),
    ],
    ids=["function", "method", "stream"],
)
def test_calls_that_wrap_gemini_does_not_log_are_not_taken_for_none(load, run, why):
    traces = load([run])
    assert why in refusal(traces)
    assert traces[0].final_text == "Shipped."


def test_what_wrap_gemini_logs_whole_shows_that_no_call_was_made(load):
    config = {"tools": [FUNCTION], "automatic_function_calling": {"disable": True}, "system_instruction": "Be brief."}
    (trace,) = load([wrapped_gemini([ASK], SHIPPED, **config)])
    assert not trace.called("refund")
    assert trace.messages[0].text == "Be brief."
    assert not load([wrapped_gemini([ASK], STREAMED)])[0].tool_names


def test_wrap_gemini_empties_the_calls_in_a_history(load):
    def runs(thread_id):
        emptied = [ASK, {"role": "assistant", "content": ""}, {"role": "user", "content": ""}]
        asking = wrapped_gemini([ASK], {"role": "assistant", "tool_calls": [OPENAI_CALL]}, 1, thread_id, tools=DECLARED)
        return [asking, wrapped_gemini(emptied, SHIPPED, 2, thread_id, tools=DECLARED)]

    assert "no thread_id" in refusal([load(runs(None))[1]])
    (trace,) = load(runs("chat-1"))
    assert trace.called_exactly(STATUS)


def test_calls_that_googles_sdk_ran_are_read_from_its_response(load):
    result = {"role": "user", "parts": [{"function_response": {"name": "order_status", "response": {"result": "ok"}}}]}
    history = [{"role": "user", "parts": [{"text": ASK["content"]}]}, GEMINI_CALL, result]
    got = {"candidates": [{"content": {"role": "model", "parts": [{"text": "Shipped."}]}, "finish_reason": "STOP"}]}
    (trace,) = load([generation({"contents": ASK["content"]}, got | {"automatic_function_calling_history": history})])
    assert trace.called_exactly(STATUS)
    assert trace.final_text == "Shipped."


def response(number, *output, **fields):
    return {"object": "response", "id": f"resp_{number}", "status": "completed", "output": list(output)} | fields


RESPONSES_CALL = {"type": "function_call", "call_id": "c", "name": "order_status", "arguments": '{"id": "7"}'}
RESPONSES_RESULT = {"type": "function_call_output", "call_id": "c", "output": "ok"}


def from_wrap_openai(sent, got, at):
    return smiths("llm", {"input": sent}, got, at) | {"trace_id": f"t{at}"}


def from_the_agents_sdk(sent, got, at):
    rest = without([got], "output")[0]
    return smiths("llm", {"input": sent}, {"output": got["output"]}, at, **rest) | {"trace_id": f"t{at}"}


def from_langfuses_stream(sent, got, at):
    ids = {"id": f"g{at}", "traceId": f"t{at}", "startTime": at}
    return generation(sent, got["output"][0], metadata=without([got], "output")[0], **ids)


@pytest.mark.parametrize("logged", [from_wrap_openai, from_the_agents_sdk, from_langfuses_stream])
def test_a_history_that_the_responses_api_keeps(load, logged):
    asking = logged([ASK], response(1, RESPONSES_CALL), 1)
    for link in ({"previous_response_id": "resp_1"}, {"conversation": {"id": "conv"}}):
        first = logged([ASK], response(1, RESPONSES_CALL, conversation=link.get("conversation")), 1)
        (trace,) = load([first, logged([RESPONSES_RESULT], response(2, SHIPPED, **link), 2)])
        assert (trace.tool_calls, trace.tool_calls[0].result, trace.final_text) == ([STATUS], "ok", "Shipped.")
    later = logged("Thanks.", response(3, SHIPPED, previous_response_id="resp_2"), 3)
    assert "'resp_2', which the export lacks" in refusal([load([asking, later])[1]])
    assert "'incomplete'" in refusal(load([logged([ASK], response(1, SHIPPED, status="incomplete"), 1)]))


@pytest.mark.parametrize("is_download", [False, True])
def test_two_of_langfuses_users_are_never_joined_by_their_history(load, is_download):
    rows = [
        generation([ASK], SHIPPED, id="a", traceId="a", userId="ann", startTime=1),
        generation([ASK, SHIPPED, ASK], SHIPPED, id="b", traceId="b", userId="bob", startTime=2),
    ]
    traces = [{"id": row["id"], "userId": row["userId"], "observations": without([row], "userId")} for row in rows]
    assert len(load(traces if is_download else rows)) == 2


@pytest.mark.parametrize(
    "logged",
    [
        lambda order: ({"input": {"id": order}}, {"tool_call_id": order}),
        lambda order: ({"name": "refund", "arguments": {"id": order}}, {"ls_integration": "mcp"}),
    ],
    ids=["claude-agent-sdk", "mcp"],
)
def test_a_tools_run_goes_to_the_call_that_asked_for_it(load, logged):
    def ran(order, at):
        inputs, metadata = logged(order)
        return smiths("tool", inputs, {"output": "ok"}, at, "refund", **metadata)

    blocks = [{"type": "tool_use", "id": order, "name": "refund", "input": {"id": order}} for order in "78"]
    asking = smiths("llm", {"messages": [ASK]}, {"role": "assistant", "content": blocks})
    # An MCP server that is traced too logs the call again, below the client's run.
    again = ran("7", 4) | {"parent_run_id": "r3"}
    (trace,) = load([asking, ran("8", 2) | {"error": "too late"}, ran("7", 3), again])
    assert [(call.args["id"], call.error) for call in trace.tool_calls] == [("7", None), ("8", "too late")]


def test_a_guardrail_is_no_tool_call(load):
    guardrail = smiths("tool", {}, {}, 1, "no_secrets", triggered=False, openai_span_id="span_1")
    assert load([guardrail, smiths("llm", {"messages": [ASK]}, SHIPPED, 2)])[0].tool_calls == []


@pytest.mark.parametrize("tool", [{"type": "web_search"}, {"type": "web_search_20250305", "name": "web_search"}])
def test_a_providers_own_tool_on_offer_is_no_message(load, tool):
    (trace,) = load([generation([ASK, {"role": "tool", "content": tool}], SHIPPED)])
    assert [message.role for message in trace.messages] == ["user", "assistant"]
    assert trace.offered("web_search")


def test_cache_writes_of_both_lifetimes_are_counted(load):
    details = {"input": 10, "input_cache_creation_5m": 100, "input_cache_creation_1h": 200, "output": 5}
    assert load([generation("Hi", "Hello.", usageDetails=details)])[0].usage == Usage(310, 5, cache_write_tokens=300)
