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


def test_anthropics_sign_in_is_neither_a_call_nor_recorded(provider, client, monkeypatch, tmp_path):
    from anthropic.lib.credentials import WorkloadIdentityCredentials

    monkeypatch.setenv("ANTHROPIC_BASE_URL", provider.url)
    provider.default = Raw({"access_token": "made-up-access-token-1", "token_type": "Bearer", "expires_in": 600})
    sign_in = WorkloadIdentityCredentials(
        identity_token_provider=lambda: "made-up-identity-1", federation_rule_id="rule", organization_id="shop"
    )
    sign_in.bind_base_url(provider.url)
    with cassette_at(path := tmp_path / "c.json"), owned_by(journal=(journal := Journal())):
        assert sign_in().token == "made-up-access-token-1"
    sign_in.close()
    assert (journal.calls, path.exists()) == ([], False)


@pytest.mark.parametrize(
    ("path", "reply"),
    [
        ("/realtime/client_secrets", {"value": "ek_issued-for-this-test-1", "expires_at": 1}),
        ("/realtime/sessions", {"client_secret": {"value": "issued-for-this-test-2"}}),
        ("/chatkit/sessions", {"client_secret": "issued-for-this-test-3"}),
        ("/auth_tokens", {"name": "auth_tokens/issued-for-this-test-4"}),
        ("/login", {"access_token": "issued-for-this-test-5", "refresh_token": "issued-for-this-test-6"}),
    ],
)
def test_a_credential_that_a_reply_issues_reaches_the_caller_but_not_the_cassette(
    provider, client, tmp_path, path, reply
):
    provider.default = Raw(reply | {"id": "a-session-that-is-no-secret"})
    with cassette_at(file := tmp_path / "c.json"):
        assert client.post(path, body={}, cast_to=object).items() >= reply.items()
    assert "a-session-that-is-no-secret" in (stored := file.read_text(encoding="utf-8"))
    assert "issued-for" not in stored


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
