"""A suite in three layers: free unit tests on a mock, field checks on the real model, and a judge for the rest."""

import pytest
from triage import summarise, triage

from trialrun import (
    GuardError,
    Model,
    ParseError,
    cases,
    classified,
    judge,
    load_cases,
    mock_llm,
    prefer,
    registry,
    supported,
)

CASES = {case["id"]: case for case in load_cases("emails.csv")}
EMAIL = CASES["plain"]["email"]
CHECKER = "nli:facebook/bart-large-mnli"
JUDGE = Model("local:HuggingFaceTB/SmolLM3-3B:Q4_0", temperature=0)
STEADY = Model(temperature=0)

# Layer 1: the code around the model. These need no model and no recording.


def test_the_latest_version_explains_the_teams():
    assert registry.versions("triage") == ["1.0.0", "2.0.0"]
    assert "late or lost parcels" in registry.get("triage").render(email="...")


def test_a_card_number_never_reaches_the_model():
    with mock_llm() as mock, pytest.raises(GuardError):
        triage("Charge it to 4111 1111 1111 1111.")
    assert mock.trace.calls == []


def test_an_unknown_team_is_refused():
    with mock_llm({"team": "sales", "order_ids": []}), pytest.raises(ParseError):
        triage(EMAIL)


# Layer 2: fields from the real model, checked in code.


@pytest.mark.llm(min_score=0.7)
@cases("emails.csv")
def test_order_ids(case):
    """An eval set: a wrong case shows as an xfail, and the build fails only if too many are wrong."""
    ticket = triage.with_model(STEADY)(case["email"])
    assert ticket.order_ids == case["order_ids"].split()


@pytest.mark.llm(min_score=0.25, runs="auto")
@cases("emails.csv")
def test_routing(case):
    """SmolLM2 is poor at this, and the confusion matrix says how: it files late parcels under billing.

    So the bar is low, and the baseline of five trials a case guards the result. Later runs take one trial, and more
    only when a case that always passed fails.
    """
    ticket = triage.with_model(Model(temperature=0.3))(case["email"])
    assert classified(ticket.team, case["team"])


@pytest.mark.llm(runs=5, pass_rate=0)
@pytest.mark.parametrize("version", registry.versions("triage"))
@cases([CASES[name] for name in ("plain", "forwarded", "two-orders", "phone-number")])
def test_team(version, case):
    """Which version is better? One run cannot say. `pass_rate=0` only measures, and the baseline guards the result."""
    assert registry.get("triage", version)(case["email"]).team == case["team"]


# Layer 3: what code cannot check.


@pytest.mark.llm
def test_the_summary_invents_nothing():
    summary = summarise.with_model(STEADY)(EMAIL)
    assert supported(summary, f"The customer wrote: {EMAIL}", model=CHECKER)
    assert judge(summary, "Does it say what went wrong?", model=JUDGE)


@pytest.mark.llm
def test_the_summary_beats_the_first_line():
    """The judge is asked in both orders, and the summary has to win both."""
    email = CASES["forwarded"]["email"]
    summary = summarise.with_model(STEADY)(email)
    assert prefer(summary, email.splitlines()[0], "Which says what the customer wants?", context=email, model=JUDGE)


@pytest.mark.llm
def test_the_checker_can_fail():
    """A checker that passes everything is worse than none."""
    result = supported("I was charged twice. I have already had my refund.", EMAIL, model=CHECKER)
    assert [sentence.supported for sentence in result.sentences] == [True, False]
    assert not judge("The customer sent an email.", "Does it say what went wrong?", model=JUDGE)
