"""Auto mode's placeholders beside other ways to sign in, and on their way out."""

import os
import ssl
import urllib.request

import anthropic
import httpx
import openai
import pytest
import requests

from trialrun import UsageError
from trialrun._intercept.keys_on_demand import KeysOnDemand
from trialrun._intercept.outgoing_keys import without_placeholder
from trialrun._runtime.credentials import KEY_VARIABLES, Placeholder, is_placeholder
from trialrun._runtime.provider_keys import BY_VARIABLE

MESSAGE = {"model": "claude", "max_tokens": 9, "messages": [{"role": "user", "content": "Hi"}]}


@pytest.fixture(autouse=True)
def _lending(provider, forget_keys, tmp_path, monkeypatch):
    forget_keys()
    monkeypatch.setenv("ANTHROPIC_CONFIG_DIR", str(tmp_path / "anthropic"))
    cassette = tmp_path / ".trialrun/cassettes/test_it/test_it.json"
    cassette.parent.mkdir(parents=True)
    cassette.write_text('{"model": "gpt-5-mini"}', encoding="utf-8")
    with KeysOnDemand([tmp_path]).lending():
        yield


def test_every_key_variable_has_a_provider():
    assert sorted(BY_VARIABLE) == sorted(KEY_VARIABLES)


def test_anthropics_token_is_used_whether_it_comes_before_or_after_the_client(provider, monkeypatch):
    early = anthropic.Anthropic()
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", "token")
    for client in (early, anthropic.Anthropic()):
        client.messages.create(**MESSAGE)
    sent = [(seen.headers["authorization"], seen.headers.get("x-api-key")) for seen in provider.seen]
    assert sent == [("Bearer token", None)] * 2


def test_a_gateways_own_header_goes_without_the_placeholder(provider):
    anthropic.Anthropic(default_headers={"Authorization": "Bearer ours"}).messages.create(**MESSAGE)
    assert "x-api-key" not in provider.seen[0].headers


def test_a_profile_on_disk_is_not_displaced(tmp_path):
    assert is_placeholder(anthropic.Anthropic().api_key)
    (tmp_path / "anthropic/configs").mkdir(parents=True)
    with pytest.raises(anthropic.AnthropicError, match=r"default\.json"):
        anthropic.Anthropic()


def test_azures_token_is_not_displaced(provider, monkeypatch):
    given = openai.AzureOpenAI(api_version="2024-10-21", azure_ad_token_provider=lambda: "token")
    monkeypatch.setenv("AZURE_OPENAI_AD_TOKEN", "token")
    for client in (given, openai.AzureOpenAI(api_version="2024-10-21")):
        client.chat.completions.create(model="prod", messages=MESSAGE["messages"])
    sent = [(seen.headers["authorization"], seen.headers.get("api-key")) for seen in provider.seen]
    assert sent == [("Bearer token", None)] * 2


def test_googles_other_variable_and_vertex_are_not_displaced(provider, monkeypatch):
    from google import genai

    assert genai.Client(vertexai=True, http_options={"base_url": provider.url})._api_client.api_key is None
    early = genai.Client()
    monkeypatch.setenv("GOOGLE_API_KEY", "real")
    for client in (early, genai.Client()):
        client.models.generate_content(model="gemini", contents="Hi")
    assert [seen.headers["x-goog-api-key"] for seen in provider.seen] == ["real"] * 2


def test_a_key_in_a_query_is_held_back_and_then_replaced(provider, monkeypatch):
    url = f"{provider.url}/v1beta/models/gemini:generateContent?key={os.environ['GEMINI_API_KEY']}"
    body = {"contents": [{"parts": [{"text": "Hi"}]}]}
    assert (httpx.post(url, json=body).status_code, provider.seen) == (401, [])
    monkeypatch.setenv("GEMINI_API_KEY", "real")
    httpx.post(url, json=body)
    assert provider.seen[0].path.endswith("?key=real")


def test_settings_get_a_placeholder_for_a_required_key_and_for_a_recorded_providers():
    from pydantic import AliasChoices, Field
    from pydantic_settings import BaseSettings

    class Settings(BaseSettings, env_prefix="groq_"):
        api_key: str
        judge: str = Field(validation_alias=AliasChoices("JUDGE_KEY", "XAI_API_KEY"))
        recorded: str = Field("", alias="OPENAI_API_KEY")
        other: str | None = Field(None, alias="ANTHROPIC_API_KEY")

    assert [is_placeholder(value) for value in Settings().model_dump().values()] == [True, True, True, False]
    assert Settings(api_key="given").api_key == "given"


def test_openais_module_level_client_takes_the_one_placeholder(monkeypatch):
    monkeypatch.delenv("AZURE_OPENAI_ENDPOINT")
    monkeypatch.setattr(openai, "_client", None)
    monkeypatch.setattr(openai, "api_type", None)
    monkeypatch.setattr(openai, "api_key", None)
    assert is_placeholder(openai.models._client.api_key)


@pytest.mark.slow
def test_pydantic_ai_keeps_its_own_key_for_a_local_server(provider, monkeypatch):
    from pydantic_ai.providers.openai import OpenAIProvider

    monkeypatch.delenv("OPENAI_BASE_URL")
    assert is_placeholder(OpenAIProvider().client.api_key)
    assert not is_placeholder(OpenAIProvider(base_url=provider.url).client.api_key)


@pytest.mark.slow
def test_langchain_keeps_azures_token_provider(provider):
    from langchain_openai import AzureChatOpenAI

    for options in ({}, {"azure_ad_token_provider": lambda: "token"}):
        model = AzureChatOpenAI(model="prod", api_version="2024-10-21", **options)
        assert is_placeholder(model.root_client.api_key) == (not options)
    model.invoke("Hi")
    assert (provider.seen[0].headers["authorization"], provider.seen[0].headers.get("api-key")) == (
        "Bearer token",
        None,
    )


def by_urllib(url, json, headers):
    body = httpx.Request("POST", url, json=json).content
    urllib.request.urlopen(urllib.request.Request(url, body, headers)).close()


@pytest.mark.parametrize("post", [requests.post, by_urllib])
def test_other_http_libraries_send_no_placeholder(provider, monkeypatch, post):
    request = {"json": MESSAGE, "headers": {"Authorization": f"Bearer {os.environ['OPENAI_API_KEY']}"}}
    with pytest.raises(UsageError, match="Set OPENAI_API_KEY"):
        post(f"{provider.url}/v1/chat/completions", **request)
    monkeypatch.setenv("OPENAI_API_KEY", "real")
    post(f"{provider.url}/v1/chat/completions", **request)
    assert [seen.headers["authorization"] for seen in provider.seen] == ["Bearer real"]


def test_no_placeholder_is_written_to_tls():
    link = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).wrap_bio(
        ssl.MemoryBIO(), ssl.MemoryBIO(), server_hostname="localhost"
    )
    with pytest.raises(UsageError, match="Set OPENAI_API_KEY"):
        link.write(f"GET / HTTP/1.1\r\nAuthorization: Bearer {os.environ['OPENAI_API_KEY']}\r\n\r\n".encode())


@pytest.mark.parametrize(
    ("host", "environment", "remedy"),
    [
        ("api.openai.com", {}, "Set OPENAI_API_KEY."),
        ("api.openai.com", {"OPENAI_API_KEY": "real"}, None),
        ("api.openai.com", {"OPENAI_API_KEY": "real", "OPENAI_BASE_URL": "https://gateway.test"}, "Load it earlier"),
        ("api.groq.com", {}, "Set GROQ_API_KEY or OPENAI_API_KEY"),
        ("api.groq.com", {"OPENAI_API_KEY": "real"}, "may not be meant for api.groq.com"),
        ("api.groq.com", {"OPENAI_API_KEY": "real", "OPENAI_BASE_URL": "https://api.groq.com/openai/v1"}, None),
        ("gateway.test", {"OPENAI_API_KEY": "real", "OPENAI_BASE_URL": "https://gateway.test:8443/v1"}, None),
        ("api.groq.com", {"OPENAI_API_KEY": "real", "OPENAI_BASE_URL": "https://gateway.test/api.groq.com"}, "earlier"),
    ],
)
def test_a_provider_gets_only_a_key_that_is_meant_for_it(monkeypatch, host, environment, remedy):
    """Only the decision is tested, and nothing is sent."""
    monkeypatch.delenv("OPENAI_BASE_URL")
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    outgoing = without_placeholder(f"https://{host}/v1", {"api-key": str(Placeholder("OPENAI_API_KEY", False))})
    assert outgoing.may_leave == (remedy is None)
    assert remedy in outgoing.remedy if remedy else outgoing.headers == {"api-key": "real"}


def test_a_key_that_comes_late_does_not_go_to_another_companys_server(provider, monkeypatch):
    """Its own key was not loaded yet, so the SDK fell back on OpenAI's variable. Our server is its proxy."""
    client = openai.OpenAI(
        base_url="http://api.other.test/v1",
        api_key=os.getenv("OTHER_API_KEY"),
        http_client=openai.DefaultHttpxClient(proxy=provider.url),
        max_retries=0,
    )
    monkeypatch.setenv("OPENAI_API_KEY", "real")
    with pytest.raises(openai.APIStatusError) as refusal:
        client.chat.completions.create(model="other", messages=MESSAGE["messages"])
    assert [seen.headers["authorization"] for seen in provider.seen] == []
    refusal.match("may not be meant for api.other.test")
