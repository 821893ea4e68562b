"""Images as each codec writes and reads them, held against the official SDKs' types and requests."""

import json
from collections.abc import Iterator

import pydantic
import pytest
from support.pictures import CHART, MAP, PHOTO, contents, data_url, encoded

from trialrun import Call, Message, ToolCall, Trace, UsageError, mock_llm
from trialrun._core.images import read_image
from trialrun._core.messages import to_messages
from trialrun._protocols.codec import Request
from trialrun._protocols.fallbacks import answers
from trialrun._protocols.routes import ANTHROPIC, CONVERSE, GEMINI, OPENAI_CHAT, OPENAI_RESPONSES

CALLS = [ToolCall(name, id=name) for name in ("chart", "clock", "atlas")]
CONVERSATION = [
    Message("user", "Like this?", images=[PHOTO]),
    Message("assistant", "", CALLS),
    Message("tool", "Sales", tool_call_id="chart", images=[CHART, MAP]),
    Message("tool", "Noon", tool_call_id="clock"),
    Message("tool", "Error: off the map", tool_call_id="atlas", images=[MAP], _is_error=True),
    Message("user", "And this?", images=[CHART]),
    Message("assistant", "I drew it.", images=[PHOTO]),
    Message("user", "Thanks."),
]
MODELS = [
    (OPENAI_CHAT, "gpt-5.4"),
    (OPENAI_RESPONSES, "gpt-5.4"),
    (ANTHROPIC, "claude-haiku-5-5"),
    (GEMINI, "gemini-3.5-flash"),
    (GEMINI, "gemini-2.5-flash"),
    (CONVERSE, "us.anthropic.claude-haiku-5-5"),
    (CONVERSE, "qwen.qwen3-vl-235b"),
]
EVERY_MODEL = pytest.mark.parametrize(("codec", "model"), MODELS, ids=[f"{c.name}-{model}" for c, model in MODELS])
URL = "https://shop.test/pan.png"


def written(codec, model, messages=CONVERSATION):
    return codec.write_request(Request(model, messages, is_first_party=True))


def outline(messages):
    return [(message.role, message.text, contents(message)) for message in messages]


def consumed(value):
    """pydantic checks the items of an `Iterable` only as they are read."""
    if isinstance(value, dict):
        return {name: consumed(item) for name, item in value.items()}
    return list(map(consumed, value)) if isinstance(value, list | Iterator) else value


def assert_fits(items, kind):
    assert consumed(pydantic.TypeAdapter(list[kind]).validate_python(items)) == items


@EVERY_MODEL
def test_a_conversation_reads_back_as_it_was_whatever_place_its_images_took(codec, model):
    body = written(codec, model)
    read = codec.read_request(body).messages
    assert outline(read) == outline(CONVERSATION)
    assert json.dumps(body).count(encoded(MAP)) == 2
    for other, other_model in MODELS:
        assert outline(other.read_request(written(other, other_model, read)).messages) == outline(CONVERSATION)


def test_openai_chat_gets_a_rounds_images_after_its_last_result():
    from openai.types.chat import ChatCompletionMessageParam

    messages = written(OPENAI_CHAT, "gpt-5.4")["messages"]
    assert_fits(messages, ChatCompletionMessageParam)
    assert [each["role"] for each in messages[2:6]] == ["tool", "tool", "tool", "user"]
    caption, *images = messages[5]["content"]
    assert caption["text"] == "[Images from the messages above, in order: 2 from tool result 1, 1 from tool result 3.]"
    assert [each["image_url"]["url"] for each in images] == [data_url(CHART), data_url(MAP), data_url(MAP)]


def test_responses_gets_them_in_the_output():
    from openai.types.responses import EasyInputMessageParam
    from openai.types.responses.response_input_param import FunctionCallOutput

    items = written(OPENAI_RESPONSES, "gpt-5.4")["input"]
    outputs = [item for item in items if "output" in item]
    assert_fits(outputs, FunctionCallOutput)
    assert_fits([item for item in items if "role" in item], EasyInputMessageParam)
    assert [part["type"] for part in outputs[0]["output"]] == ["input_text", "input_image", "input_image"]
    assert outputs[1]["output"] == "Noon"


def test_anthropic_gets_them_in_a_result_unless_it_is_an_error():
    from anthropic.types import ImageBlockParam, TextBlockParam, ToolResultBlockParam

    chart, clock, atlas, *rest = written(ANTHROPIC, "claude")["messages"][2]["content"]
    assert_fits([chart, clock, atlas], ToolResultBlockParam)
    assert_fits(rest, TextBlockParam | ImageBlockParam)
    assert [block["type"] for block in chart["content"]] == ["text", "image", "image"]
    assert atlas["content"] == "Error: off the map"


@pytest.mark.parametrize(("model", "inside"), [("gemini-3.5-flash", [CHART, MAP]), ("gemini-2.5-flash", [])])
def test_gemini_gets_them_in_the_response_from_version_3(model, inside):
    from google.genai import types

    turns = [types.Content.model_validate_json(json.dumps(each)) for each in written(GEMINI, model)["contents"]]
    assert [part.inline_data.data for part in turns[2].parts[0].function_response.parts or ()] == inside
    if not inside:
        assert all(part.function_response for part in turns[2].parts)
        assert [part.inline_data.data for part in turns[3].parts[1:4]] == [CHART, MAP, MAP]


@pytest.mark.parametrize(("model", "inside"), [("us.amazon.nova-pro-v1:0", 2), ("qwen.qwen3-vl-235b", 0)])
def test_bedrock_gets_them_in_a_result_where_the_model_allows(model, inside):
    import botocore.session
    from botocore.validate import ParamValidator

    shape = botocore.session.get_session().get_service_model("bedrock-runtime").shape_for("Messages")
    turns = written(CONVERSE, model)["messages"]
    assert ParamValidator().validate(turns, shape).generate_report() == ""
    assert sum("image" in block for block in turns[2]["content"][0]["toolResult"]["content"]) == inside
    assert not any("image" in block for turn in turns if turn["role"] == "assistant" for block in turn["content"])


@EVERY_MODEL
def test_an_image_that_only_another_provider_can_find_is_refused(codec, model):
    foreign = {"type": "image", "source": {"type": "file", "file_id": "file_7"}}
    part = {"type": "input_image", "file_id": "file_7"} if codec is ANTHROPIC else foreign
    with pytest.raises(UsageError, match="<image in the file file_7> cannot be sent to this model"):
        written(codec, model, [Message("user", "This?", _attachments=[part])])


def test_images_listed_in_ollamas_way_reach_its_other_endpoint():
    messages = to_messages([{"role": "user", "content": "This?", "images": [encoded(CHART)]}])
    (sent,) = OPENAI_CHAT.write_request(Request("gemma3", messages))["messages"]
    assert sent["content"][1] == {"type": "image_url", "image_url": {"url": data_url(CHART)}}


def test_a_caption_that_names_no_message_is_the_users_own_text():
    text = "[Images from the messages above, in order: 1 from tool result 4.]"
    messages = [Message("user", "Hi"), Message("user", text, images=[CHART])]
    assert outline(OPENAI_CHAT.read_request(written(OPENAI_CHAT, "m", messages)).messages) == outline(messages)


def with_gemini():
    from google import genai
    from google.genai import types

    drawn = types.FunctionResponsePart.from_bytes(data=CHART, mime_type="image/png")
    turns = [
        types.UserContent(["This?", types.Part.from_bytes(data=PHOTO, mime_type="image/png")]),
        types.ModelContent([types.Part.from_function_call(name="chart", args={})]),
        types.UserContent([types.Part.from_function_response(name="chart", response={"output": "x"}, parts=[drawn])]),
    ]
    with genai.Client(api_key="made-up") as client:
        client.models.generate_content(model="gemini-3.5-flash", contents=turns)


def with_ollama():
    import ollama

    messages = [
        {"role": "user", "content": "This?", "images": [PHOTO]},
        {"role": "assistant", "tool_calls": [{"function": {"name": "chart", "arguments": {}}}]},
        {"role": "tool", "tool_name": "chart", "content": "x", "images": [CHART]},
    ]
    ollama.Client().chat("gemma3", messages)


def with_anthropic():
    import io

    import anthropic

    def block(data):
        return {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": io.BytesIO(data)}}

    messages = [
        {"role": "user", "content": [block(PHOTO)]},
        {"role": "assistant", "content": [{"type": "tool_use", "id": "1", "name": "chart", "input": {}}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", "content": [block(CHART)]}]},
    ]
    anthropic.Anthropic().messages.create(model="claude-haiku-5-5", max_tokens=9, messages=messages)


def with_responses():
    import openai

    screenshot = {"type": "computer_screenshot", "image_url": data_url(CHART)}
    items = [
        {"role": "user", "content": [{"type": "input_image", "image_url": data_url(PHOTO), "detail": "low"}]},
        {"type": "computer_call", "call_id": "1", "action": {"type": "screenshot"}},
        {"type": "computer_call_output", "call_id": "1", "output": screenshot},
    ]
    openai.OpenAI().responses.create(model="gpt-5.4", input=items)


@pytest.mark.parametrize("call", [with_gemini, with_ollama, with_anthropic, with_responses])
def test_images_are_read_from_the_sdks_own_requests(call, provider):
    with mock_llm("ok") as mock:
        call()
    user, _, result = mock.trace.calls[0].messages
    assert (contents(user), contents(result)) == ([PHOTO], [CHART])
    assert result.images[0].mime_type == "image/png"


def test_a_replys_images_are_read():
    blob = {"inlineData": {"mimeType": "image/png", "data": encoded(CHART)}}
    gemini = GEMINI.read_reply({"candidates": [{"content": {"parts": [blob | {"thought": True}, blob]}}]})
    drawn = {"type": "image_url", "image_url": {"url": data_url(CHART)}}
    router = OPENAI_CHAT.read_reply({"choices": [{"message": {"content": "", "images": [drawn]}}]})
    hosted = OPENAI_RESPONSES.read_reply({"output": [{"type": "image_generation_call", "result": encoded(CHART)}]})
    holders = [gemini.message, router.message, hosted.message.tool_calls[0]]
    assert list(map(contents, holders)) == [[CHART]] * 3


@pytest.mark.parametrize(
    "part",
    [
        {"type": "image_url", "image_url": data_url(CHART)},
        {"type": "image", "source": {"type": "base64", "media_type": "image/jpeg", "data": encoded(CHART)}},
        {"type": "image", "base64": encoded(CHART), "mime_type": "image/png"},
        {"type": "image", "source_type": "base64", "data": encoded(CHART).rstrip("="), "mime_type": "image/png"},
        {"type": "media", "data": CHART, "mime_type": "image/png"},
        {"type": "image", "image": encoded(CHART)},
        {"type": "image-data", "data": encoded(CHART), "mediaType": "image/png"},
        {"type": "file", "url": data_url(CHART), "mediaType": "image/png"},
    ],
    ids=["openai", "mislabelled", "langchain", "langchain-0", "bytes", "vercel", "vercel-result", "vercel-ui"],
)
def test_from_messages_finds_an_image_in_any_layout(part):
    trace = Trace.from_messages(
        [
            {"role": "user", "content": [{"type": "text", "text": "This?"}, part]},
            {"role": "assistant", "tool_calls": [{"id": "1", "name": "chart", "args": {}}], "content": ""},
            {"role": "tool", "tool_call_id": "1", "content": [part]},
        ]
    )
    assert contents(trace.messages[0]) == contents(trace.tool_calls[0]) == [CHART]
    assert trace.tool_calls[0].images[0].mime_type == "image/png"


def test_from_messages_reads_langchains_objects_and_vercels_results():
    from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
    from langchain_core.messages.content import create_image_block

    output = {"type": "content", "value": [{"type": "media", "data": encoded(MAP), "mediaType": "image/png"}]}
    trace = Trace.from_messages(
        [
            HumanMessage(content_blocks=[create_image_block(url=URL)]),
            AIMessage("", tool_calls=[{"id": id, "name": "chart", "args": {}} for id in "12"]),
            ToolMessage([create_image_block(base64=encoded(CHART), mime_type="image/png")], tool_call_id="1"),
            {"role": "tool", "content": [{"type": "tool-result", "toolCallId": "2", "output": output}]},
        ]
    )
    assert [(image.url, image.data) for image in trace.messages[0].images] == [(URL, b"")]
    assert list(map(contents, trace.tool_calls)) == [[CHART], [MAP]]


@pytest.mark.parametrize(
    "part",
    [
        {"type": "file", "file": {"file_data": "data:application/pdf;base64,QUJD"}},
        {"inlineData": {"mimeType": "audio/wav", "data": "QUJD"}},
        {"type": "resource_link", "uri": URL, "mimeType": "image/png"},
        {"type": "resource", "resource": {"uri": URL, "mimeType": "image/svg+xml", "text": "<svg/>"}},
        {"type": ["image"], "source": 7},
    ],
)
def test_other_parts_are_no_images(part):
    assert read_image(part) is None


def test_an_image_prints_as_a_summary():
    assert repr(Message("user", images=[CHART]).images[0]).startswith("<image/png, 2,420 bytes, sha256 ")
    with pytest.raises(UsageError, match=r"images= takes the bytes of PNG.*but got 'chart\.png'"):
        Message("user", images=["chart.png"])


@pytest.mark.parametrize(("images", "is_a_retry"), [([CHART], True), ([], True), ([MAP], False)])
def test_an_answer_about_another_image_does_not_make_up_for_a_failed_call(images, is_a_retry):
    failed, other = (Call(model="m", messages=[Message("user", "Read it.", images=each)]) for each in ([CHART], images))
    assert answers(other, failed) == is_a_retry
