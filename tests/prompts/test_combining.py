import asyncio

import pytest
from support.provider import fault

from trialrun import (
    GuardError,
    Model,
    ParseError,
    ProviderError,
    chain,
    fallback,
    guard,
    input_validator,
    mock_llm,
    output_validator,
    prompt,
    retry,
)
from trialrun._prompts import combining


@prompt(model=Model("openai:gpt-5-mini", retries=0))
@guard(input_validator(bool), output_validator(lambda number: number > 0))
def count(text: str) -> int:
    """Count {text}"""


@prompt(model="openai:backup")
def guess(text: str) -> int:
    """Guess {text}"""


@prompt
async def spell(number: int) -> str:
    """Spell {number}"""


@pytest.fixture
def waits(monkeypatch):
    seconds = []

    async def note(wait):
        seconds.append(wait)

    monkeypatch.setattr(combining, "pause", note)
    return seconds


def test_retry_backs_off_and_counts_every_reply(provider, waits):
    provider.script("many", "0", fault(503), "3")
    patient = retry(count, attempts=4, backoff=2)
    assert patient("x") == 3
    assert all(ceiling / 2 <= wait <= ceiling for wait, ceiling in zip(waits, [2, 4, 8], strict=True))
    assert (patient.last_stats.calls, patient.last_stats.cost) == (3, 0.000195)


def test_retry_gives_up_with_the_last_error_and_never_waits_on_a_mock(waits):
    with mock_llm("0", "many", "unused") as mock, pytest.raises(ParseError):
        retry(count, attempts=2)("x")
    assert (len(mock.trace.calls), waits) == (2, [])


def test_retry_does_not_repeat_a_rejected_request(provider):
    provider.default = fault(401)
    with pytest.raises(ProviderError):
        retry(count)("x")
    assert len(provider.seen) == 1


@pytest.mark.parametrize("combined", [retry(count), fallback(count, guess)])
def test_a_refused_input_is_not_tried_another_way(combined):
    with mock_llm(), pytest.raises(GuardError):
        combined("")


@pytest.mark.parametrize("first", ["many", "0", ProviderError(status=401)])
def test_fallback_takes_over(first):
    with mock_llm(first, "7") as mock:
        assert fallback(count, guess)("x") == 7
    assert [call.model for call in mock.trace.calls] == ["gpt-5-mini", "backup"]


def test_a_chain_passes_each_result_on_and_is_async_if_any_part_is():
    both = chain(count, spell).with_model("openai:other")
    with mock_llm("3", "three") as mock:
        assert asyncio.run(both(text="x")) == "three"
    assert [(call.model, call.messages[-1].text) for call in mock.trace.calls] == [
        ("other", "Count x"),
        ("other", "Spell 3"),
    ]
    assert both.last_stats.calls == 2


def test_a_guard_on_a_fallback_covers_every_part():
    guarded = guard(input_validator(str.upper), output_validator(lambda number: number + 1))(fallback(count, guess))
    with mock_llm("many", "7") as mock:
        assert guarded("x") == 8
    assert mock.trace.calls[1].messages[-1].text == "Guess X"


PROMPTS = '''
    @prompt
    def count(text: str) -> int: """Count {text}"""
    @prompt(model="openai:backup")
    def guess(text: str) -> int: """Guess {text}"""
'''


def test_retries_show_in_the_trace_and_replay_alike(project, provider):
    provider.script("many", "3")
    project.tests(
        f"{PROMPTS}\n    def test_it(trace): assert (retry(count, backoff=0)('x'), len(trace.calls)) == (3, 2)"
    )
    project.run().assert_outcomes(passed=1)
    project.replay().assert_outcomes(passed=1)
    assert project.record["totals"]["cost_usd"] == 0.00013


def test_a_fallback_clears_an_outage_but_never_hides_a_miss(project, provider):
    provider.default = lambda seen: "7" if seen.request.model == "backup" else fault(503)
    project.tests(f"{PROMPTS}\n    def test_it(trace): assert fallback(count, guess)('x') == 7")
    project.run().assert_outcomes(passed=1)
    assert "gpt-5-mini never answered" in project.replay().text
    project.edit("('x')", "('y')")
    project.replay().assert_outcomes(errors=1)
