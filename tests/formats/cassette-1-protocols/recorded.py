"""Frozen with the cassettes beside it, which trialrun 0.1.0 recorded. Change neither.

No model gave these replies. The tests' fake provider did: it sends back whatever a request's `x-reply` header holds,
and headers are no part of a key. The `nli:` score came from a fake classifier.

The values in capitals that are random differ from those of the recording, so a replay has to put this run's back.
"""

import base64
import itertools
import json
import os
import secrets
import uuid

import httpx2
import pytest

from trialrun import supported

pytestmark = pytest.mark.llm

CART, SESSION = str(uuid.uuid4()), uuid.uuid4().hex
DAY, ORDER = f"day-{100 + secrets.randbelow(900)}", 770_000_000 + secrets.randbelow(10**7)
NOW = f"2026-01-{10 + secrets.randbelow(20)}T09:00:{10 + secrets.randbelow(50)}"
MAIL, POLISH_MAIL = f"u{secrets.token_hex(3)}@shop.test", f"Ł{secrets.token_hex(3)}@shop.test"
SECRET, FIRST, SECOND = (f"{prefix}_{secrets.token_hex(6)}" for prefix in ("secret1", "call", "call"))

SYSTEM = "You are a support agent.\nAnswer in one sentence, and never promise a refund that staff have not approved."
ASKED = f"Café cart {CART} in {SESSION} for {MAIL}, order {ORDER}, {DAY}, from {NOW} to {NOW}"
SAID = f"{MAIL}: cart {CART} in {SESSION}\nleft on {DAY} at {NOW} as {ORDER}, café"
# A tool's own `id` and null are data, unlike those of the turn around them.
ARGS = {"cart": CART, "order": ORDER, "mail": MAIL, "id": "own", "note": None, "count": 2}
ARGUMENTS = json.dumps(ARGS)
# Out of alphabetical order, and with properties whose names mean something elsewhere.
SCHEMA = {
    "type": "object",
    "properties": {
        "order": {"type": "integer", "minimum": 1.0},
        "password": {"type": "string"},
        "properties": {"type": "object", "description": "Anything else"},
        "cart": {"type": "string"},
    },
}
FUNCTION = {"name": "find", "parameters": SCHEMA}
USER, AGAIN = {"role": "user", "content": ASKED}, {"role": "user", "content": "Again"}
TRIALS = itertools.count(1)


def send(path, body, reply, content_type="application/json", *, method="POST", status=200, **request):
    content = reply if isinstance(reply, bytes) else (reply if isinstance(reply, str) else json.dumps(reply)).encode()
    headers = {"x-reply": f"{status} {content_type} {base64.b64encode(content).decode()}"}
    if key := os.environ.get("OPENAI_API_KEY"):
        headers["authorization"] = f"Bearer {key}"
    # The address is plain HTTP on loopback, and loading certificates would take longer than all the rest.
    with httpx2.Client(base_url=os.environ["OLLAMA_HOST"], verify=False, trust_env=False) as client:
        response = client.request(method, path, json=body, headers=headers, **request)
    assert (response.status_code, response.headers["content-type"]) == (status, content_type)
    return response


def plain(path, body, reply, **options):
    assert send(path, body, reply, **options).json() == reply


def sse(path, body, events, *, named=False, end=""):
    text = "".join((f"event: {each['type']}\n" if named else "") + f"data: {json.dumps(each)}\n\n" for each in events)
    received = send(path, body, text + end, "text/event-stream").text
    assert received.endswith(end)
    lines = received.removesuffix(end).splitlines()
    assert [line[7:] for line in lines if line.startswith("event: ")] == [each["type"] for each in events if named]
    return [json.loads(line[6:]) for line in lines if line.startswith("data: ")]


def ndjson(path, body, events):
    text = "".join(f"{json.dumps(event)}\n" for event in events)
    return [json.loads(line) for line in send(path, body, text, "application/x-ndjson").text.splitlines()]


def pieces(text):
    """Short enough to cut through the UUIDs, and through most of the other values."""
    return [text[start : start + 14] for start in range(0, len(text), 14)]


def found(value, field):
    if isinstance(value, dict):
        return [each for name, item in value.items() for each in ([item] if name == field else found(item, field))]
    return [each for item in value for each in found(item, field)] if isinstance(value, list) else []


def joined(events, field):
    return "".join(found(events, field))


def assert_read(trace, count):
    """What trialrun itself made of the replies."""
    read = [(call.reply.text, [(c.name, c.args) for c in call.reply.tool_calls]) for call in trace.calls]
    assert read == [(SAID, [("find", ARGS)])] * count
    assert {(call.usage.input_tokens, call.usage.output_tokens) for call in trace.calls} == {(9, 4)}


def chat_reply(text, **fields):
    choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": text, **fields}}
    return {"choices": [choice], "usage": {"prompt_tokens": 9, "completion_tokens": 4}}


def chat_call(call_id, arguments=ARGUMENTS):
    return {"id": call_id, "type": "function", "function": {"name": "find", "arguments": arguments}}


def test_openai_chat(trace):
    calls = [chat_call(FIRST), chat_call(SECOND, "{}") | {"index": None}]
    turns = [
        {"role": "system", "content": SYSTEM},
        {"role": "user", "content": [{"type": "text", "text": ASKED, "cache_control": None}]},
        {"role": "assistant", "content": None, "refusal": None, "tool_calls": calls},
        {"role": "tool", "tool_call_id": SECOND, "content": "none"},
        {"role": "tool", "tool_call_id": FIRST, "content": "sent"},
    ]
    body = {"messages": turns, "tools": [{"type": "function", "function": FUNCTION}], "temperature": 1.0, "top_p": 0.5}
    body |= {"stream": False, "store": True, "prompt_cache_key": FIRST, "seed": None, "api_key": SECRET}
    reply = chat_reply(SAID, tool_calls=[chat_call("c1")])
    plain("/v1/chat/completions", body | {"model": "m"}, reply)
    search = {"endpoint": "index", "authentication": {"type": "api_key", "key": SECRET}}
    azure = body | {"model": "overridden", "data_sources": [{"parameters": search}]}
    plain("/openai/deployments/my%20chat/chat/completions?api-version=2024-10-21", azure, reply)
    plain("/chat/completions/", body, reply)

    deltas = [{"role": "assistant"}, *({"content": piece} for piece in pieces(SAID))]
    first, *rest = pieces(ARGUMENTS)
    deltas += [{"tool_calls": [{"index": 0, **chat_call("c1", first)}]}]
    deltas += [{"tool_calls": [{"index": 0, "function": {"arguments": piece}}]} for piece in rest]
    events = [{"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
    events += [{"choices": [{"index": 0, "delta": {}, "finish_reason": "tool_calls"}], "usage": reply["usage"]}]
    body |= {"model": "m", "stream": True, "messages": [*turns, AGAIN]}
    events = sse("/v1/chat/completions", body, events, end="data: [DONE]\n\n")
    assert (joined(events, "content"), joined(events, "arguments")) == (SAID, ARGUMENTS)
    assert_read(trace, 4)


def test_openai_responses(trace):
    call = {"type": "function_call", "name": "find", "arguments": ARGUMENTS}
    turns = [
        USER,
        call | {"id": f"fc_{FIRST}", "call_id": FIRST, "status": None},
        {"type": "function_call_output", "call_id": FIRST, "output": "sent"},
    ]
    server = {"type": "mcp", "server_label": "shop", "authorization": SECRET, "headers": {"x-shop": SECRET}}
    body = {"model": "m", "instructions": SYSTEM, "input": turns, "tools": [{"type": "function", **FUNCTION}, server]}
    body |= {"store": False, "prompt_cache_key": FIRST, "include": ["reasoning.encrypted_content", "message.logprobs"]}
    message = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": SAID}]}
    reply = {"id": "r1", "status": "completed", "output": [message, call | {"call_id": "c1"}]}
    reply |= {"usage": {"input_tokens": 9, "output_tokens": 4}}
    plain("/v1/responses", body | {"stream": False}, reply)

    events = [{"type": "response.output_text.delta", "output_index": 0, "delta": piece} for piece in pieces(SAID)]
    events += [
        {"type": "response.function_call_arguments.delta", "output_index": 1, "delta": piece}
        for piece in pieces(ARGUMENTS)
    ]
    events += [{"type": "response.completed", "response": reply}]
    events = sse("/v1/responses", body | {"stream": True, "input": [*turns, AGAIN]}, events, named=True)
    assert (joined(events, "delta"), events[-1]["response"]) == (SAID + ARGUMENTS, reply)
    assert_read(trace, 2)

    # The server holds the history, so the reply names UUIDs that only earlier requests carried.
    later = {"status": "completed", "output": [message | {"content": [{"type": "output_text", "text": CART}]}]}
    stored = "00000000-0000-4000-8000-000000000001"
    plain("/v1/responses", {"model": f"m-{stored}", "previous_response_id": stored}, later)
    plain("/v1/responses", {"model": "m", "conversation": "conv_1"}, later)
    plain("/v1/responses", {"prompt": {"id": "pmpt_1"}}, later)


def test_anthropic(trace):
    use = {"type": "tool_use", "name": "find", "input": ARGS}
    uses = [
        {"type": "text", "text": "Looking", "citations": None},
        use | {"id": FIRST},
        {"type": "server_tool_use", "id": SECOND, "name": "web_search", "input": {}},
        {"type": "web_search_tool_result", "tool_use_id": SECOND, "content": []},
        {"type": "mcp_tool_use", "id": f"mcp_{SECOND}", "name": "stock", "server_name": "shop", "input": {}},
    ]
    result = {"type": "tool_result", "tool_use_id": FIRST, "content": "sent", "is_error": None}
    turns = [USER, {"role": "assistant", "content": uses}, {"role": "user", "content": [result]}]
    body = {"system": SYSTEM, "messages": turns, "tools": [{"name": "find", "input_schema": SCHEMA}], "max_tokens": 50}
    body |= {"mcp_servers": [{"name": "shop", "authorization_token": SECRET}]}
    reply = {"type": "message", "role": "assistant", "content": [{"type": "text", "text": SAID}, use | {"id": "c1"}]}
    reply |= {"stop_reason": "tool_use", "usage": {"input_tokens": 9, "output_tokens": 4}}

    def block(index, start, kind, field, text):
        yield {"type": "content_block_start", "index": index, "content_block": start}
        for piece in pieces(text):
            yield {"type": "content_block_delta", "index": index, "delta": {"type": kind, field: piece}}
        yield {"type": "content_block_stop", "index": index}

    events = [
        {"type": "message_start", "message": reply | {"content": [], "stop_reason": None}},
        *block(0, {"type": "thinking", "thinking": ""}, "thinking_delta", "thinking", CART),
        *block(1, {"type": "text", "text": ""}, "text_delta", "text", SAID),
        *block(2, use | {"id": "c1", "input": {}}, "input_json_delta", "partial_json", ARGUMENTS),
        {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 4}},
        {"type": "message_stop"},
    ]
    vertex = "/v1/projects/p/locations/l/publishers/anthropic/models/m@1"
    for path, stream_path, fields in [
        ("/v1/messages", "/v1/messages?beta=true", {"model": "m"}),
        (f"{vertex}:rawPredict", f"{vertex}:streamRawPredict", {"anthropic_version": "vertex-2023-10-16"}),
    ]:
        plain(path, body | fields | {"stream": False}, reply)
        got = sse(stream_path, body | fields | {"stream": True, "messages": [*turns, AGAIN]}, events, named=True)
        assert [joined(got, field) for field in ("thinking", "text", "partial_json")] == [CART, SAID, ARGUMENTS]
    assert_read(trace, 4)


def test_gemini(trace):
    call, result = {"name": "find", "args": ARGS}, {"name": "find", "response": {"order": ORDER, "id": "own"}}
    turns = [
        {"role": "user", "parts": [{"text": ASKED, "thought": None}]},
        {"role": "model", "parts": [{"functionCall": call | {"id": FIRST}}, {"function_call": call | {"id": SECOND}}]},
        {"role": "user", "parts": [{"functionResponse": result | {"id": FIRST}}]},
        {"role": "user", "parts": [{"function_response": {"id": SECOND, "name": "find", "response": {"cart": CART}}}]},
    ]
    body = {"contents": turns, "systemInstruction": {"parts": [{"text": SYSTEM}]}}
    body |= {"tools": [{"functionDeclarations": [FUNCTION]}], "generationConfig": {"temperature": 0.0}}

    def chunk(*parts, **fields):
        return {"candidates": [{"content": {"role": "model", "parts": list(parts)}, **fields}]}

    usage = {"usageMetadata": {"promptTokenCount": 9, "candidatesTokenCount": 4}}
    reply = chunk({"text": SAID}, {"functionCall": call}, finishReason="STOP") | usage
    for model in ("/v1beta/models/m", "/v1beta/tunedModels/tuned", "/v1/projects/p/locations/l/endpoints/42"):
        plain(f"{model}:generateContent?key={SECRET}", body, reply)

    events = [chunk({"text": piece, "thought": True}) for piece in pieces(CART)]
    events += [chunk({"text": piece}) for piece in pieces(SAID)]
    events += [chunk({"functionCall": call}, finishReason="STOP") | usage]
    path, body = "/v1beta/models/m:streamGenerateContent", body | {"contents": [*turns, turns[0]]}
    for got in (sse(f"{path}?alt=sse", body, events), send(path, body, events).json()):
        assert (joined(got, "text"), found(got, "args")) == (CART + SAID, [ARGS])
    assert_read(trace, 5)


def test_ollama(trace):
    calls = [{"function": {"name": "find", "arguments": ARGS}}]
    turns = [
        USER | {"images": None},
        {"role": "assistant", "content": "", "tool_calls": [calls[0] | {"id": FIRST}]},
        {"role": "tool", "tool_name": "find", "tool_call_id": FIRST, "content": "sent"},
    ]
    body = {"model": "m:1b", "messages": turns, "tools": [{"type": "function", "function": FUNCTION}], "format": None}
    done = {"done": True, "done_reason": "stop", "prompt_eval_count": 9, "eval_count": 4}
    message = {"role": "assistant", "content": SAID, "tool_calls": calls}
    # Ollama streams unless told not to, so here `"stream": false` is part of the key.
    plain("/api/chat", body | {"stream": False}, {"message": message} | done)
    events = [{"message": {"role": "assistant", "content": piece}, "done": False} for piece in pieces(SAID)]
    events = ndjson("/api/chat", body, [*events, {"message": message | {"content": ""}} | done])
    assert (joined(events, "content"), found(events, "arguments")) == (SAID, [ARGS])
    assert_read(trace, 2)

    body = {"model": "m:1b", "system": SYSTEM, "prompt": ASKED, "options": {"temperature": 1.0}}
    plain("/api/generate", body | {"stream": False}, {"response": SAID} | done)
    events = [*({"response": piece, "done": False} for piece in pieces(SAID)), {"response": ""} | done]
    assert joined(ndjson("/api/generate", body | {"stream": True}, events), "response") == SAID
    assert [call.reply.text for call in trace.calls[2:]] == [SAID, SAID]


def test_embeddings():
    content, vector = {"content": {"parts": [{"text": ASKED}]}}, [0.25, -1.0, 1e-07]
    data = {"data": [{"index": 0, "embedding": vector}], "usage": {"prompt_tokens": 9}}
    plain("/v1/embeddings", {"model": "e", "input": [ASKED, "b"], "dimensions": 3.0, "user": None}, data)
    plain("/v1/embeddings", {"model": "e", "input": [5, ORDER]}, data)
    packed = {"data": [{"index": 0, "embedding": "AACAPg=="}]}
    plain("/openai/deployments/e/embeddings?api-version=1", {"input": "a", "encoding_format": "base64"}, packed)
    plain("/api/embed", {"model": "e", "input": ASKED, "stream": False}, {"embeddings": [vector]})
    plain("/api/embeddings", {"model": "e", "prompt": ASKED}, {"embedding": vector})
    plain("/v1beta/models/e:embedContent", content, {"embedding": {"values": vector}})
    batch = {"requests": [{"model": "models/e", **content}]}
    plain("/v1beta/models/e:batchEmbedContents", batch, {"embeddings": [{"values": vector}]})


def test_apis_that_are_not_read():
    # Nothing here is known to be the protocol's: nulls and `stream` stay, and any whole number may be data.
    body = {"messages": [USER | {"name": None}], "stream": False, "order": ORDER, "top_p": 1.0, "api_key": SECRET}
    reply = {"output": SAID, "order": ORDER, CART: "a UUID as a name"}
    plain("/model/arn%3Aaws%3Abedrock%3Aprofile%2Fm%3A0/converse", body, reply)
    plain("/model/m/invoke", body, reply)
    plain("/v1/publishers/p/models/m:rawPredict", body, reply)
    plain("/v1/publishers/p/models/m:predict", {"instances": [{"prompt": ASKED}]}, reply)
    for path in ("v2/chat", "v2/embed", "v2/rerank", "v1beta/interactions", "v1/moderations", "v1/responses/compact"):
        plain(f"/{path}", {"model": "m", "input": CART}, {"path": path, "cart": CART})
    plain("/v1/images/generations", {"model": "m", "prompt": "A pan"}, {"data": [{"b64_json": "/wA="}]})

    events = [{"choices": [{"text": piece}]} for piece in pieces(SAID)]
    assert joined(sse("/v1/completions", {"model": "m", "prompt": ASKED, "stream": True}, events), "text") == SAID
    assert joined(sse("/v1/publishers/p/models/m:streamRawPredict", body, events), "text") == SAID
    for path, kind in [
        ("/model/m/converse-stream", "application/vnd.amazon.eventstream"),
        ("/model/m/invoke-with-response-stream", "application/vnd.amazon.eventstream"),
        ("/v1/audio/speech", "audio/mpeg"),
    ]:
        assert send(path, {"model": "m", "input": ASKED}, b"\xff\xfb\x00", kind).content == b"\xff\xfb\x00"


def test_uploads():
    # The client picks a random boundary.
    form = {"data": {"model": "m"}, "files": {"file": ("a.bin", b"\xff\x00", "application/octet-stream")}}
    plain("/v1/audio/transcriptions", None, {"text": "Hello"}, **form)
    plain("/v1/images/edits", None, {"data": []}, **form)
    assert send("/v1/audio/translations", None, "Hello\nthere\n", "text/plain", **form).text == "Hello\nthere\n"


def test_token_counts():
    plain("/v1/messages/count_tokens", {"model": "m", "messages": [USER]}, {"input_tokens": 1})
    plain("/v1/responses/input_tokens", {"model": "m", "input": ASKED}, {"input_tokens": 2})
    plain("/v1beta/models/m:countTokens", {"contents": [{"parts": [{"text": ASKED}]}]}, {"totalTokens": 3})


def test_recorded_addresses():
    query = f"q=caf%C3%A9+{CART}&tag=b&tag=a&empty=&key={SECRET}&X-Amz-Signature={SECRET}"
    plain(f"/search/{DAY}?{query}", None, {"hits": [CART, DAY]}, method="GET")
    plain(f"/search?access_token={SECRET}", None, {"error": "No such index"}, method="GET", status=404)
    plain("/search", {"order": ORDER, "password": SECRET, "key": "data", "in": {"secret": SECRET}}, {"order": ORDER})
    plain("/search", None, {"form": MAIL}, data={"q": MAIL, "client_secret": SECRET})
    plain("/search", None, {"bytes": 2}, content=b"\xff\x00")
    plain("/search", None, {"text": DAY}, content=f"find {DAY}")
    # Names that the packing uses itself, and names that a pointer has to escape.
    awkward = {"$same": "/0", "$lines": ["a"], "a/b~c": SYSTEM, "again": SYSTEM}
    plain("/search", awkward, awkward)


def test_replies_that_hold_secrets_or_junk():
    def ask(text, reply, **fields):
        return send("/v1/chat/completions", {"model": "m", "messages": [USER | {"content": text}], **fields}, reply)

    # What only the reply held is lost, and the next request matches with the value or with its placeholder.
    leaked = joined(ask("Who?", chat_reply(f"It is {MAIL}")).json(), "content")
    assert leaked in (f"It is {MAIL}", "It is <<redacted:1>>")
    assert ask(leaked, chat_reply("Noted")).json() == chat_reply("Noted")
    echoed = ask("Which key?", chat_reply(SECRET), headers={"x-shop": SECRET}).json()
    assert echoed in (chat_reply(SECRET), chat_reply("<<redacted:1>>"))
    escaped = json.dumps({"to": f"Hello\n{POLISH_MAIL}"})
    assert json.loads(joined(ask(escaped, chat_reply(escaped)).json(), "content")) == json.loads(escaped)
    text = ask("Junk", json.dumps(chat_reply("Fine")) + "\n-- gateway").text
    assert json.JSONDecoder().raw_decode(text)[0] == chat_reply("Fine")
    assert text.endswith("}\n-- gateway")


@pytest.mark.llm(runs=2)
def test_repeats_in_two_trials():
    trial = next(TRIALS)
    # These differ only in how they are written, so they share a key and are told apart by their order.
    for time, fields in enumerate([{"top_p": 1}, {"top_p": 1}, {"top_p": 1.0, "stream": False, "store": True}], 1):
        reply = chat_reply(f"Trial {trial}, time {time}")
        plain("/v1/chat/completions", {"model": "m", "messages": [AGAIN], **fields}, reply)


def test_entailment():
    assert supported(f"Cart {CART} left. It is blue.", [f"Cart {CART} left."], model="nli:shop/fake").score == 0.5
