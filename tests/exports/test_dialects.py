"""Each layout of spans. The files in data/ are real instrumentations' output: see data/make.py."""

import json
from pathlib import Path

import pytest
from support.shared_data import DATA, needs_shared_data
from support.spans import agent, asks, call, load, said, span, told, user

from trialrun import ToolCall, Trace, UsageError, judge, load_traces, mock_llm

HERE = Path(__file__).with_name("data")
REFUSED = [
    lambda trace: trace.called("refund"),
    lambda trace: trace.called_exactly(),
    lambda trace: trace.offered("refund"),
    lambda trace: trace.where(model="gpt-5-mini").tool_calls,
    lambda trace: "refund" in trace.tool_names,
    lambda trace: trace.final_text,
    lambda trace: trace.messages,
    lambda trace: judge(trace, "Is it polite?"),
]


def assert_refused(trace, advice):
    for check in REFUSED:
        with pytest.raises(UsageError, match=advice):
            check(trace)


@needs_shared_data
@pytest.mark.parametrize("name", ["openinference", "openllmetry", "pydantic"])
def test_shared_spans(name):
    (trace,) = load_traces(DATA / "otlp" / f"{name}.json")
    assert [each.text for each in trace.messages] == ["Be brief.", "Where is order 7?", "", "shipped", "DONE"]
    assert [(each, each.result) for each in trace.tool_calls] == [(ToolCall("order_status", {"id": "7"}), "shipped")]
    assert (trace.usage.input_tokens, trace.usage.output_tokens, trace.usage.cached_tokens) == (22, 6, 8)
    assert trace.offered("order_status")


@needs_shared_data
def test_shared_spans_without_content():
    traces = load_traces(DATA / "otlp" / "openai-v2-no-content.json")
    assert sum(each.usage.input_tokens for each in traces) == 22
    for trace in traces:
        assert_refused(trace, "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT")


@needs_shared_data
def test_tau_bench_loads_call_for_call():
    path = DATA / "tau-airline-traces.json"
    for trace, each in zip(load_traces(path), json.loads(path.read_bytes()), strict=True):
        asked = [one["function"] for message in each["messages"] for one in message.get("tool_calls") or ()]
        results = [message["content"] for message in each["messages"] if message["role"] == "tool"]
        assert trace.tool_calls == [ToolCall(one["name"], json.loads(one["arguments"])) for one in asked]
        assert [one.result for one in trace.tool_calls] == results
        assert trace.messages == Trace.from_messages(each["messages"]).messages


@pytest.mark.parametrize(
    "name",
    [
        *("openinference-console", "openinference-responses", "openinference-dropped"),
        *("openai-v2-logs", "openllmetry-numbered"),
    ],
)
def test_real_spans(name):
    (trace,) = load_traces(f"data/{name}.json")
    assert trace.called_exactly(ToolCall("look", {"order": 7}), ToolCall("refund", {"order": 7}), strict=True)
    assert [each.text for each in trace.messages] == [
        "Be brief.",
        "Please refund order 7",
        "",
        "ok",
        "",
        "ok",
        "Refunded.",
    ]
    assert [each.result for each in trace.tool_calls] == ["ok", "ok"]
    assert (trace.final_text, trace.usage.input_tokens, trace.calls[0].model) == ("Refunded.", 300, "gpt-5-mini")


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("openinference-hidden", "OPENINFERENCE_HIDE_"),
        ("openinference-cut", "OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT"),
        ("pydantic-ai-hidden", "include_content=True"),
        ("openai-v2-hidden", "CAPTURE_MESSAGE_CONTENT=true"),
    ],
)
def test_real_spans_without_all_their_content(name, advice):
    for trace in load_traces(f"data/{name}.json"):
        assert_refused(trace, rf"{name}.json, line \d: .*{advice}")


def test_a_framework_and_its_sdk_both_instrumented():
    (trace,) = load_traces("data/pydantic-ai-with-openinference.json")
    assert [(repr(each), each.error) for each in trace.tool_calls] == [
        ("ask_billing(question='Refund 7')", None),
        ("refund(order=70)", "No such order."),
        ("refund(order=7)", None),
    ]
    assert (trace.usage.input_tokens, sum(each.error is not None for each in trace.calls)) == (600, 1)
    assert (trace.final_text, trace.where(agent="billing").final_text) == ("Bye.", "Paid.")
    assert trace.where(agent="desk").tool_names == ["ask_billing"]
    with pytest.raises(UsageError, match="Did you mean"):
        trace.called("refnd")
    seen = []
    with mock_llm(lambda request: seen.append(request) or "PASS", judges=True):
        assert judge(trace, "Is it polite?")
    assert '"args": {"order": 70}' in seen[0].messages[-1].text


@pytest.mark.parametrize("path", sorted(HERE.glob("phoenix.*")), ids=lambda path: path.name)
def test_phoenix(path):
    first, second = load_traces(path)
    assert (first.id, first.tool_names, first.final_text) == ("s-1", ["get_order", "refund"], "Refunded.")
    assert [(repr(each), each.data) for each in second.tool_calls] == [
        ("get_order(order_id='2044')", {"ok": "get_order"})
    ]
    assert first.usage.input_tokens == 300


def test_openinference_without_the_sdks_bodies(tmp_path):
    """As its instrumentations of frameworks write spans."""
    text = (HERE / "openinference-console.json").read_text("utf-8").replace('put.value"', 'put.other"')
    (tmp_path / "a.json").write_text(text, "utf-8")
    (trace,) = load_traces(tmp_path / "a.json")
    assert [(repr(each), each.result) for each in trace.tool_calls] == [
        ("look(order=7)", "ok"),
        ("refund(order=7)", "ok"),
    ]
    assert trace.offered("refund")
    (tmp_path / "a.json").write_text(text.replace("llm.input_messages.0", "lost"), "utf-8")
    assert_refused(load_traces(tmp_path / "a.json")[0], "lost part of llm.input_messages")


def test_events_on_the_span_with_bedrocks_blocks(tmp_path):
    def event(name, **fields):
        return {"name": f"gen_ai.{name}", "attributes": span(fields)["attributes"]}

    use = json.dumps([{"text": "Sure."}, {"toolUse": {"toolUseId": "t", "name": "refund", "input": {"order": 7}}}])
    result = json.dumps([{"toolResult": {"toolUseId": "t", "status": "error", "content": [{"text": "Too late."}]}}])
    events = [
        event("user.message", content='[{"text": "Refund 7"}]'),
        event("assistant.message", content=use),
        event("tool.message", content=result),
        event("choice", message='[{"text": "Sorry."}]', finish_reason="end_turn"),
    ]
    (trace,) = load(tmp_path, call(None, None, events=events))
    assert [(repr(each), each.error) for each in trace.tool_calls] == [("refund(order=7)", "Too late.")]
    assert (trace.messages[0].text, trace.final_text) == ("Refund 7", "Sorry.")


def test_what_may_hide_a_tool_call_is_refused(tmp_path):
    hi = [user("Hi")]
    cut = call(hi, None, {"gen_ai.output.messages": json.dumps([asks("refund", "c", order=7)])[:40]})
    dropped = span({"llm.input_messages.0.message.role": "user"}, droppedAttributesCount=3)
    for each, advice in ((cut, "lost part of gen_ai.output"), (dropped, "COUNT_LIMIT"), (agent("a"), "no span of a")):
        assert_refused(load(tmp_path, each)[0], advice)
    for reason in ("length", "tool_calls"):
        (trace,) = load(tmp_path, call(hi, said("I will"), {"gen_ai.response.finish_reasons": reason}))
        with pytest.raises(UsageError, match=f"may hide a tool call.*{reason}"):
            trace.called("refund")
    with pytest.raises(UsageError, match=r"line 2: in the span \w+, messages\[1\] has the part .* does not know"):
        load(tmp_path, call(hi, said("Hi")), call(hi, {"role": "assistant", "parts": [{"type": "new_call"}]}))


def test_our_own_spans_leave_judges_out_and_keep_a_replays_usage(tmp_path):
    ours = {
        "trialrun.run.id": "r",
        "session.id": "r",
        "gen_ai.usage.input_tokens": None,
        "trialrun.usage.input_tokens": 7,
    }
    failed = {"role": "tool", "parts": [told("c", "No.")["parts"][0] | {"is_error": True}]}
    traces = load(
        tmp_path,
        call([user("a"), asks("refund", "c"), failed], said("Sorry."), ours | {"trialrun.role": "subject"}, chat="1"),
        call([user("Judge")], asks("verdict"), ours | {"trialrun.role": "judge"}),
        call([user("b")], said("Hi."), ours | {"trialrun.role": "subject"}, chat="2"),
    )
    assert [(each.id, each.usage.input_tokens) for each in traces] == [("1", 7), ("2", 7)]
    assert [each.error for each in traces[0].tool_calls] == ["No."]


@pytest.mark.parametrize("reason", ["tool_calls", "stop"])
def test_litellm_keeps_a_replys_tool_calls_beside_its_message(tmp_path, reason):
    beside = {
        "gen_ai.response.finish_reasons": json.dumps([reason]),
        "gen_ai.completion.0.function_call.name": "refund",
        "gen_ai.completion.0.function_call.arguments": '{"order": 7}',
        "gen_ai.completion.1.function_call.name": "note",
    }
    (trace,) = load(tmp_path, call([user("Hi")], said("On it."), beside))
    assert trace.called_exactly(ToolCall("refund", {"order": 7}), ToolCall("note", {}), strict=True)
    (trace,) = load(tmp_path, call([user("Hi")], asks("refund", order=7), beside))
    assert trace.tool_names == ["refund"]


@pytest.mark.parametrize(("mask", "advice"), [("[REDACTED]", "In Strands"), ("redacted-by-litellm", "In LiteLLM")])
def test_a_mask_is_not_taken_for_what_was_said(tmp_path, mask, advice):
    whole = call([user("Hi")], None, {"gen_ai.output.messages": mask})
    for masked in (call([user(mask)], said("Hello.")), call([user("Hi")], said(mask)), whole):
        assert_refused(*load(tmp_path, masked), advice)
    (trace,) = load(tmp_path, call([user("Hi"), said("Your address?"), user(mask)], said("Thanks.")))
    assert trace.final_text == "Thanks."
