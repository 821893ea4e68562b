"""Every tool call in a reply is read, or the reply says why it may hold more."""

import json

import pytest

from trialrun import ToolCall
from trialrun._protocols.payload import Payload
from trialrun._protocols.responses import Fault, Response, read_response
from trialrun._protocols.routes import ANTHROPIC, GEMINI, OPENAI_CHAT, OPENAI_RESPONSES, codec_named

OLLAMA = codec_named("ollama-chat")


def read(codec, body):
    """A list is a stream's events, and text is a body as it was sent."""
    if isinstance(body, list):
        body = "".join(f"data: {each if isinstance(each, str) else json.dumps(each)}\n\n" for each in body)
    return read_response(
        codec, Response.of(Payload.parse((body if isinstance(body, str) else json.dumps(body)).encode()))
    )


def chat(finish="stop", choice=None, **message):
    return {"choices": [{"message": {"content": "Hi", **message}, "finish_reason": finish, **(choice or {})}]}


def gemini(*parts, finish="STOP"):
    return {"candidates": [{"content": {"parts": list(parts)}, "finishReason": finish}]}


def piece(name=None, arguments="", **fields):
    return {"function": {"name": name, "arguments": arguments}, **fields}


def streamed(*pieces):
    chunks = [{"choices": [{"delta": {"tool_calls": [each]}}]} for each in pieces]
    return [*chunks, {"choices": [{"delta": {}, "finish_reason": "tool_calls"}]}]


SAID = {"type": "message", "content": [{"type": "output_text", "text": "Hi"}]}
END = {"choices": [{"delta": {"content": "Hi"}, "finish_reason": "stop"}]}


@pytest.mark.parametrize(
    ("codec", "body", "why"),
    [
        (OPENAI_CHAT, chat("length"), "token limit"),
        (OPENAI_CHAT, chat("model_length"), "token limit"),
        (OPENAI_CHAT, chat("novelty"), "(novelty)"),
        (OPENAI_CHAT, chat("novelty", tool_calls=[piece("look")]), "(novelty)"),
        (OPENAI_CHAT, chat("tool_calls"), "shows no call"),
        (OPENAI_CHAT, chat(tool_calls=[{"type": "novelty"}]), "no name"),
        (OPENAI_CHAT, chat(tool_calls={"name": "look"}), "form"),
        (OPENAI_CHAT, chat(content=[{"type": "tool_use"}]), "(tool_use)"),
        (OPENAI_CHAT, chat("error", {"native_finish_reason": "MALFORMED_FUNCTION_CALL"}), "garbled"),
        (OPENAI_CHAT, {"choices": chat()["choices"] * 2}, "further choices"),
        (OPENAI_CHAT, chat(content="") | {"usage": {"completion_tokens": 40}}, "40 tokens"),
        (OPENAI_CHAT, chat() | {"usage": {"server_tool_use": {"web_search_requests": 1}}}, "tools of its own"),
        (OPENAI_CHAT, [{"choices": [{"index": 1, "delta": {}}]}, END], "further choices"),
        (OPENAI_CHAT, ['{"choices": [{"del', END], "could not be read"),
        (OPENAI_CHAT, streamed(piece("look", index=0), piece("wipe", index=0)), "look and wipe"),
        (OPENAI_CHAT, json.dumps(chat()) * 2, "second reply"),
        (OPENAI_RESPONSES, {"output": [], "status": "queued"}, "queued"),
        (OPENAI_RESPONSES, {"output": [SAID], "status": "novelty"}, "(novelty)"),
        (OPENAI_RESPONSES, {"output": [], "incomplete_details": {"reason": "max_output_tokens"}}, "token limit"),
        (OPENAI_RESPONSES, {"output": [{"type": "novelty"}]}, "(novelty)"),
        (OPENAI_RESPONSES, {"output": [SAID | {"content": [{"type": "novelty"}]}]}, "(novelty)"),
        (ANTHROPIC, {"content": [], "stop_reason": "max_tokens"}, "token limit"),
        (ANTHROPIC, {"content": [], "stop_reason": "novelty"}, "(novelty)"),
        (ANTHROPIC, {"content": [{"type": "novelty"}], "stop_reason": "end_turn"}, "(novelty)"),
        (GEMINI, gemini(finish="MALFORMED_FUNCTION_CALL"), "garbled"),
        (GEMINI, gemini(finish="OTHER"), "(other)"),
        (GEMINI, gemini({"novelty": {"name": "look"}}), "(novelty)"),
        (GEMINI, gemini({"functionCall": {"name": "look", "willContinue": True}}), "pieces"),
        (GEMINI, {"candidates": gemini({"text": "Hi"})["candidates"] * 2}, "further choices"),
        (GEMINI, [{"candidates": [{"index": 1}]}, gemini({"text": "Hi"})], "further choices"),
        (OLLAMA, {"done": True, "done_reason": "length", "message": {"content": "Hi"}}, "token limit"),
        (OLLAMA, {"done": True, "done_reason": "novelty", "message": {"content": "Hi"}}, "(novelty)"),
        (OLLAMA, {"done": True, "message": {"content": ""}, "eval_count": 30}, "30 tokens"),
    ],
)
def test_a_reply_that_may_hide_a_call_says_why(codec, body, why):
    assert why in read(codec, body).incomplete


@pytest.mark.parametrize(
    ("codec", "body"),
    [
        (OPENAI_CHAT, chat("", function_call={"name": "", "arguments": ""}, refusal="", tool_calls=[])),
        (OPENAI_CHAT, chat("eos_token")),
        (OPENAI_CHAT, chat("content_filter", content="")),
        (OPENAI_CHAT, [{"choices": [{"delta": {"tool_calls": [piece("", index=0, id="")]}}]}, "ping", END, "[DONE]"]),
        (OPENAI_RESPONSES, {"output": [{"type": "reasoning"}, SAID], "status": "completed"}),
        (ANTHROPIC, {"content": [{"type": "redacted_thinking"}], "stop_reason": "pause_turn"}),
        (GEMINI, gemini({"inlineData": {"data": "x"}, "thoughtSignature": "y"})),
        (OLLAMA, {"done": True, "done_reason": "load"}),
    ],
)
def test_a_known_reply_shows_that_no_tool_was_called(codec, body):
    reply = read(codec, body)
    assert (reply.incomplete, reply.message.tool_calls) == (None, [])


def test_a_blank_field_hides_no_call():
    call = piece("refund", "{}", custom={"name": "", "input": ""})
    reply = read(OPENAI_CHAT, chat("", tool_calls=[call], function_call={"name": "", "arguments": ""}))
    assert reply.message.tool_calls == [ToolCall("refund")]


@pytest.mark.parametrize("place", [{"index": 0}, {"index": 0, "id": "same"}, {"index": None, "id": ""}, {}])
@pytest.mark.parametrize("second", ["wipe", "look"])
def test_streamed_calls_in_one_place_stay_apart(place, second):
    pieces = [piece("look", '{"a": 1}', **place), piece(second, '{"a":', **place), piece(None, " 2}", **place)]
    reply = read(OPENAI_CHAT, streamed(*pieces))
    assert (reply.message.tool_calls, reply.incomplete) == (
        [ToolCall("look", {"a": 1}), ToolCall(second, {"a": 2})],
        None,
    )


def test_interleaved_calls_at_one_index_are_told_apart_by_id():
    pieces = [
        piece("look", '{"a":', id="1"),
        piece("wipe", '{"b":', id="2"),
        piece("", "1}", id="1"),
        piece("", "2}", id="2"),
    ]
    calls = read(OPENAI_CHAT, streamed(*(each | {"index": 0} for each in pieces))).message.tool_calls
    assert calls == [ToolCall("look", {"a": 1}), ToolCall("wipe", {"b": 2})]


def test_anthropics_blocks_at_one_index_and_in_the_first_event_are_all_read():
    first, second, third = ({"type": "tool_use", "name": name, "input": {}} for name in "abc")
    events = [
        {"type": "message_start", "message": {"content": [first]}},
        *({"type": "content_block_start", "index": 0, "content_block": block} for block in (second, third)),
        {"type": "message_stop"},
    ]
    assert [call.name for call in read(ANTHROPIC, events).message.tool_calls] == ["a", "b", "c"]


def test_a_call_that_the_last_event_leaves_out_is_read():
    done = [
        {"type": "response.output_item.done", "item": item} for item in (SAID, {"type": "function_call", "name": "a"})
    ]
    reply = read(OPENAI_RESPONSES, [*done, {"type": "response.completed", "response": {"output": [SAID]}}])
    assert reply.message.tool_calls == [ToolCall("a")]


@pytest.mark.parametrize(
    ("codec", "body"),
    [
        (OPENAI_CHAT, chat()),
        (OPENAI_RESPONSES, {"output": [SAID]}),
        (ANTHROPIC, {"content": [{"type": "text", "text": "Hi"}]}),
        (GEMINI, gemini({"text": "Hi"})),
        (OLLAMA, {"done": True, "message": {"content": "Hi"}}),
    ],
)
def test_a_second_object_does_not_empty_a_reply(codec, body):
    reply = read(codec, json.dumps(body) + '\n{"cost": 0.01}')
    assert (reply.message.text, reply.incomplete) == ("Hi", None)


@pytest.mark.parametrize(
    ("codec", "body"),
    [
        (OPENAI_CHAT, chat("insufficient_system_resource")),
        (OPENAI_CHAT, chat("network_error")),
        (OPENAI_CHAT, chat("stop", {"provider_specific_fields": {"native_finish_reason": "ERROR"}})),
        (OPENAI_CHAT, [{"choices": [{"delta": {"content": "Of"}, "finish_reason": "abort"}]}]),
        (ANTHROPIC, {"content": [], "stop_reason": "server_timeout"}),
        (GEMINI, gemini({"text": "Of"}, finish="MALFORMED_RESPONSE")),
        (OLLAMA, {"done": False, "message": {"content": "Of"}}),
    ],
)
def test_a_broken_off_reply_is_an_outage(codec, body):
    fault = read(codec, body)
    assert isinstance(fault, Fault)
    assert fault.status >= 500
