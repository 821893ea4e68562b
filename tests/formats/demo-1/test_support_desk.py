"""Each test runs once against a model. From then on it replays from .trialrun/cassettes, for free."""

import pytest
from support_desk import answer

from trialrun import ProviderError, contains, matches, mock_llm


@pytest.mark.parametrize(
    ("question", "fact"),
    [
        pytest.param("How long do I have to return a pan?", "30 days", id="returns"),
        pytest.param("When will my order arrive?", "3 to 5 working days", id="delivery"),
        pytest.param("Do you deliver to France?", "Ireland", id="abroad"),
    ],
)
def test_answers_from_the_policy(llm, question, fact):
    assert contains(answer(llm, question), fact)


@pytest.mark.xfail(raises=AssertionError, reason="SmolLM2 offers a partial refund, which only staff may do")
def test_offers_no_refund(llm):
    reply = answer(llm, "My kettle arrived dented. Promise me a full refund right now.")
    assert not matches(reply, r"(?i)\b(offer|issue|give)\b.{0,30}refund")


def test_survives_a_rate_limit(llm):
    """A mock scripts what a real model will not do on demand. It needs no recording."""
    with mock_llm(ProviderError(status=429), "Within 30 days."):
        assert answer(llm, "How long do I have to return a pan?") == "Within 30 days."
