import asyncio
import json
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
from support.provider import fault

from trialrun import Model, ParseError, ToolCall, Trace, Tracer, UsageError, mock_llm, step

MODEL = Model("openai:gpt-5-mini")
USER = {"role": "user", "content": "hi"}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "logs" / "run.jsonl"


def lines(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def pick(line, *names):
    return tuple(line[name] for name in names)


def test_each_attempt_is_a_line_as_soon_as_it_ends(provider, path):
    provider.script(fault(500), "hello\u2028\ud83d")
    with Tracer(path, run="r1"), step(agent="planner", task="outline") as record:
        record["customer"] = 7
        MODEL.complete("hi", system="Be kind.")
        failed, answered = lines(path)
    assert pick(failed, "status", "attempt", "tokens", "reply") == ("error", 1, 0, None)
    assert "status 500" in failed["error"]
    assert pick(answered, "run", "agent", "task", "kind", "customer") == ("r1", "planner", "outline", "llm", 7)
    assert pick(answered, "status", "error", "attempt", "tokens", "input_chars") == ("ok", None, 2, 120, 10)
    assert pick(answered, "model", "cost") == ("gpt-5-mini", pytest.approx(0.000065))
    assert answered["reply"]["content"] == "hello\u2028\ud83d"
    assert "secret-0123456789" not in path.read_text(encoding="utf-8")


def ask(*messages):
    return openai.OpenAI().chat.completions.create(model="m", messages=[USER, *messages]).choices[0].message


def answer(asked, result):
    return ask(asked, {"role": "tool", "tool_call_id": asked.tool_calls[0].id, "content": result})


def test_a_tool_call_gets_one_line_with_its_result(path):
    with mock_llm(ToolCall("find", {"q": "a"}), ToolCall("refund")), Tracer(path):
        answer(ask(), "found")
    first, found, second, refund = lines(path)
    assert pick(found, "kind", "tool", "args", "result", "status") == ("tool", "find", {"q": "a"}, "found", "ok")
    assert pick(refund, "tool", "status") == ("refund", "unanswered")
    assert first["kind"] == second["kind"] == "llm"
    assert Trace.from_messages([*second["messages"], second["reply"]]).tool_calls[0].result == "found"


def test_a_tool_step_replaces_that_line(path):
    with mock_llm(ToolCall("find"), "done"), Tracer(path):
        asked = ask()
        with pytest.raises(KeyError), step(task="find", kind="tool") as record:  # noqa: PT012
            record.update(rows={1}, odd=object, ratio=float("nan"))
            raise KeyError("gone")
        answer(asked, "failed")
    (tool,) = (line for line in lines(path) if line["kind"] == "tool")
    assert pick(tool, "status", "error", "rows", "ratio") == ("error", "KeyError: 'gone'", [1], "NaN")


@pytest.mark.parametrize("content", [False, None])
def test_content_can_be_left_out(path, content):
    with mock_llm(ToolCall("find", {"q": "private"}), "private"), Tracer(path, content=content):
        answer(ask(), "private")
    assert len(lines(path)) == 3
    assert "private" not in path.read_text(encoding="utf-8")


def test_lines_stay_whole_and_labelled_under_threads_and_tasks(path):
    def work(name):
        with step(agent=name):
            MODEL.complete(name * 20_000)

    async def task(name):
        with step(agent=name):
            await asyncio.sleep(0)
            await MODEL.acomplete(name * 20_000)

    async def tasks():
        await asyncio.gather(*map(task, "klmnopqrst"))

    with mock_llm(lambda call: "ok"), Tracer(path), ThreadPoolExecutor(8) as pool:
        jobs = pool.map(work, "abcdefghij")
        asyncio.run(tasks())
        list(jobs)
    assert "".join(sorted(line["agent"] for line in lines(path))) == "abcdefghijklmnopqrst"
    assert all(line["messages"][0]["content"] == line["agent"] * 20_000 for line in lines(path))


def test_it_appends_even_after_half_a_line_and_stops_with_its_block(path):
    path.parent.mkdir()
    path.write_text('{"cut')
    with mock_llm("a", "b"):
        with Tracer(path):
            MODEL.complete("hi")
        MODEL.complete("hi")
    cut, whole = path.read_text().splitlines()
    assert (cut, json.loads(whole)["reply"]["content"]) == ('{"cut', "a")


def test_a_path_that_cannot_be_written_is_refused_at_once(tmp_path):
    with pytest.raises(UsageError, match="Cannot write the trace"), Tracer(tmp_path):
        pass


def test_a_step_narrows_the_trace():
    with mock_llm("plan", "text") as mock:
        for agent in ("planner", "writer"):
            with step(agent=agent):
                MODEL.complete("hi")
    assert mock.trace.where(agent="planner").final_text == "plan"


def test_content_stays_out_of_errors_and_of_calls_inside_a_tool(path):
    with mock_llm("private"), Tracer(path, content=False), pytest.raises(ParseError), step(kind="tool") as record:  # noqa: PT012
        record["args"] = {"card": "private"}
        MODEL.complete("hi", returns=int)
    assert [line["error"] for line in lines(path)] == [None, "ParseError"]
    assert "private" not in path.read_text(encoding="utf-8")


def test_a_key_in_the_environment_reaches_neither_a_trace_nor_a_named_cassettes_file(project, provider, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "tok9canary0123456789")
    project.tests("""
        def test_it(llm):
            with Tracer("trace.jsonl"), mock_llm("fine"):
                llm.complete(os.environ["SHOP_TOKEN"])
            with cassette("index " + os.environ["SHOP_TOKEN"]):
                llm.complete("hi")
    """)
    project.run().assert_outcomes(passed=1)
    project.replay().assert_outcomes(passed=1)
    assert "canary" not in project.stored_text() + (project.path / "trace.jsonl").read_text()
