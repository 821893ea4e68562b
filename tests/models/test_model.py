import asyncio
import email.utils
import time

import pytest
from support.provider import Raw, event_stream, fault

from trialrun import Message, Model, ParseError, ProviderError, Usage, UsageError
from trialrun._models import providers
from trialrun._pipeline import retry, throttle
from trialrun._pipeline.rate_limit import RateLimit
from trialrun._protocols.codec import Reply


@pytest.fixture(params=["sync", "async"])
def complete(request):
    if request.param == "sync":
        return lambda model, *args, **options: model.complete(*args, **options)
    return lambda model, *args, **options: asyncio.run(model.acomplete(*args, **options))


@pytest.fixture
def waits(monkeypatch):
    seconds = []

    async def note(wait):
        seconds.append(wait)

    monkeypatch.setattr(retry, "pause", note)
    monkeypatch.setattr(throttle, "pause", note)
    return seconds


@pytest.mark.parametrize(
    ("spec", "path", "header", "params"),
    [
        ("openai:gpt-5-mini", "/v1/chat/completions", "authorization", {}),
        ("openai-responses:gpt-5-mini", "/v1/responses", "authorization", {}),
        ("azure/gpt-5-mini", "/openai/v1/chat/completions", "api-key", {}),
        ("anthropic:claude-haiku-4-5", "/v1/messages", "x-api-key", {"max_tokens": 4096}),
        ("gemini:gemini-3.8-flash", "/v1beta/models/gemini-3.8-flash:generateContent", "x-goog-api-key", {}),
        ("ollama:llama3:8b", "/v1/chat/completions", None, {}),
    ],
)
def test_each_provider_gets_only_what_was_set(provider, complete, spec, path, header, params):
    history = [{"role": "user", "content": "one"}, Message("assistant", "two")]
    reply = complete(Model(spec), "three", system="rules", messages=history)
    assert (reply, reply.usage, reply.finish_reason) == ("echo: three", Usage(100, 20), "stop")
    assert (reply.cost == 0) == spec.startswith("ollama")
    (seen,) = provider.seen
    assert [message.text for message in seen.request.messages] == ["rules", "one", "two", "three"]
    assert (seen.path, seen.request.params) == (path, params)
    assert [name for name, value in seen.headers.items() if "secret" in value] == [header] * bool(header)


@pytest.mark.parametrize(
    ("spec", "params"),
    [
        ("openai:gpt-5-mini", {"temperature": 0, "max_completion_tokens": 9}),
        ("openai:meta/llama-4", {"temperature": 0, "max_tokens": 9}),
        ("openai-responses:m", {"temperature": 0, "max_output_tokens": 9}),
        ("gemini:m", {"generationConfig": {"temperature": 0, "maxOutputTokens": 9}}),
    ],
)
def test_a_calls_options_beat_the_models(provider, spec, params):
    model = Model(spec, temperature=1, max_tokens=9, extra={"a": {"b": 1, "c": 1}, "gone": 1})
    model.complete("hi", temperature=0, extra={"a": {"c": 2}, "gone": None})
    assert provider.seen[0].request.params == params | {"a": {"b": 1, "c": 2}}


def test_azure_takes_an_api_version_and_an_entra_token(provider, monkeypatch):
    import azure.core.credentials
    import azure.identity

    class Credential:
        def get_token(self, scope, **options):
            return azure.core.credentials.AccessToken(f"token for {scope}", int(time.time()) + 3600)

    monkeypatch.setattr(azure.identity, "DefaultAzureCredential", Credential)
    monkeypatch.setattr(providers, "_entra_tokens", providers._entra_tokens.__wrapped__)
    monkeypatch.delenv("AZURE_OPENAI_API_KEY")
    monkeypatch.setenv("OPENAI_API_VERSION", "2024-10-21")
    Model("azure:prod").complete("hi")
    assert provider.seen[0].path == "/openai/deployments/prod/chat/completions?api-version=2024-10-21"
    assert provider.seen[0].headers["authorization"] == "Bearer token for https://cognitiveservices.azure.com/.default"


@pytest.mark.parametrize(("given", "sent"), [(None, {"authorization": "Bearer token"}), ("own", {"api-key": "own"})])
def test_azures_token_beats_a_key_in_the_environment_only(provider, monkeypatch, given, sent):
    monkeypatch.setenv("AZURE_OPENAI_AD_TOKEN", "token")
    assert providers.PROVIDERS["azure"].address(providers.Access(None, given), {"model": "m"}).headers == sent


@pytest.mark.parametrize(
    ("spec", "variable", "version", "path"),
    [
        ("azure:m", "OPENAI_API_VERSION", "preview", "/openai/v1/chat/completions"),
        ("gemini:m", "GOOGLE_GENAI_API_VERSION", "v1", "/v1/models/m:generateContent"),
        ("gemini:m", "GOOGLE_GENAI_API_VERSION", "beta", "/v1beta/models/m:generateContent"),
    ],
)
def test_the_environment_picks_the_api_version(provider, monkeypatch, spec, variable, version, path):
    monkeypatch.setenv(variable, version)
    Model(spec).complete("hi")
    assert provider.seen[0].path == path


@pytest.mark.parametrize(
    ("spec", "variable"),
    [("openai:m", "OPENAI_API_KEY"), ("anthropic:m", "ANTHROPIC_API_KEY"), ("gemini:m", "GOOGLE_API_KEY")],
)
def test_a_missing_key_is_named_before_any_request(spec, variable):
    provider, _ = providers.parse_spec(spec)
    with pytest.raises(ProviderError, match=f"Set {variable}") as raised:
        provider.address(providers.Access(None, None), {"model": "m"})
    assert not raised.value.transient


@pytest.mark.parametrize(
    ("host", "url"),
    [
        ("box", "http://box:11434"),
        ("box:1", "http://box:1"),
        (":1", "http://127.0.0.1:1"),
        ("https://box/v1/", "https://box"),
        ("[::1]", "http://[::1]:11434"),
    ],
)
def test_ollama_host_is_read_as_ollama_reads_it(host, url):
    assert providers.PROVIDERS["ollama"].address(providers.Access(host, None), {}).url == f"{url}/v1/chat/completions"


@pytest.mark.parametrize(
    "options",
    [
        {"retries": -1},
        {"rpm": 0},
        {"max_tokens": 1.5},
        {"temperature": "0"},
        {"timeout": float("nan")},
        {"extra": {"a": {1}}},
    ],
)
def test_a_bad_option_is_named(options):
    with pytest.raises(UsageError, match=f"{next(iter(options))} must be"):
        Model("openai:m", **options)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({}, "nothing to reply to"), ({"user": ["x"]}, "user must be text"), ({"messages": ["x"]}, r"messages\[0\]")],
)
def test_a_bad_conversation_is_refused(provider, arguments, message):
    with pytest.raises(UsageError, match=message):
        Model("openai:m").complete(**arguments)


def test_the_key_is_not_in_the_repr():
    assert repr(Model("openai:m", api_key="sk-secret")) == "Model('openai:m')"


def test_retries_are_bounded_and_back_off_with_jitter(provider, waits, complete):
    provider.default = Raw(b"<html>Bad gateway</html>", 502)
    with pytest.raises(ProviderError, match="status 502: <html>Bad gateway"):
        complete(Model("openai:m", retries=6), "hi")
    assert len(provider.seen) == 7
    shares = [wait / ceiling for wait, ceiling in zip(waits, [0.5, 1, 2, 4, 8, 8], strict=True)]
    assert all(0.5 <= share <= 1 for share in shares)
    assert len(set(shares)) > 1


@pytest.mark.parametrize(
    "refusal",
    [
        lambda seen: fault(429, retry_after=30),
        lambda seen: fault(429, retry_after_ms=30000),
        lambda seen: fault(503, retry_after=email.utils.formatdate(time.time() + 31, usegmt=True)),
        lambda seen: Raw({"error": {"details": [{"retryDelay": "30s"}]}}, 429),
    ],
)
def test_retry_after_is_honoured(provider, waits, refusal):
    provider.script(refusal)
    assert Model("openai:m").complete("hi") == "echo: hi"
    assert waits == [pytest.approx(30, abs=5)]


@pytest.mark.parametrize("refusal", [fault(409), fault(400, x_should_retry="true")])
def test_what_the_official_sdks_retry_is_retried(provider, waits, refusal):
    provider.script(refusal)
    assert Model("openai:m").complete("hi") == "echo: hi"


def test_a_model_that_needs_the_responses_api_says_how_to_get_it(provider):
    provider.default = fault(400, "To use function tools, use /v1/responses or set reasoning_effort to 'none'.")
    with pytest.raises(ProviderError, match="openai-responses:<model>"):
        Model("openai:gpt-6-sol").complete("hi")


def test_a_hopeless_refusal_is_prompt_and_stops_later_calls_from_any_sdk(project, provider):
    provider.default = fault(429, retry_after=86400)
    project.tests("""
        import openai
        @pytest.mark.parametrize("n", range(5))
        def test_ours(llm, n): llm.complete("hi")
        @pytest.mark.llm
        def test_theirs(): openai.OpenAI().responses.create(model="gpt-5-mini", input="hi")
    """)
    project.run().assert_outcomes(errors=6)
    assert project.requests == project.record["totals"]["live_calls"] == 1


@pytest.mark.parametrize("status", [400, 401, 403, 404])
def test_a_rejected_request_is_not_retried(provider, status):
    provider.default = fault(status, "because")
    with pytest.raises(ProviderError, match="because") as raised:
        Model("openai:m").complete("hi")
    assert (raised.value.status, len(provider.seen)) == (status, 1)


@pytest.mark.parametrize(
    "response",
    [
        Raw({"error": {"message": "overloaded"}}),
        Raw({"choices": []}),
        Raw(b"<html>Sign in</html>"),
        Raw(b""),
        event_stream({"error": {"message": "overloaded"}}),
        Raw(b"", 307, {"location": "/elsewhere"}),
    ],
)
def test_a_response_without_a_reply_is_a_provider_error(provider, response):
    provider.default = response
    with pytest.raises(ProviderError):
        Model("openai:m", retries=0).complete("hi")


def test_a_slow_provider_times_out(provider):
    provider.default = lambda seen: time.sleep(1) or "late"
    with pytest.raises(ProviderError, match="ReadTimeout"):
        Model("openai:m", retries=0, timeout=0.05).complete("hi")


def test_junk_after_the_json_is_ignored(provider):
    provider.script(Raw(b'\n{"choices": [{"message": {"content": "fine"}}]}\ndata: [DONE]\n\n'))
    assert Model("openai:m").complete("hi") == "fine"


@pytest.mark.parametrize("spec", ["openai:m", "openai-responses:m", "anthropic:m", "gemini:m"])
def test_an_empty_reply_at_the_token_limit_says_so(provider, spec):
    provider.script(Reply(Message("assistant"), "length"), Reply(Message("assistant", "Half a"), "length"))
    with pytest.raises(ParseError, match="The token limit cut off the reply"):
        Model(spec).complete("hi")
    assert Model(spec).complete("hi").finish_reason == "length"


def test_requests_a_minute_are_shared_between_models_alike(provider, waits):
    for _ in range(3):
        Model("openai:limited", rpm=2).complete("hi")
    assert waits == pytest.approx([0, 30, 60], abs=10)


def test_tokens_a_minute_go_by_what_replies_really_used(provider, waits):
    for _ in range(3):
        Model("openai:limited", tpm=200).complete("hi")
    assert waits == pytest.approx([0, 0, 60], abs=10)


def test_no_minute_holds_more_tokens_than_the_limit():
    limit = RateLimit(None, 1000)
    bookings = [limit.book(tokens, now) for now, tokens in enumerate([400, 400, 400, 900, 50, 50, 50, 1000, 1] * 3)]
    for booking in bookings:
        assert sum(other.tokens for other in bookings if 0 <= other.start - booking.start < 60) <= 1000
    assert [booking.start for booking in bookings[:3]] == [0, 1, 60]
    assert RateLimit(None, 10).book(5000, now=7).start == 7
