import re

import httpx2
import openai
import pytest
from support.provider import Raw
from support.upstream import cassette_at

from trialrun import Budget, CassetteMiss, Model, UsageError, mock_llm
from trialrun._intercept.install import install
from trialrun._runtime.context import owned_by, reconfigured
from trialrun._runtime.journal import Journal


@pytest.fixture
def client(provider, monkeypatch):
    """Its base URL is given in code alone."""
    install()
    provider.default = Raw({"answer": 42})
    monkeypatch.delenv("OPENAI_BASE_URL")
    with openai.OpenAI(base_url=f"{provider.url}/other", max_retries=0) as client:
        yield client


def decide(client, **body):
    return client.post("/decisions", body=body, cast_to=object)


@pytest.mark.parametrize(
    ("ask", "models"),
    [
        (lambda client: decide(client, model="m"), ["m"]),
        (decide, ["unnamed-model"]),
        (lambda client: client.post("/vector_stores", body={}, cast_to=object), []),
        (lambda client: client.get("/responses/r", cast_to=object), []),
    ],
)
def test_any_request_to_a_provider_is_recorded_unread(provider, client, tmp_path, ask, models):
    path = tmp_path / "cassette.json"
    with reconfigured(chosen_mode="replay"), cassette_at(path), pytest.raises(CassetteMiss):
        ask(client)
    for mode in ("auto", "replay"):
        with reconfigured(chosen_mode=mode), cassette_at(path), owned_by(journal=(journal := Journal())):
            assert ask(client) == {"answer": 42}
        assert [(call.model, call.cost) for call in journal.calls] == [(model, None) for model in models]
    assert len(provider.seen) == 1


def test_a_listed_address_keeps_its_recording_and_is_no_call(provider, client, tmp_path):
    with reconfigured(record_urls=(re.compile("decisions"),)), cassette_at(tmp_path / "c.json"), Budget(calls=0):
        assert decide(client, model="m") == {"answer": 42}


def test_a_mock_does_not_let_it_go_live(provider, client):
    with pytest.raises(UsageError, match="cannot answer the call to m"), mock_llm("hi"):
        decide(client, model="m")
    assert provider.seen == []


def test_it_counts_once_whether_or_not_it_is_charged_by_hand(client):
    with Budget(calls=5) as seeing, Budget(usd=1) as by_hand:
        by_hand.check(usd=0.1)
        decide(client, model="m")
        by_hand.charge(usd=0.25)
    assert (seeing.used_calls, by_hand.used_calls, by_hand.used_usd) == (1, 1, 0.25)


def test_a_call_of_model_that_a_stub_such_as_vcrpy_answers_is_not_live(provider, monkeypatch):
    reply = {"choices": [{"message": {"role": "assistant", "content": "taped"}, "finish_reason": "stop"}]}
    monkeypatch.setattr(httpx2.HTTPTransport, "handle_request", lambda *_: httpx2.Response(200, json=reply))
    with owned_by(journal=(journal := Journal())):
        assert Model("openai:gpt-5-mini").complete("hi") == "taped"
    assert [(call._source, call.cost) for call in journal.calls] == [("mocked", 0)]
