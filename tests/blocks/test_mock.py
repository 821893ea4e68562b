import asyncio
import dataclasses
import math
import os
import threading

import anthropic
import httpx
import ollama
import openai
import pydantic
import pytest
from google import genai

from trialrun import Model, ProviderError, ToolCall, UsageError, judge, mock_llm

USER = [{"role": "user", "content": "hi"}]


class Ticket(pydantic.BaseModel):
    team: str


@dataclasses.dataclass
class Point:
    x: int


@pytest.fixture(autouse=True)
def _nothing_goes_live(provider, forget_keys):
    forget_keys()
    yield
    assert [seen for seen in provider.seen if seen.request.model != "judge"] == []


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("reply", ["two words", [ToolCall("a", {"x": 1}), ToolCall("b")]], ids=["text", "tools"])
def test_replies_pass_the_sdks_strict_validation(reply, stream):
    with mock_llm(lambda call: reply) as mock:
        client = openai.OpenAI(_strict_response_validation=True)
        claude = anthropic.Anthropic(_strict_response_validation=True)
        for result in (
            client.chat.completions.create(model="m", messages=USER, stream=stream),
            client.responses.create(model="m", input="hi", stream=stream),
            claude.messages.create(model="m", messages=USER, max_tokens=9, stream=stream),
        ):
            assert list(result)
    assert mock.trace.tool_names == ([] if isinstance(reply, str) else ["a", "b"] * 3)


def test_structured_replies_are_sent_as_json():
    model = Model("anthropic:claude-haiku-5-5")
    with mock_llm(Ticket(team="a"), {"team": "b"}, [Ticket(team="c")], [], Point(1), 4, False):
        parsed = openai.OpenAI().chat.completions.parse(model="m", messages=USER, response_format=Ticket)
        assert parsed.choices[0].message.parsed == Ticket(team="a")
        assert model.complete("x", returns=Ticket) == Ticket(team="b")
        assert model.complete("x", returns=list[Ticket]) == [Ticket(team="c")]
        assert model.complete("x", returns=list[Ticket]) == []
        assert model.complete("x", returns=Point) == Point(1)
        assert model.complete("x", returns=int) == 4
        assert model.complete("x", returns=bool) is False


def test_a_function_keeps_answering():
    with mock_llm("first", lambda call: call.messages[-1].text.upper()):
        assert [Model("gemini:g").complete(text) for text in "abc"] == ["first", "B", "C"]


def test_a_fault_is_raised_as_each_sdks_own_error():
    with mock_llm(ProviderError(status=429)), pytest.raises(openai.RateLimitError):
        openai.OpenAI().responses.create(model="m", input="hi")
    with mock_llm(ProviderError(status=401)), pytest.raises(anthropic.AuthenticationError):
        anthropic.Anthropic().messages.create(model="m", messages=USER, max_tokens=9)
    full = pytest.raises(genai.errors.ServerError, match="full")
    with mock_llm(ProviderError("full", status=503)), genai.Client() as client, full:
        client.models.generate_content(model="m", contents="hi")
    with mock_llm(ProviderError("gone", status=404)), pytest.raises(ollama.ResponseError, match="gone"):
        ollama.Client().chat("m", USER)


def test_a_retry_takes_the_next_reply_and_shows_in_the_trace():
    with mock_llm(ProviderError(status=429), "ok") as mock:
        assert openai.OpenAI().responses.create(model="m", input="hi").output_text == "ok"
    assert [call.error is None for call in mock.trace.calls] == [False, True]
    assert (mock.trace.final_text, mock.trace.cost) == ("ok", 0)


def swallowing(*replies):
    with mock_llm(*replies):
        try:
            anthropic.Anthropic(max_retries=0).messages.create(model="m", messages=USER, max_tokens=9)
        except Exception:
            return


def test_running_out_is_an_error_even_when_swallowed():
    with pytest.raises(UsageError, match="mock_llm ran out: it was given 0 answers"):
        swallowing()


def test_a_failed_assertion_in_a_function_is_not_lost():
    def reply(call):
        assert call.model == "other"

    with pytest.raises(AssertionError):
        swallowing(reply)


@pytest.mark.parametrize(("reply", "message"), [(object(), "cannot send"), (["text", ToolCall("a")], "mixes ToolCall")])
def test_a_reply_that_cannot_be_sent_is_refused(reply, message):
    with pytest.raises(UsageError, match=message):
        swallowing(reply)


def test_judges_are_real_unless_asked(provider):
    provider.script("FAIL")
    with mock_llm():
        assert not judge("x", "Is it fine?", model="openai:judge")
    with mock_llm("PASS", judges=True) as mock:
        assert judge("x", "Is it fine?")
    assert mock.trace.calls == []
    assert "authorization" not in provider.seen[0].headers


def test_embeddings_are_stable_and_use_no_reply():
    with mock_llm() as mock, genai.Client() as gemini:
        client = openai.OpenAI()
        a, b, again = (each.embedding for each in client.embeddings.create(model="e", input=["a", "b", "a"]).data)
        assert client.embeddings.create(model="e", input="a", encoding_format="float").data[0].embedding == a
        assert len(client.embeddings.create(model="e", input="a", dimensions=8).data[0].embedding) == 8
        assert len(ollama.Client().embed("e", ["a", "b"]).embeddings) == 2
        assert len(gemini.models.embed_content(model="e", contents=["a", "b"]).embeddings) == 2
    assert a == again != b
    assert math.hypot(*a) == pytest.approx(1)
    assert len(mock.trace.calls) == 5


def test_it_reaches_plain_threads_and_older_clients(provider):
    client, answers = httpx.Client(), []
    url = f"{provider.url}/v1/chat/completions"
    thread = threading.Thread(target=lambda: answers.append(client.post(url, json={"model": "m", "messages": USER})))
    with mock_llm("threaded"):
        thread.start()
        thread.join()
    assert answers[0].json()["choices"][0]["message"]["content"] == "threaded"


def test_concurrent_and_nested_mocks_keep_to_their_own_calls():
    async def ask(word):
        with mock_llm(word):
            await asyncio.sleep(0)
            return await Model("openai:m").acomplete("hi")

    async def both():
        return await asyncio.gather(ask("a"), ask("b"))

    with mock_llm("outer"):
        assert asyncio.run(both()) == ["a", "b"]
        assert Model("openai:m").complete("hi") == "outer"


def test_the_placeholder_key_ends_with_the_block_and_never_goes_out():
    with mock_llm():
        client = openai.OpenAI()
    assert "OPENAI_API_KEY" not in os.environ
    with pytest.raises(openai.AuthenticationError, match="placeholder"):
        client.responses.create(model="m", input="hi")
