"""Real providers' exchanges must read as the official SDKs read the same bytes."""

import json

import anthropic
import httpx2
import openai
import pytest
from google import genai
from openai.lib.streaming.chat import ChatCompletionStreamState
from support.shared_data import DATA, needs_shared_data

from trialrun import Trace, Usage
from trialrun._intercept.install import install
from trialrun._protocols.payload import Payload
from trialrun._protocols.responses import Fault, Response, read_response
from trialrun._protocols.routes import recognise
from trialrun._runtime.context import owned_by
from trialrun._runtime.journal import Journal

pytestmark = needs_shared_data
FILES = {path.stem: json.loads(path.read_text(encoding="utf-8")) for path in sorted(DATA.glob("wire/*.json"))}
EXCHANGES = {f"{name}-{n}": exchange for name, exchanges in FILES.items() for n, exchange in enumerate(exchanges)}
LOOPBACK = "http://127.0.0.1:9"


def serving(exchange):
    headers = {"content-type": exchange["content_type"]}
    response = httpx2.Response(exchange["status"], headers=headers, content=exchange["response"].encode())

    # Not MockTransport, whose answers count as mocked and cost nothing.
    class Recorded(httpx2.BaseTransport):
        def handle_request(self, request):
            return response

    return httpx2.Client(transport=Recorded())


def read_chat(exchange):
    client = openai.OpenAI(api_key="k", base_url=LOOPBACK, http_client=serving(exchange), max_retries=0)
    reply = client.chat.completions.create(model="m", messages=[], stream=exchange["request"].get("stream", False))
    if isinstance(reply, openai.Stream):
        state = ChatCompletionStreamState()
        for chunk in reply:
            state.handle_chunk(chunk)
        reply = state.current_completion_snapshot
    message, usage = reply.choices[0].message, reply.usage
    # One gateway repeats the name in each chunk, and the SDK appends the repeats.
    calls = [
        (call.function.name.replace("llm_version" * 2, "llm_version"), json.loads(call.function.arguments or "{}"))
        for call in message.tool_calls or []
    ]
    reasoning = getattr(message, "reasoning_content", None) or getattr(message, "reasoning", None) or ""
    cached = usage.prompt_tokens_details.cached_tokens if usage.prompt_tokens_details else 0
    # Gemini's compatible endpoint counts its thinking only in the total.
    output = usage.total_tokens - usage.prompt_tokens
    return message.content or "", calls, reasoning, (usage.prompt_tokens, output, cached)


def read_responses(exchange):
    client = openai.OpenAI(api_key="k", base_url=LOOPBACK, http_client=serving(exchange), max_retries=0)
    if exchange["request"].get("stream"):
        with client.responses.stream(model="m", input="x") as stream:
            reply = stream.get_final_response()
    else:
        reply = client.responses.create(model="m", input="x")
    calls = [(item.name, json.loads(item.arguments)) for item in reply.output if item.type == "function_call"]
    reasoning = "\n\n".join(part.text for item in reply.output if item.type == "reasoning" for part in item.summary)
    usage = reply.usage
    counts = (usage.input_tokens, usage.output_tokens, usage.input_tokens_details.cached_tokens)
    return reply.output_text, calls, reasoning, counts


def read_anthropic(exchange):
    client = anthropic.Anthropic(api_key="k", base_url=LOOPBACK, http_client=serving(exchange), max_retries=0)
    if exchange["request"].get("stream"):
        with client.messages.stream(model="m", max_tokens=1, messages=[]) as stream:
            reply = stream.get_final_message()
    else:
        reply = client.messages.create(model="m", max_tokens=1, messages=[])
    usage = reply.usage
    read = usage.input_tokens + usage.cache_read_input_tokens + usage.cache_creation_input_tokens
    return (
        "".join(block.text for block in reply.content if block.type == "text"),
        [(block.name, block.input) for block in reply.content if block.type == "tool_use"],
        "".join(block.thinking for block in reply.content if block.type == "thinking"),
        (read, usage.output_tokens, usage.cache_read_input_tokens),
    )


def read_gemini(exchange):
    client = genai.Client(api_key="k", http_options={"base_url": LOOPBACK, "httpx_client": serving(exchange)})
    if "stream" in exchange["path"]:
        chunks = list(client.models.generate_content_stream(model="m", contents="x"))
    else:
        chunks = [client.models.generate_content(model="m", contents="x")]
    usage = chunks[-1].usage_metadata
    output = usage.candidates_token_count + (usage.thoughts_token_count or 0)
    return (
        "".join(chunk.text or "" for chunk in chunks),
        [(call.name, call.args) for chunk in chunks for call in chunk.function_calls or []],
        "".join(part.text for chunk in chunks for part in chunk.parts if part.thought),
        (usage.prompt_token_count, output, usage.cached_content_token_count or 0),
    )


SDK_READERS = {
    "openai-chat": read_chat,
    "openai-responses": read_responses,
    "anthropic": read_anthropic,
    "gemini": read_gemini,
}


@pytest.mark.parametrize("name", EXCHANGES)
@pytest.mark.parametrize("stored", [False, True], ids=["as sent", "as replayed"])
def test_reads_as_the_official_sdk_does(name, stored):
    exchange = EXCHANGES[name]
    route = recognise(LOOPBACK + exchange["path"], json.dumps(exchange["request"]).encode())
    payload = Payload.parse(exchange["response"].encode(), exchange["content_type"])
    ours = read_response(route.codec, Response(exchange["status"], {}, payload))
    if stored:
        exchange = exchange | {"response": b"".join(payload.chunks()).decode()}
    if isinstance(ours, Fault):
        with pytest.raises(openai.APIError) as raised:
            SDK_READERS[route.codec.name](exchange)
        upstream = raised.value.body.get("metadata", {}).get("raw")
        assert ours.detail == raised.value.body["message"] + (f": {upstream}" if upstream else "")
        assert ours.status == getattr(raised.value, "status_code", raised.value.body["code"])
        return
    if exchange["status"] == 400:
        with pytest.raises(openai.BadRequestError) as raised:
            SDK_READERS[route.codec.name](exchange)
        (call,) = ours.message.tool_calls
        assert {"name": call.name, "arguments": call.args} == json.loads(raised.value.body["failed_generation"])
        assert call.error == raised.value.body["message"]
        return
    message, usage = ours.message, ours.usage
    calls = [(call.name, call.args) for call in message.tool_calls]
    counts = (usage.input_tokens, usage.output_tokens, usage.cached_tokens)
    assert (message.text, calls, message.reasoning, counts) == SDK_READERS[route.codec.name](exchange)


def trace_of(name):
    install()
    with owned_by(journal=(journal := Journal())):
        for exchange in FILES[name]:
            serving(exchange).post(LOOPBACK + exchange["path"], json=exchange["request"])
    return Trace(journal.calls)


@pytest.mark.parametrize(
    ("name", "results"),
    [
        ("llm-anthropic-tools", ["Charles", "Sammy"]),
        ("llm-responses_tool_use", ["2869461"]),
        ("llm-responses_tool_use_streaming", ["2869461"]),
        *((f"llm-tools_streaming_variant_{letter}", ["0.fixed-version"]) for letter in "abcd"),
        ("pydantic-ai-compatible_api_with_tool_calls_without_id", ["Noon"]),
        ("pydantic-ai-google_tool_output", ["Mexico", None]),
        ("pydantic-ai-openai_tool_output", ["Mexico", None]),
        ("pydantic-ai-run_stream_sync_streams_real_model", ["London"]),
    ],
)
def test_each_tool_call_gets_its_own_result(name, results):
    assert [call.result for call in trace_of(name).tool_calls] == results


def test_parallel_calls_are_paired_by_id():
    calls = trace_of("pydantic-ai-multiple_parallel_tool_calls").tool_calls
    assert len(calls) == 4
    assert all(call.result.startswith(call.args["name"].lower()) for call in calls)


def test_anthropic_cache_reads_and_writes_are_priced_apart():
    call = trace_of("pydantic-ai-anthropic_cache_real_api").calls[-1]
    assert call.usage == Usage(1532, 33, cached_tokens=1111, cache_write_tokens=418)
    assert call.cost == pytest.approx((3 * 3 + 1111 * 0.3 + 418 * 3.75 + 33 * 15) / 1e6)
