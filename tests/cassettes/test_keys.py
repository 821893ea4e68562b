import json
import uuid

import anthropic.types.message_create_params
import openai.types.chat.completion_create_params
import openai.types.responses.response_create_params
import pytest
from hypothesis import given
from hypothesis import strategies as st

from trialrun._cassettes.keys import key_request
from trialrun._cassettes.packing import Packer, lay_out, unpack
from trialrun._cassettes.store import file_name
from trialrun._protocols.routes import ANTHROPIC, GEMINI, OPENAI_CHAT, OPENAI_RESPONSES, Route
from trialrun._runtime.config import compile_patterns
from trialrun._runtime.context import configured

NAMES = st.sampled_from(["a", "role", "a/b", "~1", "", "$lines", "$same", "$extends", "$literal", "$ref", "first"])
TEXTS = st.sampled_from(["x", "one\ntwo\r\n", "long " * 30, "\u2028\ud800", '"$lines"']) | st.text(max_size=4)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | TEXTS,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(NAMES, inner, max_size=4),
    max_leaves=20,
)


def key(body, codec=OPENAI_CHAT):
    return key_request(Route(codec, {"model": "m"} | body)).key


def saying(text):
    return {"messages": [{"role": "user", "content": text}]}


def schema(*names):
    return {"response_format": {"json_schema": {"schema": {"properties": dict.fromkeys(names, True)}}}}


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({"temperature": 0}, {"temperature": 1}),
        ({}, {"tools": [{"type": "function", "function": {"name": "f"}}]}),
        ({}, {"stream": True}),
        ({}, {"a_future_parameter": 1}),
        ({"model": "a"}, {"model": "b"}),
        (saying("a b"), saying("a  b")),
        (schema("reason", "verdict"), schema("verdict", "reason")),
    ],
)
def test_anything_a_model_could_notice_changes_the_key(one, other):
    assert key(one) != key(other)


def test_spelling_does_not_change_the_key():
    assert key({"temperature": 1.0, "seed": 1, "stop": None, "stream": False}) == key({"seed": 1, "temperature": 1})


def test_uuids_count_by_first_appearance():
    a, b, c = (uuid.UUID(int=n) for n in (1, 2, 3))
    assert key(saying(f"{a} {b} {a}")) == key(saying(f"{c} {a} {c}")) != key(saying(f"{a} {b} {b}"))


def test_an_ignored_date_does_not_blur_the_models_name():
    with configured(ignore=compile_patterns("llm_ignore", [r"\d{4}-\d\d-\d\d"])):
        assert key(saying("Today is 2026-01-01")) == key(saying("Today is 2027-02-02"))
        assert key({"model": "gpt-4o-2024-05-13"}) != key({"model": "gpt-4o-2024-08-06"})


CONVERSATIONS = {
    OPENAI_CHAT: '{"messages": [{"tool_calls": [{"id": "ID", "function": {"arguments": "{\\"id\\": \\"ARG\\"}"}}]},'
    ' {"role": "tool", "tool_call_id": "ID"}]}',
    OPENAI_RESPONSES: '{"input": [{"type": "function_call", "call_id": "ID", "arguments": "ARG"},'
    ' {"type": "function_call_output", "call_id": "ID"}]}',
    ANTHROPIC: '{"messages": [{"content": [{"type": "tool_use", "id": "ID", "input": {"call_id": "ARG"}}]},'
    ' {"content": [{"type": "tool_result", "tool_use_id": "ID"}]}]}',
    GEMINI: '{"contents": [{"parts": [{"functionCall": {"id": "ID", "args": {"id": "ARG"}}}]},'
    ' {"parts": [{"functionResponse": {"id": "ID"}}]}]}',
}


@pytest.mark.parametrize("codec", CONVERSATIONS, ids=lambda codec: codec.name)
def test_tool_call_ids_are_renumbered_and_arguments_named_id_are_not(codec):
    def with_values(call_id, argument):
        return key(json.loads(CONVERSATIONS[codec].replace("ID", call_id).replace("ARG", argument)), codec)

    assert with_values("x", "7310") == with_values("y", "7310") != with_values("x", "7311")


@given(st.lists(JSON, max_size=5), st.lists(st.lists(st.integers(0, 4), max_size=6), max_size=5))
def test_packing_loses_nothing(values, conversations):
    entries = [{"request": value} for value in values]
    entries += [
        {"request": {"messages": [{"role": values[n % len(values)]} for n in picks]}}
        for picks in conversations
        if values
    ]
    packer = Packer()
    assert unpack([json.loads(lay_out(packer.pack(entry))) for entry in entries]) == entries


def test_file_names_are_distinct_and_portable():
    ids = [
        "x" * 400,
        "x" * 401,
        "x/../y",
        "a:b",
        "a/b",
        "a\\b",
        "Yes",
        "yes",
        "テ" * 44,
        "ス" * 44,
        "CON",
        "..",
        "\ud800",
    ]
    names = [file_name(name) for name in ids + [f"test[{each}]" for each in ids]]
    assert len({name.lower() for name in names}) == len(names)
    for name in names:
        assert len(name) <= 64
        assert name.removesuffix(".json").replace("-", "").replace("_", "").isalnum()
        assert name.isascii()


@pytest.mark.parametrize("codec", [OPENAI_CHAT, OPENAI_RESPONSES, ANTHROPIC, GEMINI], ids=lambda codec: codec.name)
def test_every_field_of_the_official_request_types_is_in_the_key(codec):
    fields = {
        OPENAI_CHAT: openai.types.chat.completion_create_params.CompletionCreateParamsBase.__annotations__,
        OPENAI_RESPONSES: openai.types.responses.response_create_params.ResponseCreateParamsBase.__annotations__,
        ANTHROPIC: anthropic.types.message_create_params.MessageCreateParamsBase.__annotations__,
        GEMINI: ["contents", "systemInstruction", "tools", "toolConfig", "generationConfig", "cachedContent"],
    }[codec]
    ignored = {name for name in fields if key({name: "a"}, codec) == key({name: "b"}, codec)}
    assert ignored == {OPENAI_CHAT: {"prompt_cache_key", "store"}, OPENAI_RESPONSES: {"prompt_cache_key"}}.get(
        codec, set()
    )


def test_a_result_is_tied_to_the_call_that_it_answers():
    def answering(call_id):
        calls = [{"id": each, "function": {"name": each}} for each in "ab"]
        return {"messages": [{"role": "assistant", "tool_calls": calls}, {"role": "tool", "tool_call_id": call_id}]}

    assert key(answering("a")) != key(answering("b"))


def test_a_hash_is_not_taken_for_a_uuid():
    assert key(saying("d41d8cd98f00b204e9800998ecf8427e")) != key(saying("9e107d9d372bb6826bd81d3542a419d6"))
    assert key(saying(uuid.uuid4().hex)) == key(saying(uuid.uuid4().hex))


@pytest.mark.parametrize(
    ("recorded", "sent", "matches"),
    [
        ("2026-12-25 14:00:00, 2026-12-25 14:00:00", "2027-01-01 09:30:59, 2027-01-01 09:31:00", True),
        ("2026-12-25 14:00:00, 2026-12-25 14:00:00", "2026-12-25 14:00:00, 2027-03-09 14:00:00", False),
        ("2026-12-25 14:00, 2026-12-25 14:00", "2026-12-25 14:00, 2026-12-25 02:00", False),
        ("1234567890, 1234567890", "1234567890, 1999999999", False),
    ],
)
def test_only_a_tick_of_the_clock_may_part_two_equal_values(recorded, sent, matches):
    with configured(ignore=compile_patterns("llm_ignore", [r"\d[\d :-]+"])):
        assert (key(saying(recorded)) == key(saying(sent))) == matches


def test_a_date_in_the_models_name_renumbers_no_placeholder():
    asked = saying("Write to <<redacted:2>>") | {"model": "gpt-4o-2024-08-06"}
    assert key_request(Route(OPENAI_CHAT, asked)).request == asked
