"""`trialrun capture` on exports of many conversations: the list, choosing one, and `--cases`."""

import json
import re
import runpy
import shlex
import sys
from pathlib import Path

import pytest
from support.command import trialrun
from support.shared_data import DATA, needs_shared_data

from trialrun import ToolCall, Trace, load_cases, mock_llm
from trialrun._authoring import case_files
from trialrun._cases import limits
from trialrun._cli import capture_listing

SAMPLES = Path(__file__).parents[1] / "platforms/samples"
LOOK, REFUND = ToolCall("look", {"id": 7}), ToolCall("refund", {"id": 7})


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pytest.ini").write_text("[pytest]\nllm_model = openai:gpt-5-mini\n")
    monkeypatch.setenv("TRIALRUN_MODEL", "openai:gpt-5-mini")
    return tmp_path


def chat(name, asked, *calls, answer="Done.", result="ok", system="Be brief."):
    messages = [{"role": "system", "content": system}, {"role": "user", "content": asked}]
    for call in calls:
        listed = {"id": f"{name}.1", "function": {"name": call.name, "arguments": json.dumps(call.args)}}
        messages += [{"role": "assistant", "tool_calls": [listed]}, {"role": "tool", "content": result}]
    return {"id": name, "messages": messages + [{"role": "assistant", "content": answer}] * bool(answer)}


def export(*conversations):
    Path("day.jsonl").write_text("".join(f"{json.dumps(each)}\n" for each in conversations))


def capture(*arguments, status=0):
    result = trialrun("capture", "day.jsonl", *arguments)
    assert result.exit_code == status, result.output
    return result.output


def play(case, *script, test="tests/test_day.py"):
    replay = runpy.run_path(test)["replay"]
    with mock_llm(*script) as mock:
        replay(case)
    return mock.trace


def written(folder):
    return sorted(path.name for path in folder.rglob("*") if path.name not in ("day.jsonl", "pytest.ini"))


def test_the_manual_shows_the_real_output(folder):
    runs = [SAMPLES / f"langsmith-{name}.jsonl" for name in ("chat", "streamed", "refused")]
    Path("runs.jsonl").write_bytes(b"".join(map(Path.read_bytes, runs)))
    page = (Path(__file__).parents[2] / "docs/reference/drafting.md").read_text("utf-8")
    shown = re.findall(r"^\$ trialrun (capture .*)\n((?:(?![$`]).*\n)*)", page, re.MULTILINE)
    assert len(shown) == 2
    for command, output in shown:
        assert trialrun(*shlex.split(command)).output.replace("\\", "/") == output


def test_a_long_list_is_cut_unless_it_is_asked_for(folder):
    export(*(chat(f"c{n}", f"Order {n}?") for n in range(40)))
    *rows, error = capture(status=1).splitlines()
    assert (len(rows), rows[-1].split()[:2]) == (31, ["40", "c39"])
    assert "holds 40 conversations. These are the last 30, and --list shows all." in error
    assert len(capture("--list").splitlines()) == 41


@pytest.mark.parametrize("which", ["2", "a1", "KETTLE", "refund", "555"])
def test_one_is_chosen_by_its_number_id_or_text(folder, which):
    second = "555" if which == "555" else "a1"
    export(chat("a12", "Order 2, or 555?", LOOK, system="Refund kettles."), chat(second, "My kettle!", REFUND))
    assert f"from {second}: 1 turn, 1 tool call" in capture("--conversation", which)
    assert "My kettle!" in Path("tests/test_day_2.py").read_text()


@pytest.mark.parametrize(
    ("which", "message"),
    [("order", "2 conversations with 'order'"), ("3", "none has the number"), ("x", "none has the id")],
)
def test_a_choice_that_is_not_one_conversation_writes_nothing(folder, which, message):
    export(chat("a", "Order 3?"), chat("b", "Order 4?"))
    assert message in capture("--conversation", which, status=1)
    assert written(folder) == []


def test_a_progress_bar_is_only_for_a_terminal(folder, monkeypatch, capsys):
    export(chat("a", "Hi"))
    monkeypatch.setattr(capture_listing, "_MANY_BYTES", 1)
    assert "Reading" not in capture("--list")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    with capture_listing.opened(Path("day.jsonl")):
        shown = capsys.readouterr()
    assert (shown.out, "Reading" in shown.err, "100%" in shown.err) == ("", True, True)


def test_the_summary_accounts_for_every_conversation(folder):
    garbled = chat("garbled", "Refund 9", REFUND)
    garbled["messages"][2]["tool_calls"][0]["function"]["arguments"] = '{"id": '
    export(
        chat("a", "Refund 7", LOOK, REFUND),
        chat("again", "Refund 7", LOOK, REFUND, answer="All done."),
        chat("other-result", "Refund 7", LOOK, REFUND, result="late"),
        chat("silent", "Anyone?", answer=None),
        garbled,
        chat("nan", "Refund 8", ToolCall("refund", {"id": float("nan")})),
        {"id": "g", "traceId": "t", "type": "GENERATION"},
    )
    assert capture("--cases=day.json").replace("\\", "/").splitlines() == [
        "Wrote day.json: 2 cases.",
        "Wrote tests/test_day.py, which checks 2 turns and 4 tool calls.",
        "Dropped 1 duplicate.",
        "Left out 1 conversation: silent (line 4).",
        "  The conversation has no user message with a reply after it, so there is nothing to test.",
        "Left out 1 conversation: garbled (line 5).",
        "  A tool call's arguments are not a JSON object, so no model can be expected to repeat them.",
        "Left out 1 conversation: nan (line 6).",
        "  A case file cannot hold one of its values: NaN, half a character, or one nested 100 deep.",
        "Left out 1 conversation: t (line 7).",
        "  A model call has no input, so what it did is unknown. Export observations with their input and output (the "
        "API's field group `io`), and check that the application neither masks them nor sets capture_input or "
        "capture_output to False.",
        "In 2 cases, a tool's schema was guessed from its calls.",
        "",
        "The case file holds production data, and so will the recordings. llm_redact is not set.",
        "Read the cases for personal data before you commit them, and correct those that went wrong.",
        "No model was called. A first run makes about 6 model calls: pytest tests/test_day.py",
    ]
    assert [case["id"] for case in load_cases(folder / "day.json")] == ["a", "other-result"]


def test_text_narrows_the_cases(folder):
    export(chat("a", "Refund 7", REFUND), chat("b", "Hi"), chat("c", "Money back!", REFUND))
    capture("--cases=day.yaml", "--conversation=refund")
    assert [case["id"] for case in load_cases(folder / "day.yaml")] == ["a", "c"]


def test_a_case_fails_on_any_other_calls(folder):
    why = ToolCall("note", {"id": 7, "text": "The customer says that it came too late"})
    export(chat("a", "Refund 7", LOOK, REFUND, why))
    assert "any value passes: note(text)" in capture("--cases=day.yaml")
    (case,) = load_cases(folder / "day.yaml")
    play(case, LOOK, REFUND, ToolCall("note", {"id": 7, "text": "Late."}), "Refunded.")
    for calls in (
        [LOOK, why],
        [LOOK, REFUND, REFUND, why],
        [REFUND, LOOK, why],
        [LOOK, ToolCall("refund", {"id": 8}), why],
        [LOOK, ToolCall("refund", {"id": 7, "force": True}), why],
        [LOOK, REFUND, ToolCall("note", {"id": 7})],
    ):
        with pytest.raises(AssertionError, match="Turn 1"):
            play(case, *calls, "Refunded.")


def test_a_case_with_no_tools_or_no_last_reply(folder):
    export(chat("words", "Hi", answer="Hello."), chat("cut", "Refund 7", LOOK, answer=None))
    capture("--cases=day.yaml")
    words, cut = load_cases(folder / "day.yaml")
    play(words, "Hello.")
    play(cut, LOOK)
    with mock_llm("Go away.", "FAIL", judges=True), pytest.raises(AssertionError):
        runpy.run_path("tests/test_day.py")["replay"](words)


@pytest.mark.parametrize("suffix", [".jsonl", ".json", ".yaml"])
def test_text_stays_text(folder, suffix):
    texts = ["!!python/object/apply:os.getcwd []", "=1+1", "007", "1e3", "no", "null", "*a", "<<", "a\n\n", " b \n c"]
    texts += ["\"\"\"'''\\ @@{tests}\r\n---\n\x00\x1a\x85\u2028\u202e\ufeff日本語😀", "2026-01-01", "x\n...\n"]
    export(
        *(chat(f"c{n}", text, ToolCall("f", {text: text}), result=text, system=text) for n, text in enumerate(texts))
    )
    capture(f"--cases=cases{suffix}")
    for text, case in zip(texts, load_cases(folder / f"cases{suffix}"), strict=True):
        (turn,) = case["turns"]
        assert [case["system"], turn["user"], turn["recorded"][1]["content"]] == [text] * 3
        assert turn["calls"] == [{"name": "f", "args": {text: text}}]


def test_redaction_reaches_everything(folder):
    (folder / "pytest.ini").write_text("[pytest]\nllm_redact = \\w+@example\\.com\n  4111\\d+\n")

    def of(person):
        mail = f"{person}@example.com"
        call = ToolCall("mail", {"to": mail, "card": 41111111, "id": 7})
        tools = [{"name": "mail", "description": f"Writes to {mail}."}]
        return chat(mail, f"I am {mail}", call, result=json.dumps([mail]), answer=mail, system=mail) | {"tools": tools}

    export(of("lucja"), of("marek"), chat("ola@example.com", "Hi", answer=None))
    shown = capture("--list") + capture("--cases=cases.jsonl", "--out=tests/test_day.py")
    stored = Path("cases.jsonl").read_text() + Path("tests/test_day.py").read_text()
    assert [secret for secret in ("lucja", "marek", "ola@", "4111") if secret in shown + stored] == []
    (case,) = load_cases(folder / "cases.jsonl")
    play(case, ToolCall("mail", {"to": "x", "card": 1, "id": 7}), "Sent.")
    with pytest.raises(AssertionError):
        play(case, ToolCall("mail", {"to": "x", "card": 1, "id": 8}), "Sent.")


@pytest.fixture(params=["--cases=day.yaml", "--conversation=1"])
def first_test(request):
    """Captures in either form, and gives a function that plays the first conversation."""

    def make():
        capture(request.param, "--out=test_day.py")
        made = runpy.run_path("test_day.py")
        if "replay" not in made:
            return made["test_day"]
        return lambda: made["replay"](load_cases(Path("day.yaml").resolve())[0])

    return make


def test_only_what_was_redacted_is_left_unchecked(folder, first_test):
    (folder / "pytest.ini").write_text("[pytest]\nllm_redact = \\w+@example\\.com\n")
    args = {"to": "al@example.com", "pay": {"cc": ["bo@example.com"], "sum": 5}, "q": "mail=al@example.com [a]*"}
    export(chat("a", "Pay", ToolCall("send", args)))
    test = first_test()
    with mock_llm(ToolCall("send", args | {"to": 1, "q": "mail=<<redacted>> [a]*"}), "Sent."):
        test()
    for wrong in (
        args | {"pay": {"cc": ["bo@example.com"], "sum": 500}},
        args | {"q": "mail=al@example.com a"},
        args | {"q": f"drop {args['q']}"},
        args | {"force": True},
        {"pay": args["pay"], "q": args["q"]},
    ):
        with mock_llm(ToolCall("send", wrong), "Sent."), pytest.raises(AssertionError):
            test()


def test_a_conversation_that_called_none_of_its_tools_is_judged(folder, first_test):
    offered = {"tools": [{"name": "look", "parameters": {"type": "OBJECT", "properties": {"id": {"type": "INTEGER"}}}}]}
    export(chat("a", "Open?", answer="No.") | offered, chat("b", "Open?", answer="Yes.") | offered)
    test = first_test()
    with mock_llm("No.") as mock:
        test()
    assert mock.trace.calls[0].tools[0].parameters["properties"] == {"id": {"type": "integer"}}
    for script in (["Yes.", "FAIL"], [LOOK, "No."]):
        with mock_llm(*script, judges=True), pytest.raises(AssertionError):
            test()
    assert "2 cases, no tool was called" in capture("--cases=both.jsonl")


def test_redaction_finds_what_json_spells_otherwise(folder):
    patterns = ['"ssn": ?"[^"]+"', r"pay\.test/\w+", r"\+48\d+", r"4111\d+", r"\w+@example\.com"]
    (folder / "pytest.ini").write_text("[pytest]\nllm_redact = " + "\n  ".join(patterns))
    result = r'{"ssn": "078-05", "link": "pay.test\/s3cr3t", "phone": "\u002B48555", "plan": "gold"}'
    export(chat("a", result, ToolCall("save", {"ssn": "078-05", "card": 41111111.0}), result=result))
    stored = capture("--list") + capture("--cases=day.json") + Path("day.json").read_text()
    Path("day.jsonl").rename("lucja@example.com.jsonl")
    trialrun("capture", "lucja@example.com.jsonl")
    stored += Path("tests/test_redacted.py").read_text()
    assert [word for word in ("078", "s3cr3t", "48555", "4111", "lucja", "gold") if word in stored] == ["gold"]


def test_an_id_that_looks_like_a_number(folder):
    export(chat("a", "One"), chat("1", "Two"), chat("02", "Three"))
    assert "from 02:" in capture("--conversation=02")
    said = capture("--conversation=1")
    assert ("The conversation with that id is number 2." in said, "from a:" in said) == (True, True)


def test_a_system_prompt_that_changed_is_pointed_out(folder):
    first, second = chat("a", "Hi", system="It is Monday."), chat("a", "Hi", system="It is Tuesday.")
    second["messages"] += chat("a", "Bye")["messages"][1:]
    export(*(each | {"session_id": "s"} for each in (first, second)))
    assert "The system prompt changed" in capture()


def test_cases_go_on_in_another_file_at_the_loaders_limit(folder, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 600)
    export(*(chat(f"c{n}", f"Order {n}?") for n in range(5)), chat("huge", "Hi " * 300))
    assert "huge (line 6)" in capture("--cases=day.json")
    parts = [folder / "day.json", folder / "day-2.json"]
    assert [case["id"] for part in parts for case in load_cases(part)] == [f"c{n}" for n in range(5)]
    assert max(part.stat().st_size for part in parts) <= 600
    assert '@cases("../day-2.json")\ndef test_day_2(case):' in Path("tests/test_day.py").read_text()


@pytest.mark.parametrize("mine", ["day.yaml", "test_day.py"])
def test_nothing_is_overwritten(folder, mine):
    export(chat("a", "Hi"))
    Path(mine).write_text("mine")
    assert "exists already" in capture("--cases=day.yaml", "--out=test_day.py", status=1)
    assert (written(folder), Path(mine).read_text()) == ([mine], "mine")


@pytest.mark.parametrize("trouble", [KeyboardInterrupt(), OSError(28, "No space left on device")])
def test_nothing_is_left_half_written(folder, monkeypatch, trouble):
    export(chat("a", "Hi"), chat("b", "Bye"))
    add = case_files.CaseFiles.add

    def add_one(self, case):
        if self.counts:
            raise trouble
        add(self, case)

    monkeypatch.setattr(case_files.CaseFiles, "add", add_one)
    capture("--cases=new/folder/day.yaml", status=1)
    assert written(folder) == []


def test_a_broken_line_stops_everything_as_its_conversation_is_unknown(folder):
    Path("day.jsonl").write_text(f'{json.dumps(chat("a", "Hi"))}\n{{"id": "b", "mess\n')
    assert "day.jsonl, line 2: it is cut short" in capture("--cases=day.yaml", status=1)
    assert written(folder) == []


def test_a_table_cannot_hold_the_cases(folder):
    assert "Use .jsonl, .json or .yaml" in capture("--cases=day.csv", status=1)


@needs_shared_data
def test_real_conversations(folder):
    path = DATA / "tau-airline-traces.json"
    assert "20 cases" in trialrun("capture", path, "--cases=day.jsonl").output
    for case, real in zip(load_cases(folder / "day.jsonl"), json.loads(path.read_bytes()), strict=True):
        trace = Trace.from_messages(real["messages"])
        script = [each.tool_calls or each.text for each in trace.messages if each.role == "assistant"]
        assert [(call, call.result) for call in play(case, *script).tool_calls] == [
            (call, call.result) for call in trace.tool_calls
        ]
        for at in [at for at, reply in enumerate(script) if isinstance(reply, list)][:1]:
            with pytest.raises(AssertionError):
                play(case, *script[:at], *script[at + 1 :], "Goodbye.")


def test_from_an_openinference_application_to_a_test_that_misses_a_dropped_call(project, provider, ruff, monkeypatch):
    instrumentation = pytest.importorskip("openinference.instrumentation.openai")
    import openai
    from google.protobuf.json_format import MessageToJson
    from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    def application(client, question):
        schema = {"type": "object", "properties": {"id": {"type": "integer"}}}
        tools = [{"type": "function", "function": {"name": name, "parameters": schema}} for name in ("look", "refund")]
        messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": question}]
        while (
            reply := client.chat.completions.create(model="m", messages=messages, tools=tools).choices[0].message
        ).tool_calls:
            messages += [reply, {"role": "tool", "tool_call_id": reply.tool_calls[0].id, "content": "paid"}]

    # Its spans only go to memory.
    monkeypatch.delenv("OTEL_SDK_DISABLED", raising=False)
    spans, tracing, instrumentor = InMemorySpanExporter(), TracerProvider(), instrumentation.OpenAIInstrumentor()
    tracing.add_span_processor(SimpleSpanProcessor(spans))
    provider.script(LOOK, REFUND, "Refunded.", LOOK, "It is paid.")
    instrumentor.instrument(tracer_provider=tracing)
    try:
        with openai.OpenAI() as client:
            application(client, "Refund order 7.")
            application(client, "Is order 7 paid?")
    finally:
        instrumentor.uninstrument()
        tracing.shutdown()
    Path("day.jsonl").write_text(MessageToJson(encode_spans(spans.get_finished_spans()), indent=None))

    assert "2 cases" in capture("--cases=tests/day.yaml")
    assert "1 turn, 2 tool calls" in capture("--conversation=refund order")
    ruff("tests")
    provider.script(LOOK, REFUND, "Done.", LOOK, "Yes.", LOOK, REFUND, "Done.")
    project.run("-Werror::trialrun.TrialrunWarning").assert_outcomes(passed=3)
    assert provider.seen[-1].last_text == "paid"
    provider.script(LOOK, "Done.", LOOK, "Yes.", LOOK, "Done.")
    dropped = project.run("--llm-mode=live")
    dropped.assert_outcomes(passed=1, failed=2)
    assert "expected look(id=7), refund(id=7)" in dropped.text
