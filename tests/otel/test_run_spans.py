"""`--llm-otel`."""

import re

import pytest
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from support.collector import CONTENT
from support.manual import blocks_of

from trialrun import ToolCall, load_traces

SUITE = """
import threading

def get_order(id: str) -> str:
    return "in transit"

@pytest.fixture(scope="module")
def greeting():
    return Model().complete("Greet")

@pytest.mark.llm
def test_agent(greeting):
    result = Agent(tools=[get_order]).run("Where is order 7310?")
    score(0.25, name="brevity")
    assert classified("a", "a")
    assert judge(result.final_text, "It is polite")

@pytest.mark.llm(runs=2, overlap=True)
@pytest.mark.parametrize("name", ["a", "b"])
async def test_twice(name):
    await Model(f"openai:{name}").acomplete("Hello")

@pytest.mark.llm(min_score=0.5)
@pytest.mark.parametrize("n", [1])
def test_set(llm, n):
    thread = threading.Thread(target=llm.complete, args=["Hello"])
    thread.start()
    thread.join()

def test_fails(llm):
    assert llm.complete("Hello") == "private"
"""


def answer(seen):
    if "<criterion>" in seen.last_text:
        return {"reason": "private reason", "verdict": "PASS"}
    return ToolCall("get_order", {"id": "7310"}) if "7310?" in seen.last_text else "Fine."


def evaluations(span):
    assert {event["event"] for event in span.events} == {"gen_ai.evaluation.result"}
    return [tuple(value for name, value in event.items() if name != "event") for event in span.events]


def assert_well_formed(collector):
    by_id = {span.id: span for span in collector.spans}
    for span in by_id.values():
        if parent := span.parent_id and by_id[span.parent_id]:
            assert parent.start <= span.start <= span.end <= parent.end
    (run,) = collector.named("pytest ")
    tests = collector.named("test_it.py::")
    assert [(test.parent_id, test.links) for test in tests] == [(b"", [run.id])] * 5
    assert len({span["trialrun.run.id"] for span in by_id.values()}) == 1
    assert sorted(collector.path_to(span) for name in "ab" for span in collector.named(f"chat {name}")) == [
        [f"test_it.py::test_twice[{name}]", f"trial {number}", f"chat {name}"] for name in "ab" for number in (1, 2)
    ]
    return run


def test_a_run_live_and_then_replayed(project, provider, collector, monkeypatch):
    provider.default = answer
    project.tests(SUITE)
    result = project.run("--llm-otel", "--llm-jobs=3")
    result.assert_outcomes(passed=4, failed=1)
    assert (
        f"OpenTelemetry: sent {len(collector.spans)} spans. For prompts and replies too, set {CONTENT}" in result.text
    )
    run = assert_well_formed(collector)
    assert (run.error, run.resource["service.name"]) == ("exit status 1", "trialrun")
    assert [event[1:] for event in evaluations(run)] == [(1.0, "pass")]
    fixture_call, first, _, judge = collector.named("chat gpt")[:4]
    assert collector.path_to(fixture_call) == [run.name, "fixture greeting", "chat gpt-5-mini"]
    assert (first["trialrun.role"], judge["trialrun.role"]) == ("subject", "judge")
    assert "gen_ai.conversation.id" not in judge.attributes
    (tool,) = collector.named("execute_tool")
    assert collector.path_to(tool) == ["test_it.py::test_agent", "trial 1", "execute_tool get_order"]
    assert tool["gen_ai.conversation.id"] == first["gen_ai.conversation.id"]
    assert evaluations(collector.named("trial")[0]) == [
        ("It is polite", 1.0, "pass"),
        ("classified", 1.0, "pass"),
        ("brevity", 0.25),
        ("score", 1.0, "pass"),
    ]
    (failed,) = collector.named("test_it.py::test_fails")
    assert (failed.error, evaluations(failed)) == ("AssertionError", [("test_it.py::test_fails", 0.0, "fail")])
    assert b"private" not in b"".join(collector.bodies)
    spent = sum(span["gen_ai.usage.input_tokens"] for span in collector.named("chat"))
    assert spent == project.record["totals"]["input_tokens"]

    collector.bodies.clear()
    monkeypatch.setenv(CONTENT, "true")
    project.replay("--llm-otel").assert_outcomes(passed=4, failed=1)
    assert_well_formed(collector)
    chats = collector.named("chat")
    assert {span["trialrun.source"] for span in chats} == {"replayed"}
    assert not [name for span in chats for name in span.attributes if name.startswith("gen_ai.usage")]
    assert sum(span["llm.token_count.prompt"] for span in chats) == spent
    assert evaluations(collector.named("trial")[0])[0] == ("It is polite", 1.0, "pass", "private reason")
    assert "private" in collector.named("test_it.py::test_fails")[0].error
    traces = list(load_traces(collector.save(project.path / "spans.jsonl")))
    assert len(traces) == 8
    (agent,) = [trace for trace in traces if trace.tool_calls]
    assert (agent.tool_calls, agent.tool_calls[0].result) == ([ToolCall("get_order", {"id": "7310"})], "in transit")
    assert (agent.final_text, agent.usage.input_tokens) == ("Fine.", 200)


# Written as one word, -n leaves the controller in this process, which saves starting one.
def test_a_crashed_worker_is_warned_of(project, collector):
    project.tests("def test_it(llm): os._exit(1)")
    result = project.run("--llm-otel", "-n1", "--max-worker-restart=0")
    assert "Warning: OpenTelemetry: spans may be lost. A worker crashed" in result.text
    assert collector.named("test_it.py::test_it")[0]["trialrun.outcome"] == "error"


def test_workers_make_one_run_and_one_warning(project, provider, collector):
    provider.default, collector.status = answer, 401
    project.tests(SUITE.replace('== "private"', ""))
    result = project.run("--llm-otel", "-n2", "-Werror::UserWarning", "--llm-mode=live", "--llm-judge=openai:gpt-5")
    assert result.ret == 0
    assert_well_formed(collector)
    (line,) = [line for line in result.text.splitlines() if "OpenTelemetry" in line or "Failed to export" in line]
    assert line.startswith("Warning: OpenTelemetry: 25 of 25 spans not sent. The collector at 127.0.0.1:")


def test_the_manual_shows_the_real_trace(project, provider, collector):
    _, test, _, tree, *_ = blocks_of("docs/how-to/opentelemetry.md")
    project.write(test.file_name, test.text)
    provider.script(ToolCall("get_order", {"order_id": "7310"}))
    project.run("--llm-otel").assert_outcomes(passed=1)
    paths = [collector.path_to(span) for span in collector.spans]
    sent = [(len(path) - 1, path[-1]) for path in paths if not path[0].startswith("pytest ")]
    shown = [re.fullmatch(r"([ ├└─]*)(.*)", line) for line in tree.text.splitlines()]
    assert sent == [(len(line[1]) // 3, line[2]) for line in shown]


def rejecting(count):
    answer = ExportTraceServiceResponse(partial_success={"rejected_spans": count, "error_message": "Too\nlarge."})
    return "application/x-protobuf", answer.SerializeToString()


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        (rejecting(1), "1 of 4 spans not sent. The collector at HOST rejected them (Too large). Check its"),
        (rejecting(99), "4 of 4 spans not sent."),
        (("application/json", b'{"partialSuccess": {"rejectedSpans": "2"}}'), "2 of 4 spans not sent."),
        (rejecting(0), "sent 4 spans."),
        (("text/plain", b"OK"), "sent 4 spans."),
        (("application/json", b"[1]"), "sent 4 spans."),
    ],
)
def test_spans_that_a_collector_rejects_with_status_200_are_not_called_sent(project, collector, answer, said):
    collector.answer = answer
    project.tests("def test_it(llm): llm.complete('Hi')")
    result = project.run("--llm-otel")
    assert result.ret == 0
    assert f"OpenTelemetry: {said}".replace("HOST", collector.url.removeprefix("http://")) in result.text


def test_a_provider_that_a_test_sets_gets_the_whole_run(project, collector, application, monkeypatch):
    exporter = OTLPSpanExporter(collector.url + "/v1/traces")
    monkeypatch.setattr(pytest, "set_up_application", lambda: application(exporter), raising=False)
    project.tests("""
        from opentelemetry import trace as otel

        def test_it(llm):
            assert not otel.get_current_span().get_span_context().is_valid
            pytest.set_up_application()
            with otel.get_tracer("shop").start_as_current_span("request"), Tracer(otel=True):
                llm.complete("Hello")
    """)
    result = project.run("--llm-otel")
    assert result.ret == 0
    assert "OpenTelemetry: gave 4 spans to the application's tracer provider." in result.text
    (chat,) = collector.named("chat")
    assert collector.path_to(chat) == ["test_it.py::test_it", "trial 1", "request", "chat gpt-5-mini"]


def test_tests_see_nothing_of_the_flag(project, collector, application, monkeypatch):
    monkeypatch.setattr(pytest, "seen", (application(), collector), raising=False)
    monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", "1")
    project.tests("""
        import time
        from opentelemetry import trace as otel

        @pytest.mark.parametrize("earlier", [0, 1])
        def test_it(llm, earlier):
            memory, collector = pytest.seen
            memory.clear()
            with otel.get_tracer("shop").start_as_current_span("request"):
                llm.complete("Hello")
                with Tracer(otel=True):
                    Model("openai:traced").complete("Hello")
            traced, request = memory.get_finished_spans()
            assert (traced.name, request.name, request.parent) == ("chat traced", "request", None)
            time.sleep(0.05)
            assert len(collector.bodies) == earlier
    """)
    project.run("--llm-otel").assert_outcomes(passed=2)
    assert [collector.path_to(span)[1] for span in collector.named("chat")] == ["trial 1"] * 4


def test_a_bad_setting_stops_the_run_before_any_call(project, collector, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json")
    project.tests("def test_it(llm): llm.complete('Hello')")
    result = project.run("--llm-otel")
    assert (result.ret, project.requests) == (pytest.ExitCode.USAGE_ERROR, 0)
    assert "ERROR: The exporter for OTLP over http/json is not installed. Run: pip install" in result.text
