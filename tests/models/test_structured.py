import dataclasses
import datetime
import enum
import json
from typing import Any, Literal

import anthropic
import jsonschema
import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openai.lib._pydantic import _ensure_strict_json_schema
from support.provider import fault

from trialrun import Message, Model, ParseError, ProviderError, UsageError
from trialrun._models.structured import shape_of
from trialrun._protocols.codec import Reply


class Team(enum.Enum):
    BILLING = "billing"
    SHIPPING = "shipping"


class Ticket(pydantic.BaseModel):
    team: Team = pydantic.Field(description="Who takes it")
    priority: int = pydantic.Field(default=1, ge=1, le=3)


class Thread(pydantic.BaseModel):
    title: str
    sent: datetime.date | None = None
    replies: list["Thread"] = []


@dataclasses.dataclass
class Point:
    x: float


BILLING = Ticket(team=Team.BILLING)


@pytest.mark.parametrize(
    ("returns", "reply", "value"),
    [
        (bool, "No.", False),
        (bool, "**Yes**", True),
        (bool, '{"value": false}', False),
        (int, "4", 4),
        (int, "<think>1 or 2?</think> 4.", 4),
        (float, "-0.5", -0.5),
        (Team, "Billing.", Team.BILLING),
        (Literal["a", "b"], '"b"', "b"),
        (Literal["1", "2"], "1", "1"),
        (Literal["1.1", "1.10"], "1.10", "1.10"),
        (Literal["1", "2"], "```\n2\n```", "2"),
        (Literal["1", "2"], "\uff12\uff0e", "2"),
        (Literal[1, 2], "\u0662", 2),
        (Literal[1, 2], '"2"', 2),
        (Literal["1"] | int, "1", 1),
        (Literal["true", "null"], "null", "null"),
        (Literal["N.A.", "yes"], "N.A.", "N.A."),
        (Literal["はい", "いいえ"], "「はい」。", "はい"),
        (Literal["हाँ", "नहीं"], "नहीं।", "नहीं"),
        (Literal["ہاں", "نہیں"], "ہاں\u06d4", "ہاں"),
        (Literal["አዎ", "አይ"], "አዎ።", "አዎ"),
        (Literal["oui", "non"], "Oui\u202f!", "oui"),
        (Literal["caf\u00e9", "tea"], "cafe\u0301", "caf\u00e9"),
        (bool, "Yes。", True),
        (Thread, '```json\n{"title": "a <think> b"}\n```', Thread(title="a <think> b")),
        (Thread, 'Here: {"title": "a </think> b"}', Thread(title="a </think> b")),
        (str | None, '```json\n"a </think> b"\n```', "a </think> b"),
        (int | None, "None", None),
        (str | None, "Just text.", "Just text."),
        (Point, '{"x": 1}', Point(1)),
        (Ticket, '```json\n{"team": "billing"}\n```', BILLING),
        (Ticket, 'Here it is: {"team": "billing"} Enjoy {it}!', BILLING),
        (Ticket, 'See [1]: {"team": "billing"}', BILLING),
        (list[int], "See [1]: [2, 3]", [2, 3]),
        (list[int], "[1]", [1]),
        (list[Ticket], '{"value": [{"team": "billing"}]}', [BILLING]),
        (Thread, '{"title": "a </think> b\nc"}', Thread(title="a </think> b\nc")),
    ],
)
def test_a_reply_is_read(returns, reply, value):
    assert shape_of(returns).read(reply) == value


@pytest.mark.parametrize(
    ("returns", "reply"),
    [
        (bool, "Yes and no."),
        (bool, "Not true"),
        (int, "On a scale of 1 to 5, I give 4"),
        (int, "4.5"),
        (int, "true"),
        (int, ""),
        (float, "nan"),
        (Team, "not billing"),
        (Team, "billing?"),
        (Team, "billing\u2026"),
        (Literal["1", "2"], "3"),
        (Literal["1", "2"], "1.0"),
        (Literal["1", "2"], "[1]"),
        (list[int], "See [1] for the list."),
        (list[Ticket], '[{"bad": 1}]'),
        (list[Ticket], '[{"team": "billing"}, {"team": "ship'),
        (Ticket, '{"team": "billing", "priority": 9}'),
        (Ticket, '{"team": "billing", "team": "shipping"}'),
        (Ticket, 'Either {"team": "billing"} or {"team": "shipping"}'),
        (Ticket, 'Like {"team": "billing"}, so: {"team": "sales"}'),
        (Ticket, '{"wrong": {"team": "billing"}, oops}'),
        (Ticket, '<think>{"team": "billing"}'),
    ],
)
def test_a_reply_that_does_not_fit_is_never_guessed_at(returns, reply):
    with pytest.raises(ParseError) as raised:
        shape_of(returns).read(reply)
    assert isinstance(raised.value, ValueError)
    assert raised.value.reply == reply
    assert raised.value.errors()[0]["msg"]


@given(title=st.text(), before=st.text("ab :\n"), after=st.text("ab .\n"), fenced=st.booleans())
def test_json_is_found_whatever_its_strings_hold(title, before, after, fenced):
    body = json.dumps({"title": title})
    body = f"\n```json\n{body}\n```\n" if fenced else body
    assert shape_of(Thread).read(before + body + after).title == title


@pytest.mark.parametrize("returns", [Ticket, Thread, Point, list[Ticket], Ticket | None, int, Team, Literal["one"]])
def test_strict_schemas_are_ones_the_official_sdks_would_leave_alone(returns):
    output = shape_of(returns).output
    jsonschema.Draft202012Validator.check_schema(output.schema)
    assert output.strict
    assert output.schema["type"] == "object"
    copy = json.loads(json.dumps(output.schema))
    assert _ensure_strict_json_schema(copy, path=(), root=copy) == output.schema
    assert "{" not in json.dumps(descriptions(anthropic.transform_schema(output.schema)))


def descriptions(schema):
    if isinstance(schema, list):
        return [descriptions(each) for each in schema]
    return [schema.get("description"), descriptions(list(schema.values()))] if isinstance(schema, dict) else []


def test_a_constraint_the_provider_cannot_enforce_is_told_to_the_model():
    assert "maximum: 3" in shape_of(Ticket).output.schema["properties"]["priority"]["description"]


@pytest.mark.parametrize(
    ("spec", "native", "in_prompt"),
    [
        ("openai:gpt-5-mini", "response_format", False),
        ("openai-responses:gpt-5-mini", "text", False),
        ("anthropic:claude-haiku-5-5", "output_config", False),
        ("gemini:gemini-3.8-flash", "generationConfig", False),
        ("ollama:llama3", "response_format", True),
    ],
)
def test_each_provider_is_asked_natively(provider, spec, native, in_prompt):
    provider.script({"team": "billing"})
    assert Model(spec).complete("hi", returns=Ticket) == BILLING
    (seen,) = provider.seen
    assert "Who takes it" in json.dumps(seen.body[native])
    assert ("Who takes it" in seen.request.messages[0].text) == in_prompt


def test_a_type_that_cannot_be_strict_is_still_asked_for(provider):
    provider.default = {"a": 1}
    assert Model("openai:gpt-5-mini").complete("hi", returns=dict[str, Any]) == {"a": 1}
    assert Model("anthropic:claude-haiku-5-5").complete("hi", returns=dict[str, int]) == {"a": 1}
    assert provider.seen[0].body["response_format"]["json_schema"]["strict"] is False
    assert "output_config" not in provider.seen[1].body


def test_a_refused_schema_moves_to_the_prompt_and_replays(project, provider):
    provider.default = lambda seen: (
        fault(400, "response_format is not supported") if "response_format" in seen.body else "4"
    )
    project.tests("def test_it(llm): assert llm.complete('2+2?', returns=int) == 4")
    project.run().assert_outcomes(passed=1)
    assert "JSON schema" in provider.seen[1].request.messages[0].text
    project.replay().assert_outcomes(passed=1)


@pytest.mark.parametrize("why", ["The compiled grammar is too large", "a ref loop of required fields was found"])
def test_a_refusal_need_not_name_the_schema(provider, why):
    provider.script(fault(400, why), "4")
    assert Model("anthropic:claude-haiku-5-5").complete("2+2?", returns=int) == 4


def test_another_rejection_is_not_taken_for_a_refused_schema(provider):
    provider.default = fault(400, "the prompt is too long")
    with pytest.raises(ProviderError):
        Model("openai:m").complete("hi", returns=int)
    assert len(provider.seen) == 1


def test_a_type_with_no_schema_is_refused():
    with pytest.raises(UsageError, match="A model cannot return Model"):
        shape_of(Model)


def test_a_refusal_is_not_taken_for_the_value(provider):
    provider.script(Reply(Message("assistant", "I cannot help."), "content_filter", provider.usage))
    with pytest.raises(ParseError, match=r"finish_reason: content_filter.*I cannot help"):
        Model("anthropic:claude-haiku-5-5").complete("hi", returns=str | None)
