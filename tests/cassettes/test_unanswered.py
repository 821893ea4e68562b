"""Cancelled calls and fallbacks replay, and never hide an outage."""

import socket
import threading
import time

import pytest
from support.provider import Raw, fault

CLIENTS = {
    "Model": """
    async def ask(text, model="gpt-5-mini", **tools):
        return await Model(f"openai:{model}", retries=0).acomplete(text, extra=tools)
    """,
    "SDK": """
    import openai
    async def ask(text, model="gpt-5-mini", **tools):
        async with openai.AsyncOpenAI(max_retries=0) as client:
            messages = [{"role": "user", "content": text}]
            made = await client.chat.completions.create(model=model, messages=messages, **tools)
        return made.choices[0].message.content
    """,
}
GUARDED = """
    import asyncio, contextlib
    TOOLS = [{"type": "function", "function": {"name": "refund", "parameters": {"type": "object"}}}]
    async def guarded(**tools):
        answer = asyncio.ensure_future(ask("slow", **tools))
        verdict = await ask("guard")
        answer.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            return await answer
        return verdict
    async def impatient(text="slow", **options):
        with contextlib.suppress(TimeoutError):
            return await asyncio.wait_for(ask(text, **options), 0.3)
"""


@pytest.fixture
def release(provider):
    """A request for "slow" gets no reply until this is set, and one for "guard" waits for that request."""
    arrived, released = threading.Event(), threading.Event()

    def answer(seen):
        if seen.last_text == "slow" and seen.body["model"] == "gpt-5-mini":
            arrived.set()
            released.wait(60)
        elif seen.last_text == "guard":
            assert arrived.wait(30)
        return f"{seen.body['model']}: {seen.last_text}"

    provider.default = answer
    yield released
    released.set()


@pytest.fixture(params=CLIENTS)
def write(request, project, release):
    return lambda source: project.tests(CLIENTS[request.param] + GUARDED + source)


def test_a_call_that_a_guardrail_cancels_replays_with_a_warning(project, write):
    write("""
    async def test_it(trace):
        assert await guarded() == trace.final_text == "gpt-5-mini: guard"
        assert (len(trace.calls), trace.tool_calls) == (1, [])
    """)
    for run in (project.run, project.replay, project.run):
        result = run("--llm-strict")
        result.assert_outcomes(passed=1)
        assert "was cancelled before its reply came" in result.text
    assert project.requests == 0
    project.edit(
        "async def test_it", '@pytest.mark.filterwarnings("ignore:A call to .* was cancelled")\nasync def test_it'
    )
    assert "was cancelled before" not in project.replay().text


@pytest.mark.parametrize("check", ["not trace.called('refund')", "trace.tool_names == []", "trace.called_exactly()"])
def test_a_cancelled_call_that_offered_tools_cannot_show_that_none_was_called(project, write, check):
    write("""
    async def test_it(trace):
        await guarded(tools=TOOLS)
        assert True
    """)
    project.run().assert_outcomes(passed=1)
    project.edit("assert True", f"assert {check}")
    for mode in ("replay", "record"):
        result = project.run(f"--llm-mode={mode}")
        result.assert_outcomes(errors=1)
        assert "that offered tools was cancelled" in result.text


def test_a_swallowed_timeout_with_no_answer_at_all(project, write):
    write("""
    @pytest.mark.llm
    async def test_it():
        assert await impatient() is None
    """)
    strict = project.run("--llm-strict")
    strict.assert_outcomes(errors=1)
    assert "no other was answered" in strict.text
    assert project.cassettes == []
    assert "If a time limit did that" in project.run().text
    project.replay().assert_outcomes(passed=1)
    project.replay("--llm-strict").assert_outcomes(errors=1)


@pytest.mark.parametrize("body", ["await asyncio.wait_for(ask('slow'), 0.3)", "assert await impatient()"])
def test_a_timeout_that_spoils_the_test_is_an_outage_and_is_not_recorded(project, write, body):
    write(f"""
    @pytest.mark.llm
    @pytest.mark.xfail
    async def test_it():
        {body}
    """)
    result = project.run()
    result.assert_outcomes(errors=1)
    assert (result.ret, project.cassettes) == (75, [])


def test_a_call_that_is_no_longer_cancelled_is_asked_again(project, write, release, monkeypatch):
    monkeypatch.setattr("trialrun._pipeline.cassette._GRACE", 0.1)
    project.tests(CLIENTS["SDK"] + GUARDED + "    async def test_it(trace): await impatient()")
    project.run().assert_outcomes(passed=1)
    release.set()
    write("    async def test_it(trace): assert await ask('slow') == 'gpt-5-mini: slow'")
    assert "was cancelled then, and now it is not" in project.replay().text
    project.run().assert_outcomes(passed=1)
    project.replay().assert_outcomes(passed=1)


def test_a_timeout_and_then_a_fallback(project, write, release):
    write("""
    async def test_it(trace):
        assert await impatient(tools=TOOLS) or await ask("slow", "gpt-4.1", tools=TOOLS)
        assert not trace.called("refund")
    """)
    for run in (project.run, project.replay):
        result = run("--llm-strict")
        result.assert_outcomes(passed=1)
        assert "gpt-5-mini never answered" in result.text


FALLBACK = """
    import openai
    def ask(model, url=None):
        client = openai.OpenAI(base_url=url, max_retries=0 if url else 1)
        return client.chat.completions.create(model=model, messages=[{"role": "user", "content": "hi"}]).model
    def with_fallback():
        try:
            return ask("first", os.environ.get("FIRST_URL"))
        except (openai.InternalServerError, openai.BadRequestError, openai.APIConnectionError):
            return ask("second")
    def test_it(trace):
        assert with_fallback() == trace.calls[0].model
        print("answered by", trace.calls[0].model)
"""


@pytest.mark.parametrize("outage", [503, 400, "network"])
def test_a_fallback_replays_with_a_warning_until_the_first_model_answers(project, provider, monkeypatch, outage):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        if outage == "network":
            monkeypatch.setenv("FIRST_URL", f"http://127.0.0.1:{deaf.getsockname()[1]}/v1")
        provider.default = lambda seen: fault(outage) if seen.body["model"] == "first" else "ok"
        project.tests(FALLBACK)
        project.run().assert_outcomes(passed=1)
        recorded = project.snapshot()
        for run in (project.replay, project.run):
            result = run("-s")
            result.assert_outcomes(passed=1)
            assert "answered by second" in result.text
            assert "first never answered" in result.text
            assert project.snapshot() == recorded
    assert [seen.body["model"] for seen in provider.seen].count("second") == 1
    monkeypatch.delenv("FIRST_URL", raising=False)
    provider.default = "ok"
    for run in (project.run, project.replay):
        result = run("-s")
        assert "answered by first" in result.text
        assert "never answered" not in result.text


def test_a_fallback_replays_in_auto_mode_for_someone_with_no_key(project, provider, forget_keys):
    provider.default = lambda seen: fault(503) if seen.body["model"] == "first" else "ok"
    project.tests(FALLBACK)
    project.run().assert_outcomes(passed=1)
    forget_keys()
    project.run().assert_outcomes(passed=1)
    assert project.requests == 0


def test_a_fallback_that_was_removed_is_an_error_and_no_outage(project, provider):
    provider.default = lambda seen: fault(503) if seen.body["model"] == "first" else "ok"
    project.tests(FALLBACK)
    project.run().assert_outcomes(passed=1)
    project.edit('return ask("second")', "raise")
    result = project.replay()
    result.assert_outcomes(errors=1)
    assert result.ret == 1


def test_a_model_that_fails_and_later_answers_the_same_request(project, provider):
    provider.script(fault(503), "second", "first")
    project.tests("""
        def ask():
            try:
                return Model("openai:first", retries=0).complete("hi")
            except ProviderError as error:
                assert error.transient
                return Model("openai:second").complete("hi")
        def test_it(trace): assert [ask(), ask()] == ["second", "first"]
    """)
    project.run().assert_outcomes(passed=1)
    project.replay().assert_outcomes(passed=1)


def test_record_mode_keeps_an_answer_that_an_outage_would_replace(project, provider):
    project.tests(FALLBACK)
    project.run()
    provider.default = lambda seen: fault(503) if seen.body["model"] == "first" else "ok"
    assert "old recordings were kept" in project.run("--llm-mode=record").text
    assert "answered by first" in project.replay("-s").text


def test_a_guardrail_that_is_given_the_same_messages_is_no_fallback(project, write):
    write("""
    async def test_it(trace):
        answer = asyncio.ensure_future(ask("slow", tools=TOOLS))
        await asyncio.sleep(0.2)
        await ask("slow", "guard")
        answer.cancel()
        await asyncio.gather(answer, return_exceptions=True)
        assert "refund" not in trace.tool_names
    """)
    assert "that offered tools was cancelled" in project.run().text


def test_an_edit_to_the_guarded_prompt_does_not_hold_the_guardrail_back(project, write, provider):
    write("    async def test_it(trace): assert await guarded() == 'gpt-5-mini: guard'")
    project.run().assert_outcomes(passed=1)
    slow = provider.default
    provider.default = lambda seen: time.sleep(1.5) or "too soon" if seen.last_text == "edited" else slow(seen)
    project.edit('ask("slow", **tools)', 'ask("edited", **tools)')
    project.run().assert_outcomes(passed=1)
    project.run("--llm-mode=replay").assert_outcomes(passed=1)


@pytest.mark.parametrize(
    "source",
    [
        """
    import httpx2
    async def test_it(trace):
        httpx2.post(os.environ["OPENAI_BASE_URL"] + "/embeddings", json={"model": "e", "input": "hi"})
        await impatient()
    """,
        """
    @pytest.fixture(scope="module")
    def style():
        return asyncio.run(impatient())
    def test_it(trace, style): pass
    """,
    ],
    ids=["only an embedding answered", "in a fixture"],
)
def test_other_swallowed_timeouts_that_strict_refuses(project, write, provider, source):
    chat = provider.default
    provider.default = lambda seen: Raw({"data": [{"embedding": [1.0]}]}) if "embed" in seen.path else chat(seen)
    write(source)
    result = project.run("--llm-strict")
    result.assert_outcomes(errors=1)
    assert "no other was answered" in result.text
