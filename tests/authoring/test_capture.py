import json
import runpy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.command import trialrun
from support.layouts import LAYOUTS
from support.shared_data import DATA, needs_shared_data

from trialrun import Agent, Message, Tool, ToolCall, Trace, Tracer, judge, mock_llm, stub_tools
from trialrun._authoring.literals import statement
from trialrun._authoring.tidying import prose_in

NASTY = "\"\"\"''' \\ {turn} ${{ x }}\nimport os\r\x00\ud83d \u2019 \u202e " + "日本語" * 40


def user(text):
    return {"role": "user", "content": text}


def said(text):
    return {"role": "assistant", "content": text}


def used(name, args, result):
    call = {"id": "same", "type": "function", "function": {"name": name, "arguments": json.dumps(args)}}
    return [said(None) | {"tool_calls": [call]}, {"role": "tool", "tool_call_id": "same", "content": result}]


REFUND = [user("Refund 7"), *used("look", {"id": 7}, "paid"), *used("refund", {"id": 7}, "ok"), said("Done.")]


def capture(project, content, *arguments):
    project.write("incident.json", json.dumps(content))
    result = trialrun("capture", "incident.json", *arguments)
    assert result.exit_code == 0, result.output
    return runpy.run_path(project.path / "tests/test_incident.py")


def replies(messages):
    turns = Trace.from_messages(messages).messages
    return [message.tool_calls or message.text for message in turns if message.role == "assistant"]


def play(test, script):
    with mock_llm(*script) as mock:
        test()
    return mock.trace


@needs_shared_data
def test_real_conversations(project, ruff):
    path = DATA / "tau-airline-traces.json"
    left_out = 0
    for number, each in enumerate(json.loads(path.read_bytes()), 1):
        assert trialrun("capture", path, f"--conversation={number}", f"--out=tests/test_{number}.py").exit_code == 0
        test, script = runpy.run_path(f"tests/test_{number}.py")[f"test_{number}"], replies(each["messages"])
        results = [call.result for call in Trace.from_messages(each["messages"]).tool_calls]
        assert [call.result for call in play(test, script).tool_calls] == results
        for at in (at for at, reply in enumerate(script) if isinstance(reply, list)):
            left_out += 1
            with pytest.raises(AssertionError):
                play(test, [*script[:at], *script[at + 1 :], "Goodbye."])
    assert (number, left_out) == (20, 123)
    ruff("tests")


def test_under_pytest_it_records_replays_and_fails_on_a_wrong_argument(project, provider):
    capture(project, REFUND)
    provider.script(ToolCall("look", {"id": 7}), ToolCall("refund", {"id": 7}), "Refunded.")
    project.run("-Werror::trialrun.TrialrunWarning").assert_outcomes(passed=1)
    project.replay().assert_outcomes(passed=1)
    provider.script(ToolCall("look", {"id": 7}), ToolCall("refund", {"id": 8}), "Refunded.")
    project.run("--llm-mode=live").assert_outcomes(failed=1)


def test_a_trace_keeps_its_tools_and_leaves_judges_out(project):
    def look(order: int) -> str:
        """Find an order."""
        return f"order {order} is paid"

    script = [ToolCall("look", {"order": 7}), "Paid.", "Bye."]
    agent = Agent(system_prompt="Be brief.", tools=[look])
    with Tracer("incident.jsonl"), mock_llm(*script, "PASS", "Hi.", judges=True):
        judge(agent.run("Thanks", history=agent.run("Order 7?")), "Is it polite?")
        agent.run("Another customer")
    listing = trialrun("capture", "incident.jsonl")
    assert (listing.exit_code, listing.output.splitlines()[2].split()[-4:]) == (1, ["1", "none", "Another", "customer"])
    trialrun("capture", "incident.jsonl", "--conversation=1")
    trace = play(runpy.run_path("tests/test_incident_1.py")["test_incident_1"], script)
    assert trace.tool_calls[0].result == "order 7 is paid"
    assert (trace.calls[0].tools[0].description, trace.messages[0].text) == ("Find an order.", "Be brief.")


def test_anthropic_messages(project):
    asked = [{"type": "tool_use", "id": f"t{n}", "name": "look", "input": {"id": n}} for n in (1, 2)]
    told = [
        {"type": "tool_result", "tool_use_id": f"t{n}", "content": [{"type": "text", "text": f"r{n}"}]} for n in (2, 1)
    ]
    tool = {"name": "look", "description": "Find it.", "input_schema": {"type": "object", "properties": {"id": {}}}}
    messages = [user("Both"), said(asked), user(told), said([{"type": "text", "text": "Found."}])]
    made = capture(project, {"system": "Be brief.", "tools": [tool], "messages": messages})
    trace = play(made["test_incident"], [[ToolCall("look", {"id": n}) for n in (1, 2)], "Found."])
    assert [call.result for call in trace.tool_calls] == ["r1", "r2"]
    assert (made["SYSTEM"], made["TOOLS"][0].description) == ("Be brief.", "Find it.")


def test_with_no_tools_the_reply_is_checked(project):
    test = capture(project, [user("Hi"), said("Hello.")])["test_incident"]
    play(test, ["Hello."])
    with mock_llm("Go away.", "FAIL", judges=True), pytest.raises(AssertionError):
        test()


def test_text_is_only_data(project, ruff):
    name = 'a.b"\n)'
    messages = [user(NASTY), *used(name, {name: [NASTY, float("inf")]}, NASTY), said(NASTY)]
    made = capture(project, [{"role": "system", "content": NASTY}, *messages])
    (turn,) = made["TURNS"]
    assert [made["SYSTEM"], *(message.text for message in turn)] == [NASTY, NASTY, "", NASTY, NASTY]
    assert turn[1].tool_calls == [ToolCall(name, {name: [NASTY, float("inf")]})]
    ruff("tests")


scalars = (
    st.none()
    | st.integers()
    | st.floats(allow_nan=False)
    | st.text(st.characters())
    | st.text("ab '\"\\\n", min_size=90)
)


@settings(max_examples=40)
@given(st.recursive(scalars, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=8))
def test_any_value_reads_back(value):
    assert eval(statement("", value).encode("utf-8")) == value


def test_redaction(project):
    project.ini(llm_redact="Ł\\w+@example\\.com\n4111\\d+")
    args = {"to": "Łucja@example.com", "card": 41111111, "id": 7}
    messages = [
        user("I am Łucja@example.com"),
        *used("mail", args, json.dumps(args)),
        said("sk-openai-secret-0123456789"),
    ]
    test = capture(project, messages)["test_incident"]
    text = (project.path / "tests/test_incident.py").read_text("utf-8")
    assert [secret for secret in ("ucja", "4111", "sk-openai") if secret in text] == []
    assert play(test, replies(messages)).tool_calls[0].error is None


def test_stubs_answer_in_order_and_never_with_another_calls_result():
    earlier = [user("a"), *used("get", {"id": 1}, "old"), *used("get", {"id": 2}, "two")]
    messages = [*earlier, user("b"), *used("get", {"id": 1}, "first"), *used("get", {"id": 1}, "second")]
    with mock_llm([ToolCall("get", {"id": n}) for n in (1, 1, 1, 2, 3)], "Done."):
        calls = Agent(tools=stub_tools([Tool("get")], messages)).run("b", history=[Message("user", "a")]).tool_calls
    assert [call.result for call in calls[:4]] == ["first", "second", "second", "two"]
    assert "No result was recorded" in calls[4].error


LINE = {"format": 1, "run": "r", "kind": "llm", "role": "subject"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (json.dumps(user("a")) + '\n{"role": "assis', "line 2: it is cut short"),
        ("[]", "no messages"),
        ("[" * 100_000, "nested too deeply"),
        ('{"messages": 3}', "not a list"),
        ('[{"role": ["user"]}]', "not a message"),
        ('[{"role": "user", "parts": [{"text": "Hi"}]}]', "does not know"),
        ('[{"role": "assistant", "tool_calls": [{"name": "x"}]}]', "no function name"),
        (json.dumps([user("Anyone?")]), "nothing to test"),
        (json.dumps([user([{"text": "Hi"}]), said("Hello.")]), "does not know"),
        (json.dumps([user([{"type": "image_url"}]), said("Hello.")]), "nothing to send"),
        (json.dumps({"observations": ["an id"]}), "no generation"),
        (json.dumps(LINE), "content=True"),
        (json.dumps(LINE | {"format": 3}), "Upgrade"),
        (json.dumps(LINE | {"error": "503"}), "no model call that was answered"),
    ],
    ids=lambda text: text[:20],
)
def test_bad_input(project, text, message):
    project.write("incident.json", text)
    result = trialrun("capture", "incident.json")
    assert (result.exit_code, result.output.count("\n"), (project.path / "tests").exists()) == (1, 1, False)
    assert message in result.output


def test_it_overwrites_nothing(project):
    project.write("incident.json", json.dumps(REFUND))
    mine = project.write("tests/test_incident.py", "mine")
    assert trialrun("capture", "incident.json").exit_code == 1
    assert mine.read_text("utf-8") == "mine"


@pytest.mark.parametrize(
    "text", ["SELECT name FROM orders WHERE status IS open AND late", "git log --oneline on the main branch of it"]
)
def test_a_query_or_a_command_is_not_loosened_like_prose(text):
    assert prose_in(ToolCall("run", {"q": text, "why": "The customer <<redacted>> says that it came late"})) == ["why"]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_becomes_the_same_test(project, layout):
    made = capture(project, LAYOUTS[layout])
    trace = play(made["test_incident"], [ToolCall("refund", {"id": 7}), "Done."])
    assert [call.result for call in trace.tool_calls] == ["ok"]
    with pytest.raises(AssertionError):
        play(made["test_incident"], ["Done."])


def generation(second, sent, output):
    return {"type": "GENERATION", "traceId": "t", "startTime": f"09:00:0{second}", "input": sent, "output": output}


ASK, CALL, RESULT, DONE = user("Refund 7"), *used("refund", {"id": 7}, "ok"), said("Done.")
OFFERED = [{"type": "function", "function": {"name": "refund", "description": "Pay back."}}]
GENERATIONS = [
    generation(2, json.dumps({"messages": [ASK, CALL, RESULT], "tools": OFFERED}), json.dumps(DONE)),
    {"type": "SPAN", "traceId": "t", "input": {"id": 7}, "output": "ok"},
    generation(1, [ASK, {"role": "tool", "content": OFFERED[0]}], CALL),
]


@pytest.mark.parametrize(
    "export",
    [
        {"id": "t", "observations": GENERATIONS},
        GENERATIONS,
        {"input": LAYOUTS["responses"][:-1], "tools": OFFERED, "output": LAYOUTS["responses"][-1:]},
    ],
    ids=["langfuse-trace", "langfuse-observations", "responses-request"],
)
def test_exports_that_wrap_their_messages(project, export):
    made = capture(project, export)
    assert made["TOOLS"][0].description == "Pay back."
    assert [message.text for message in made["TURNS"][0]] == ["Refund 7", "", "ok", "Done."]


def test_a_reply_that_was_cut_off_is_pointed_out(project):
    project.write("incident.json", json.dumps([ASK, DONE | {"stop_reason": "max_tokens"}]))
    assert "may hide a tool call, as its stop_reason is 'max_tokens'" in trialrun("capture", "incident.json").output


def test_a_number_in_a_log_of_messages_stays_that_of_a_record_when_sessions_are_joined(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    said = {"apples": "ann", "pears": "ann", "plums": "bob"}
    records = [
        {"session_id": name, "messages": [{"role": "user", "content": text}, {"role": "assistant", "content": "Yes."}]}
        for text, name in said.items()
    ]
    (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, records)), encoding="utf-8")
    listed = trialrun("capture", "log.jsonl", "--list").output.splitlines()
    assert [line.split()[:2] for line in listed[1:]] == [["1+", "ann"], ["3", "bob"]]

    def captured(which, name):
        output = trialrun("capture", "log.jsonl", "--conversation", which).output
        source = (tmp_path / f"tests/test_log_{name}.py").read_text(encoding="utf-8")
        return [text for text in said if text in source], "pass --conversation 1+." in output

    assert captured("2", "2") == (["pears"], True)
    assert captured("3", "3") == (["plums"], False)
    assert captured("1+", "1_whole") == (["apples", "pears"], False)
    for which in ("4", "4+"):
        assert trialrun("capture", "log.jsonl", "--conversation", which).exit_code == 1
