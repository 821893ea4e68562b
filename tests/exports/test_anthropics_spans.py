"""The spans that Anthropic's SDK writes itself, made here by the installed one."""

import anthropic
import pytest
from google.protobuf.json_format import MessageToJson
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from support.provider import Raw

from trialrun import UsageError, load_traces

CALLS = [
    {"type": "tool_use", "id": "a", "name": "refund", "input": {"order": 7}},
    {"type": "tool_use", "id": "b", "name": "note", "input": {"text": "Refunded. " * 6}},
]


@pytest.fixture
def trace_of(provider, tmp_path, monkeypatch):
    monkeypatch.delenv("OTEL_SDK_DISABLED", raising=False)

    def trace_of(reply, said="Refund 7", counts_first=False, **options):
        exporter, spans = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False)
        spans.add_span_processor(SimpleSpanProcessor(exporter))
        request = {"model": "claude", "messages": [{"role": "user", "content": said}]}
        telemetry = {"tracer_provider": spans, "traces": {"content_mode": "content"} | options}
        with anthropic.Anthropic(open_telemetry=telemetry) as client, spans.get_tracer("").start_as_current_span("app"):
            if counts_first:
                provider.default = Raw({"input_tokens": 3})
                client.messages.count_tokens(**request)
            provider.default = Raw({"role": "assistant", "content": reply, "stop_reason": "end_turn", "usage": {}})
            client.messages.create(max_tokens=9, **request)
        path = tmp_path / "spans.json"
        path.write_text(MessageToJson(encode_spans(exporter.get_finished_spans())), encoding="utf-8")
        (trace,) = load_traces(path)
        return trace

    return trace_of


def test_counting_tokens_is_no_call(trace_of):
    trace = trace_of(CALLS, counts_first=True)
    assert (len(trace.calls), trace.tool_names) == (1, ["refund", "note"])


def test_a_span_that_lost_a_tool_call_to_the_limit_cannot_show_that_it_was_not_made(trace_of):
    with pytest.raises(UsageError, match="Raise ANTHROPIC_OPEN_TELEMETRY_TRACES_MAX_CONTENT_BYTES"):
        trace_of(CALLS, max_content_bytes=230).called("refund")


def test_a_span_with_no_content_names_the_sdks_own_switch(trace_of):
    with pytest.raises(UsageError, match="Set ANTHROPIC_OPEN_TELEMETRY_TRACES_CONTENT_MODE=content"):
        trace_of(CALLS, content_mode="metadata_only").called("refund")


def test_blocks_of_which_only_the_type_is_kept(trace_of):
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "QUJD"}}
    reply = [{"type": "redacted_thinking", "data": "x"}, {"type": "text", "text": "A pan."}]
    assert trace_of(reply, [image]).final_text == "A pan."
    with pytest.raises(UsageError, match="which trialrun does not know"):
        trace_of([{"type": "something_new"}])
