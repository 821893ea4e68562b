import json
import re
from types import SimpleNamespace
from unittest.mock import ANY

import pytest
import yaml
from support.shared_data import DATA, needs_shared_data

from trialrun import Agent, Model, ToolCall, Trace, UsageError, mock_llm, step

TOOLS = [
    {"type": "function", "function": {"name": name, "parameters": {"type": "object", "properties": properties}}}
    for name, properties in [
        ("find", {"q": {"type": "string"}}),
        ("route", {"team": {"type": "string", "enum": ["billing", "shipping"]}}),
        ("issue_refund", {"order_id": {"type": "string"}, "amount": {"anyOf": [{"type": "number"}, {"type": "null"}]}}),
    ]
]
A, B = ToolCall("find", {"q": "a"}), ToolCall("find", {"q": "b"})
REFUND = ToolCall("issue_refund", {"order_id": "7310", "amount": 5})


def trace_of(*replies):
    with mock_llm(*replies) as mock:
        for _ in replies:
            Model("openai:m").complete("hi", extra={"tools": TOOLS})
    return mock.trace


def asks(*calls):
    listed = [{"id": call_id, "function": {"name": "find", "arguments": arguments}} for call_id, arguments in calls]
    return {"role": "assistant", "tool_calls": listed}


def answers(call_id, content):
    return {"role": "tool", "tool_call_id": call_id, "content": content}


def test_called_takes_a_subset_of_values_predicates_types_and_patterns():
    trace = trace_of(A, REFUND)
    assert trace.called("issue_refund")
    assert trace.called("issue_refund", order_id="7310", amount=lambda amount: amount > 0)
    assert trace.called("issue_refund", order_id=re.compile(r"^73"), amount=int)
    assert not trace.called("issue_refund", order_id="7310", amount=6)
    assert str(trace.called("find", q="b")).splitlines() == [
        "never called find(q='b')",
        "Tool calls:",
        "  1. find(q='a')",
        "  2. issue_refund(order_id='7310', amount=5)",
    ]


def test_order_and_exactness():
    trace = trace_of([A, B], REFUND)
    assert trace.called_in_order(A, "issue_refund")
    assert not trace.called_in_order("issue_refund", "find")
    assert not trace.called_in_order(A, A)
    assert trace.called_exactly("find", B, REFUND)
    assert not trace.called_exactly(B, A, REFUND)
    assert not trace.called_exactly(A, B)
    assert trace.called_exactly("issue_refund", "find", A, ordered=False)
    assert not trace.called_exactly("issue_refund", A, A, ordered=False)
    assert trace_of("no tools").called_exactly()


def test_offered_is_false_for_a_tool_that_is_absent():
    trace = trace_of("hello")
    assert trace.offered("find")
    assert not trace.offered("delete")
    assert not trace.called("find")


@pytest.mark.parametrize(
    ("check", "message"),
    [
        (lambda trace: trace.called("issue_refnd"), "Did you mean 'issue_refund'"),
        (lambda trace: trace.called_in_order("find", "refund"), "No request offered a tool named 'refund'"),
        (lambda trace: trace.called("issue_refund", orderid="1"), "Did you mean 'order_id'"),
        (lambda trace: trace.called("issue_refund", order_id=7310), "takes order_id as string"),
        (lambda trace: trace.called("issue_refund", amount="5"), "takes amount as null or number"),
        (lambda trace: trace.called("issue_refund", order_id=int), "takes order_id as string"),
        (lambda trace: trace.called("issue_refund", amount=re.compile("5")), "takes amount as null or number"),
        (lambda trace: trace.called("issue_refund", order_id=["7310"]), "takes order_id as string"),
        (lambda trace: trace.called("route", team="Billing"), r"one of \['billing', 'shipping'\]"),
        (lambda trace: "find" not in trace.where(system="typo").tool_names, "holds no model reply"),
        (lambda trace: trace.called_in_order(), "always true"),
        (lambda trace: trace.called_exactly(["find"]), "one by one"),
        (lambda trace: trace.where(model="other").called("find"), "holds no model reply"),
        (lambda trace: trace.where(agent="nobody").offered("find"), "holds no model reply"),
        (lambda trace: trace.where(agent="nobody").called("find"), "left out every one. The calls have model='m'"),
        (lambda trace: trace_of not in trace.tool_calls, "A function was given .* Write 'trace_of' instead"),
        (lambda trace: SimpleNamespace(name="find") not in trace.tool_calls, "Write 'find' instead"),
        (lambda trace: not trace.offered(SimpleNamespace(name="find")), "Write 'find' instead"),
        (lambda trace: trace.called(SimpleNamespace(name="find"), q="a"), "Write 'find' instead"),
        (lambda trace: trace.called_in_order(SimpleNamespace(name="find")), "Write 'find' instead"),
        (lambda trace: Trace().final_text, "holds no model reply"),
    ],
)
def test_a_check_that_could_never_be_true_is_an_error(check, message):
    with pytest.raises(UsageError, match=message):
        check(trace_of(REFUND))


def test_a_filter_that_leaves_nothing_names_the_agents_that_there_are():
    with step(agent="desk"):
        trace = trace_of(A, B)
    with pytest.raises(UsageError, match=r"The calls have agent='desk', model='m'\.$"):
        trace.where(agent="model").called("find")


def test_in_still_takes_a_name_a_call_or_a_matcher():
    trace = trace_of(A)
    assert [each in trace.tool_calls for each in ("find", A, B, ANY)] == [True, True, False, True]
    assert [each in trace.tool_names for each in ("find", "route", ANY)] == [True, False, True]


def test_a_matcher_may_have_a_name():
    class Named(SimpleNamespace):
        __hash__ = None

        def __eq__(self, call):
            return call.name == self.name

    assert [Named(name=name) in trace_of(A).tool_calls for name in ("find", "route")] == [True, False]


def test_the_names_can_be_dumped_as_yaml():
    assert yaml.safe_dump(trace_of(A).tool_names) == "- find\n"


def test_a_whole_number_is_a_float_and_a_bool_is_not():
    assert trace_of(REFUND).called("issue_refund", amount=float)
    assert not trace_of(ToolCall("issue_refund", {"amount": True})).called("issue_refund", amount=float)


def test_a_number_sent_as_text_is_that_number_only_where_the_schema_wants_one():
    trace = trace_of(ToolCall("issue_refund", {"order_id": "7310", "amount": "5"}))
    assert trace.called("issue_refund", order_id="7310", amount=5)
    assert trace.tool_calls[0].args["amount"] == "5"


def test_an_async_predicate_is_refused():
    async def is_large(amount):
        return False

    with pytest.raises(UsageError, match="plain function"):
        trace_of(REFUND).called("issue_refund", amount=is_large)


def test_a_misspelling_is_caught_even_where_the_tools_are_unknown():
    trace = Trace.from_messages([{"role": "assistant", "tool_calls": [{"function": {"name": "issue_refund"}}]}])
    with pytest.raises(UsageError, match="Did you mean 'issue_refund'"):
        trace.called("issue_refnd")
    assert not trace.called("refund_status")


def test_a_name_is_found_in_a_list_of_calls_or_tools():
    trace = trace_of(A)
    assert ["find" in trace.tool_calls, A in trace.tool_calls, "route" in trace.calls[0].tools] == [True] * 3
    assert "find" in trace.messages[-1].tool_calls
    assert ["route" in trace.tool_calls, B in trace.tool_calls] == [False] * 2


def test_a_failed_call_is_falsy_has_no_data_and_is_shown_as_failed():
    def find(q: str) -> str:
        raise LookupError("The index is gone")

    with mock_llm(A, "Sorry."):
        result = Agent(tools=[find]).run("Find a")
    (call,) = result.tool_calls
    assert (bool(call), call.data, bool(A)) == (False, None, True)
    assert result.called("find").reason == "called find(q='a')"
    assert "1. find(q='a') failed: LookupError: The index is gone" in str(result.called("find", q="b"))


def test_a_tool_the_model_made_up_can_be_checked_for():
    assert trace_of(ToolCall("invented")).called("invented")


def test_where_narrows_by_model_and_system_prompt():
    with mock_llm(A, "planned", "written") as mock:
        Model("openai:big").complete("go", system="You plan trips.")
        Model("openai:big").complete("go on", system="You plan trips.")
        Model("anthropic:small").complete("go", system="You write.")
    trace = mock.trace
    assert trace.where(system="plan").final_text == trace.where(model="openai:big").final_text == "planned"
    assert trace.where(model="small").tool_names == []
    assert trace.where(system=re.compile("^You")).where(model="big").calls == trace.calls[:2]


def test_results_pair_by_id_then_by_order_live_and_from_messages():
    conversation = [
        {"role": "user", "content": "hi"},
        asks(("0", '{"q": "a"}'), ("1", '{"q": "b"}')),
        answers("1", '{"n": 2}'),
        answers("0", "one"),
        asks(("0", '{"q": "a"}')),
        answers("0", "again"),
    ]
    with mock_llm([A, B], A, "done") as mock:
        for length in (1, 4, 6):
            Model("openai:m").complete(messages=conversation[:length])
    for trace in (mock.trace, Trace.from_messages(conversation)):
        assert [call.data for call in trace.tool_calls] == ["one", {"n": 2}, "again"]
        assert [message.role for message in trace.messages][:6] == [message["role"] for message in conversation]


def test_empty_null_and_broken_arguments():
    empty, null, broken = Trace.from_messages([asks(("a", ""), ("b", None), ("c", '{"q": '))]).tool_calls
    assert (empty.args, empty.error, null.args, null.error, broken.args) == ({}, None, {}, None, {})
    assert broken.error.endswith('{"q": ')


@needs_shared_data
def test_every_tau_bench_call_gets_its_own_result():
    conversations = json.loads((DATA / "tau-airline-traces.json").read_text(encoding="utf-8"))
    for conversation in conversations:
        messages = conversation["messages"]
        results = [(message["name"], message["content"]) for message in messages if message["role"] == "tool"]
        assert [(call.name, call.result) for call in Trace.from_messages(messages).tool_calls] == results


def test_the_same_question_about_another_image_is_another_turn():
    def about(url):
        parts = [{"type": "text", "text": "What is it?"}, {"type": "image_url", "image_url": {"url": url}}]
        return Model().complete(messages=[{"role": "user", "content": parts}])

    with mock_llm("a pan", "a pot") as mock:
        about("a.png"), about("b.png")
    assert [message.text for message in mock.trace.messages] == ["What is it?", "a pan", "What is it?", "a pot"]
