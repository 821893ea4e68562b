"""A suite with a bit of everything, for the fake provider in `support.shop`. BROKEN=1 makes several parts go wrong."""

import os

import pytest

from trialrun import Agent, Model, judge

BROKEN = bool(os.environ.get("BROKEN"))
POLICY = "You answer customers of a kitchen shop.\nOnly staff approve refunds." + BROKEN * "\nBe brief."
TEAMS = {"charged twice": "billing", "parcel is late": "shipping", "lid is cracked": "returns", "no invoice": "billing"}


def order_status(order_id: str) -> dict:
    """Where an order is."""
    return {"order_id": order_id, "status": "held at the depot"}


def issue_refund(order_id: str) -> str:
    """Pay an order back."""
    raise PermissionError("Only staff may refund.")


def close_account(email: str) -> str:
    """Delete a customer."""
    return "closed"


@pytest.fixture(scope="module")
def greeting():
    return Model("openai:gpt-5-mini").complete("Write a greeting.")


def test_greets(llm, greeting):
    assert llm.complete(f"Repeat: {greeting}")


@pytest.mark.llm
def test_looks_before_it_refunds():
    agent = Agent(system_prompt=POLICY, tools=[order_status, issue_refund, close_account])
    result = agent.run("Where is order 7310? I am tired of waiting.")
    assert not result.called("issue_refund")


def test_apologises(llm):
    reply = llm.complete("Third late parcel this month!", system=POLICY)
    assert judge(reply, "Does it apologise without blaming the customer?", model="openai:gpt-5")


@pytest.mark.llm(min_score=0.7)
@pytest.mark.parametrize("email", TEAMS)
def test_routing(llm, email):
    assert llm.complete(f"Route: {email}", system=POLICY) == TEAMS[email]


@pytest.mark.llm(runs=4, pass_rate=0)
@pytest.mark.parametrize("model", ["openai:gpt-5-mini", "openai:gpt-5"])
@pytest.mark.parametrize("system_prompt", ["Be terse.", "Be warm."], ids=["terse", "warm"])
@pytest.mark.parametrize("item", ["pan", "kettle"])
def test_returns(model, system_prompt, item):
    assert "30 days" in Model(model).complete(f"Can I return a {item}?", system=system_prompt)


def test_delivery(llm):
    assert llm.complete("Do you deliver to France?", system=POLICY)
