"""Bedrock's codecs and AWS's event streams, held against botocore."""

import base64
import json
import struct
import zlib

import botocore.session
import pytest
from botocore.eventstream import EventStreamBuffer
from botocore.validate import ParamValidator
from hypothesis import given, settings
from hypothesis import strategies as st
from support.pictures import CHART

from trialrun import Message, Tool, ToolCall, Usage, UsageError
from trialrun._checks.attachments import attachments_of
from trialrun._core.messages import to_messages
from trialrun._protocols import converse_reading
from trialrun._protocols.codec import OutputSchema, Reply, Request
from trialrun._protocols.eventstream import decode, encode, is_between_messages
from trialrun._protocols.payload import Payload
from trialrun._protocols.responses import Fault, Response, read_response
from trialrun._protocols.routes import CONVERSE, OPAQUE, codec_named, recognise, unknown_call

INVOKE = codec_named("bedrock-anthropic")
BOTH = pytest.mark.parametrize("codec", [CONVERSE, INVOKE], ids=lambda codec: codec.name)
STREAMING = Request("m", [], stream=True)
USE = {"toolUse": {"toolUseId": "t1", "name": "refund", "input": {"order": 7}}}
PNG = {"format": "png", "source": {"bytes": "QUJD"}}


@pytest.fixture(scope="module")
def service():
    return botocore.session.get_session().get_service_model("bedrock-runtime")


def problems(value, shape):
    return ParamValidator().validate(value, shape).generate_report()


def body_of(*blocks, reason="end_turn", **more):
    return {"output": {"message": {"role": "assistant", "content": list(blocks)}}, "stopReason": reason, **more}


def read(payload, codec=CONVERSE, status=200, **headers):
    """As it comes over the wire."""
    payload = Payload("json", payload) if isinstance(payload, dict) else payload
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return read_response(codec, Response(status, headers, Payload.parse(b"".join(payload.chunks()))))


def event(name, /, **data):
    return {"event": name, "data": data}


def delta(index, **piece):
    return event("contentBlockDelta", contentBlockIndex=index, delta=piece)


def start(index, **block):
    return event("contentBlockStart", contentBlockIndex=index, start=block)


def stream(*events, reason="end_turn"):
    return Payload(
        "eventstream", [event("messageStart", role="assistant"), *events, event("messageStop", stopReason=reason)]
    )


class TestEventStreams:
    NAMES = st.text("abc", min_size=1)
    DATA = st.dictionaries(st.sampled_from(["type", "text", "n"]), st.text() | st.integers())
    MESSAGES = st.one_of(
        st.fixed_dictionaries({"event": NAMES, "data": DATA}, optional={"headers": st.just({"trace": "é"})}),
        st.fixed_dictionaries({"event": NAMES, "text": st.text("ab é")}),
        st.fixed_dictionaries({"exception": NAMES, "data": DATA}),
        st.fixed_dictionaries({"error": NAMES, "text": st.text()}),
        st.fixed_dictionaries({"chunk": DATA | st.text("ab é")}, optional={"data": st.just({"attribution": {}})}),
    )

    @settings(max_examples=50)
    @given(st.lists(MESSAGES, min_size=1, max_size=3))
    def test_botocore_and_we_read_what_we_write(self, messages):
        content = b"".join(map(encode, messages))
        assert decode(content) == messages
        buffer = EventStreamBuffer()
        buffer.add_data(content)
        for ours, theirs in zip(messages, buffer, strict=True):
            assert (theirs.to_response_dict()["status_code"] == 200) == ("event" in ours or "chunk" in ours)
            if "data" in ours and "chunk" not in ours:
                assert json.loads(theirs.payload) == ours["data"]

    def test_padding_is_dropped_and_any_other_p_is_kept(self):
        assert decode(encode(event("a", p="abcdef", n=1)) + encode(event("a", p="0.5"))) == [
            event("a", n=1),
            event("a", p="0.5"),
        ]

    def test_an_agents_answer_keeps_its_spacing(self):
        said = '{"total":  1.50}'
        assert decode(encode(event("chunk", bytes=base64.b64encode(said.encode()).decode()))) == [{"chunk": said}]

    def test_what_cannot_be_decoded_is_kept_byte_for_byte(self):
        whole = encode(event("a", n=1))
        undersized = struct.pack(">II", 0, 0)
        for content in (whole[:-5] + b"\xff" + whole[-4:], undersized + zlib.crc32(undersized).to_bytes(4), b"\0\xff"):
            payload = Payload.parse(content, "application/vnd.amazon.eventstream")
            assert (payload.framing, payload.chunks()) == ("base64", [content])

    @BOTH
    def test_a_stream_that_is_cut_at_any_byte_before_its_end_is_a_fault(self, codec):
        chunks = codec.write_reply(Reply(Message("assistant", "one")), STREAMING).chunks()
        content, ends = b"".join(chunks), {len(b"".join(chunks[:count])) for count in range(len(chunks) + 1)}
        for size in range(len(content) - len(chunks[-1])):
            assert isinstance(read_response(codec, Response.of(Payload.parse(content[:size]))), Fault)
            assert is_between_messages(content[:size]) == (size in ends)
        assert [codec.end_marker in chunk for chunk in chunks] == [False] * (len(chunks) - 1) + [True]


class TestTheServiceModel:
    def test_every_kind_of_block_is_known(self, service):
        kinds = {*service.shape_for("ContentBlock").members, *service.shape_for("ToolResultContentBlock").members}
        assert kinds <= set(converse_reading._KNOWN)

    def test_only_an_ending_that_hides_nothing_is_whole(self, service):
        replies = {reason: read(body_of(USE, reason=reason)) for reason in service.shape_for("StopReason").enum}
        assert {reason: reply.finish_reason for reason, reply in replies.items() if not reply.incomplete} == {
            "end_turn": "stop",
            "stop_sequence": "stop",
            "tool_use": "tool_calls",
            "guardrail_intervened": "content_filter",
            "content_filtered": "content_filter",
        }

    @pytest.mark.parametrize(("codec", "shape"), [(CONVERSE, "ConverseStreamOutput"), (INVOKE, "ResponseStream")])
    def test_each_error_in_a_stream_is_a_fault(self, service, codec, shape):
        events = codec.write_reply(Reply(Message("assistant", "one")), STREAMING).data
        errors = {name: each for name, each in service.shape_for(shape).members.items() if "error" in each.metadata}
        assert len(errors) >= 5
        for name, error in errors.items():
            broken = Payload("eventstream", [*events[:2], {"exception": name, "data": {"message": "no"}}])
            status = 500 if name == "modelStreamErrorException" else error.metadata["error"]["httpStatusCode"]
            assert read(broken, codec) == Fault(status, "no")
            assert read(broken, OPAQUE) == Fault(status, "no")
        late = Payload("eventstream", [*events, {"error": "InternalFailure", "text": "no"}])
        assert read(late, codec) == Fault(500, "no")

    def test_our_requests_fit(self, service):
        parts = [
            {"type": "text", "text": "What?"},
            {"type": "image_url", "image_url": {"url": "data:image/jpeg;base64,QUJD"}},
            *[{"type": "file", "file": {"file_data": "data:application/pdf;base64,QUJD"}}] * 2,
        ]
        calls = [ToolCall("find", {"q": 1}, id="a b"), ToolCall("find", id="b")]
        messages = [
            *to_messages([{"role": "system", "content": "Rules"}, {"role": "user", "content": parts}]),
            Message("assistant", " ", calls),
            *(Message("tool", "no", tool_call_id=call.id, _is_error=True) for call in calls),
        ]
        schema = OutputSchema("Answer", {"type": "object"})
        body = CONVERSE.write_request(Request("amazon.nova", messages, [Tool("find")], {}, False, 0.5, 9, schema))
        read_back = CONVERSE.read_request(body)
        assert problems({"modelId": body.pop("model"), **body}, service.shape_for("ConverseRequest")) == ""
        assert [len(turn["content"]) for turn in body["messages"]] == [4, 2, 2]
        assert len({block["document"]["name"] for block in body["messages"][0]["content"][2:]}) == 2
        assert attachments_of(read_back.messages[1]) == ["image", "document", "document"]
        assert [message._is_error for message in read_back.messages[3:]] == [True, True]
        assert "status" not in json.dumps(CONVERSE.write_request(Request("meta.llama", messages)))

    def test_our_replies_fit(self, service):
        reply = Reply(
            Message("assistant", "a b", [ToolCall("find", id="a")], reasoning="hm"), "tool_calls", Usage(9, 2, 3)
        )
        assert problems(CONVERSE.write_reply(reply, Request("m", [])).data, service.shape_for("ConverseResponse")) == ""
        for each in CONVERSE.write_reply(reply, STREAMING).data:
            assert problems(each["data"], service.shape_for("ConverseStreamOutput").members[each["event"]]) == ""


@BOTH
@settings(max_examples=30)
@given(text=st.text(), reasoning=st.text(), said=st.lists(st.text(), max_size=2), is_streamed=st.booleans())
def test_a_written_reply_reads_back(codec, text, reasoning, said, is_streamed):
    calls = [ToolCall("find", {"q": each}, id=f"id{number}") for number, each in enumerate(said)]
    usage = Usage(1000, 20, cached_tokens=800, cache_write_tokens=100)
    sent = Reply(Message("assistant", text, calls, reasoning=reasoning), "tool_calls" if calls else "stop", usage)
    got = read(codec.write_reply(sent, Request("m", [], stream=is_streamed)), codec)
    assert (got.message, got.message.reasoning, got.finish_reason) == (sent.message, reasoning, sent.finish_reason)
    assert (got.usage, got.incomplete) == (usage, None)


WORDS = st.sampled_from(
    [
        *converse_reading._KNOWN,
        *("content", "messages", "system", "role", "assistant", "toolUseId", "input", "name", "citations", "citation"),
        *("reasoningText", "tools", "toolSpec", "toolConfig", "inputSchema", "location", "usage", "stopReason", "type"),
    ]
)
JUNK = st.recursive(
    st.none() | st.integers() | WORDS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=8,
)


@settings(max_examples=150)
@given(st.lists(st.dictionaries(WORDS, JUNK, max_size=2), max_size=3))
def test_no_block_crashes_a_reader(blocks):
    turns = [{"role": role, "content": blocks} for role in ("user", "assistant")]
    assert CONVERSE.read_request({"messages": turns, "system": blocks, "toolConfig": {"tools": blocks}}).messages
    assert isinstance(read(body_of(*blocks)), Reply)
    events = [make(0, **block) for block in blocks for make in (start, delta)]
    assert isinstance(read(stream(*events)), Reply)
    assert isinstance(
        read(Payload("eventstream", [{"chunk": {}}, *({"chunk": each} for each in blocks)]), INVOKE), Fault
    )


def test_a_requests_blocks():
    result = {"toolUseId": "t1", "content": [{"json": {"sum": 5}}, {"image": PNG}], "status": "error"}
    point, guarded = {"cachePoint": {"type": "default"}}, {"guardContent": {"text": {"text": "Hi"}}}
    tools = [
        {"toolSpec": {"name": "refund", "inputSchema": {"json": {"a": 1}}}},
        point,
        {"systemTool": {"name": "web"}},
    ]
    request = CONVERSE.read_request(
        {
            "system": [{"text": "One"}, point, {"text": "Two"}],
            "messages": [
                {"role": "user", "content": [guarded, {"guardContent": {"image": PNG}}, point]},
                {"role": "assistant", "content": [USE]},
                {"role": "user", "content": [{"toolResult": result}, point]},
            ],
            "toolConfig": {"tools": tools, "toolChoice": {"any": {}}},
            "additionalModelRequestFields": {"tools": [{"type": "bash_20250124", "name": "bash"}]},
        }
    )
    assert [(message.role, message.text, attachments_of(message)) for message in request.messages] == [
        ("system", "One\n\nTwo", []),
        ("user", "Hi", ["image"]),
        ("assistant", "", []),
        ("tool", '{"sum": 5}', ["image"]),
    ]
    assert request.tools == [Tool("refund", "", {"a": 1}), Tool("web"), Tool("bash")]
    assert request.params["toolConfig"] == {"toolChoice": {"any": {}}}


ASKED = [Message("user", "Refund 7"), Message("assistant", "", [ToolCall("refund", {"order": 7}, id="t1")])]
DONE = Message("tool", "Done", tool_call_id="t1")
CLAUDE, NOVA = "us.anthropic.claude-haiku-5-5", "us.amazon.nova-pro-v1:0"


def written_and_read_back(service, model, messages, tools=()):
    """What is added for Bedrock's sake must not show in a trace."""
    body = CONVERSE.write_request(Request(model, messages, list(tools)))
    sent = {"modelId" if name == "model" else name: value for name, value in body.items()}
    assert problems(sent, service.shape_for("ConverseRequest")) == ""
    back = CONVERSE.read_request(body)
    assert [(each.role, each.text, len(each.images)) for each in back.messages] == [
        (each.role, each.text.strip(), len(each.images)) for each in messages
    ]
    assert [tool.name for tool in back.tools] == [tool.name for tool in tools]
    return body


def kinds(body):
    return [(turn["role"], *(next(iter(block)) for block in turn["content"])) for turn in body["messages"]]


def test_a_history_with_tool_calls_comes_with_a_tool_config_though_no_tool_is_offered(service):
    assert len(written_and_read_back(service, CLAUDE, [*ASKED, DONE])["toolConfig"]["tools"]) == 1
    assert len(written_and_read_back(service, CLAUDE, [*ASKED, DONE], [Tool("refund")])["toolConfig"]["tools"]) == 1
    assert "toolConfig" not in written_and_read_back(service, CLAUDE, ASKED[:1])


@pytest.mark.parametrize("text", ["", " \n"])
def test_a_blank_result_is_sent_as_words(service, text):
    body = written_and_read_back(service, CLAUDE, [*ASKED, Message("tool", text, tool_call_id="t1")])
    assert body["messages"][2]["content"][0]["toolResult"]["content"] == [{"text": "[No output.]"}]


@pytest.mark.parametrize(("model", "first"), [(CLAUDE, "assistant"), (NOVA, "user")])
def test_a_greeting_follows_a_user_turn_where_the_model_needs_one(service, model, first):
    body = written_and_read_back(service, model, [Message("assistant", "How can I help?"), ASKED[0]])
    assert body["messages"][0]["role"] == first


@pytest.mark.parametrize(
    ("model", "ending"),
    [
        (CLAUDE, [("user", "toolResult", "text")]),
        ("us.meta.llama3-3-70b-instruct-v1:0", [("user", "toolResult"), ("assistant", "text"), ("user", "text")]),
        ("writer.palmyra-x5-v1:0", [("user", "toolResult"), ("assistant", "text"), ("user", "text")]),
    ],
)
def test_results_have_a_turn_to_themselves_where_the_model_needs_that(service, model, ending):
    assert kinds(written_and_read_back(service, model, [*ASKED, DONE, Message("user", "Thanks")]))[2:] == ending


def test_pixtral_gets_a_results_image_in_a_later_turn(service):
    result = Message("tool", "Done", tool_call_id="t1", images=[CHART])
    body = written_and_read_back(service, "us.mistral.pixtral-large-2502-v1:0", [*ASKED, result])
    assert kinds(body)[2:] == [("user", "toolResult"), ("assistant", "text"), ("user", "text", "image")]


def test_claude_gets_a_document_apart_from_results_and_beside_a_text():
    parts = [{"type": "file", "file": {"file_data": "data:application/pdf;base64,QUJD"}}]
    messages = [*ASKED, DONE, *to_messages([{"role": "user", "content": parts}])]
    body = CONVERSE.write_request(Request(CLAUDE, messages))
    assert kinds(body)[2:] == [("user", "toolResult"), ("assistant", "text"), ("user", "document", "text")]
    last = CONVERSE.read_request(body).messages[-1]
    assert (last.text, attachments_of(last)) == ("", ["document"])


def test_an_attachment_that_bedrock_cannot_take_is_refused():
    parts = [{"type": "image_url", "image_url": {"url": "https://shop.test/pan.png"}}]
    with pytest.raises(UsageError, match="Bedrock takes no attachment by its address"):
        CONVERSE.write_request(Request("m", to_messages([{"role": "user", "content": parts}])))


def test_a_stream_is_joined_into_the_blocks_that_go_back():
    cited = {"location": {"web": {"url": "https://shop.test"}}}
    reply = read(
        stream(
            *(delta(0, reasoningContent=each) for each in ({"text": "h"}, {"text": "m"}, {"signature": "s"})),
            delta(1, reasoningContent={"redactedContent": "QUJD"}),
            start(2, toolUse={"toolUseId": "t", "name": "nova_grounding", "type": "server_tool_use"}),
            *(delta(2, toolUse={"input": piece}) for piece in ('{"query": ', '"pans"}')),
            start(3, toolResult={"toolUseId": "t", "status": "success"}),
            delta(3, toolResult=[{"text": "[HIDDEN]"}]),
            *(delta(4, text="Pans"), delta(4, citation=cited), delta(4, text=" sell.")),
        )
    )
    (call,) = reply.message.tool_calls
    assert (call, call.result, call._is_hosted) == (ToolCall("nova_grounding", {"query": "pans"}), "[HIDDEN]", True)
    assert (reply.message.text, reply.message.reasoning, reply.incomplete) == ("Pans sell.", "hm", None)
    assert CONVERSE.write_request(Request(CLAUDE, [reply.message]))["messages"][0]["content"] == [
        {"reasoningContent": {"reasoningText": {"text": "hm", "signature": "s"}}},
        {"reasoningContent": {"redactedContent": "QUJD"}},
        {
            "toolUse": {
                "toolUseId": "t",
                "name": "nova_grounding",
                "type": "server_tool_use",
                "input": {"query": "pans"},
            }
        },
        {"toolResult": {"toolUseId": "t", "status": "success", "content": [{"text": "[HIDDEN]"}]}},
        {"citationsContent": {"content": [{"text": "Pans sell."}], "citations": [cited]}},
    ]


def test_a_system_tool_that_failed():
    result = {"toolUseId": "t1", "content": [{"json": {"stdErr": "Boom", "exitCode": 1}}], "status": "success"}
    assert read(body_of(USE, {"toolResult": result})).message.tool_calls[0].error == "It exited with 1. Boom"


@pytest.mark.parametrize(
    ("payload", "why"),
    [
        (body_of({"mcpToolUse": {"name": "refund"}}), "does not know (mcpToolUse)"),
        (body_of({"text": "a"}, "refund"), "in a form"),
        (body_of({"text": "a"}, reason="tool_use"), "shows no call"),
        (body_of({"toolUse": {}}), "no name"),
        (body_of({"toolResult": {"toolUseId": "t"}}), "but not its call"),
        (body_of({"citationsContent": {"citations": [{"location": {"web": {}}}]}}), "shows no search"),
        (body_of(usage={"outputTokens": 40}), "wrote 40 tokens"),
        ({"output": {"steps": [USE]}, "stopReason": "end_turn"}, "does not know (steps)"),
        (stream(start(0, mcpToolUse={"name": "refund"})), "does not know (mcpToolUse)"),
        (stream(delta(0, toolUse={"input": "{}"})), "no name"),
        (stream(event("toolCall", name="refund")), "could not be read"),
        (stream({"event": "contentBlockStart", "text": '{"start": {"toolU'}), "could not be read"),
    ],
)
def test_a_reply_that_may_hide_a_call_says_so(payload, why):
    assert why in read(payload).incomplete


@pytest.mark.parametrize("stray", [{"chunk": '{"type": "content_block_sta'}, event("toolCall")])
def test_so_does_invoke_models_stream(stray):
    events = INVOKE.write_reply(Reply(Message("assistant", "a")), STREAMING).data
    assert "could not be read" in read(Payload("eventstream", [events[0], stray, *events[1:]]), INVOKE).incomplete


@pytest.mark.parametrize("is_streamed", [False, True])
def test_invoke_models_guardrail(is_streamed):
    payload = INVOKE.write_reply(Reply(Message("assistant", "Sorry.")), Request("m", [], stream=is_streamed))
    (payload.data[-1]["chunk"] if is_streamed else payload.data)["amazon-bedrock-guardrailAction"] = "INTERVENED"
    reply = read(payload, INVOKE)
    assert (reply.message.text, reply.finish_reason) == ("Sorry.", "content_filter")


@pytest.mark.parametrize(
    ("status", "name", "body", "marks"),
    [
        (429, "Throttling", {"message": "Too many requests, please wait before trying again."}, {}),
        (429, "Throttling", {"message": "Too many tokens per day, please wait."}, {"quota_spent": True}),
        (403, "UnrecognizedClient", {"message": "The security token is invalid."}, {"key_refused": True}),
        (403, "ExpiredToken", {"message": "The security token is expired"}, {"key_refused": True}),
        (403, "AccessDenied", {"Message": "Please make sure your API Key is valid."}, {"key_refused": True}),
        (403, "AccessDenied", {"message": "You don't have access to the model."}, {}),
        (400, "Validation", {"message": "The provided model identifier is invalid."}, {"cause": "unknown_model"}),
        (400, "Validation", {"message": "Input is too long for requested model."}, {"cause": "request_too_large"}),
    ],
)
def test_errors(status, name, body, marks):
    fault = read(body, status=status, x_amzn_errortype=f"{name}Exception:http://internal.amazon.com/coral/")
    assert fault == Fault(status, *body.values(), **marks)


def test_a_tool_call_that_nova_garbled_is_the_models_failure_and_no_outage():
    said = {"message": "Model produced invalid sequence as part of ToolUse. Please refer to the guide."}
    in_a_stream = Payload("eventstream", [delta(0, text="a"), {"exception": "modelStreamErrorException", "data": said}])
    assert "garbled a tool call" in read(said, status=424).incomplete
    assert "garbled a tool call" in read(in_a_stream).incomplete


@pytest.mark.parametrize(
    ("path", "body", "protocol"),
    [
        ("/aws/model/arn%3Aa%2Fb/converse-stream", {"messages": []}, "bedrock-converse"),
        ("/model/arn%3Aaws%3Abedrock%3Aeu%3A1%3Aprompt%2FA/converse", {}, "bedrock-converse"),
        ("/model/m/invoke", {"anthropic_version": "v", "messages": []}, "bedrock-anthropic"),
        ("/model/m/invoke", {"anthropic_version": "v", "prompt": "Human:"}, "http"),
        ("/model/amazon.nova/invoke-with-response-stream", {"messages": []}, "http"),
        ("/model/amazon.titan-embed/invoke", {"inputText": "a"}, "http"),
    ],
)
def test_which_requests_are_read(path, body, protocol):
    assert recognise(f"http://127.0.0.1{path}", json.dumps(body).encode()).codec.name == protocol


@pytest.mark.parametrize(("path", "tools"), [("/guardrail/g/version/1/apply", 0), ("/agents/a/sessions/s/text", 1)])
def test_a_guardrails_own_check_hides_no_tool_call_but_a_bedrock_agent_may(path, tools):
    assert len(OPAQUE.read_request(unknown_call(f"http://127.0.0.1{path}", b"{}", "").body).tools) == tools
