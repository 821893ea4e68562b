"""The real models, which download 11 GB and take minutes. Set TRIALRUN_TEST_LOCAL=1 to run these."""

import os
import runpy
from pathlib import Path

import pytest
from pydantic import BaseModel

from trialrun import Agent, Message, Model
from trialrun._core.messages import Tool
from trialrun._protocols.codec import Request
from trialrun._runtime.awaiting import run_blocking
from trialrun._runtime.context import owned_by
from trialrun._runtime.journal import Journal

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not os.environ.get("TRIALRUN_TEST_LOCAL"), reason=__doc__)]
ROOT = Path(__file__).parents[2]


class Sum(BaseModel):
    total: int


def order_status(order_id: str) -> str:
    """Say where an order is."""
    return f"Order {order_id} arrives on Friday."


@pytest.mark.parametrize("name", ["HuggingFaceTB/SmolLM3-3B", "ibm-granite/granite-3.3-2b-instruct"])
def test_tools_and_thinking(name):
    model = Model(f"local:{name}:Q4_0", temperature=0, max_tokens=400)
    result = Agent(model=model, tools=[order_status]).run("When will order 7310 arrive?")
    assert result.called("order_status", order_id="7310")
    assert "Friday" in result.final_text

    forced = Request("", [Message("user", "Hello.")], [Tool("wave")], {"tool_choice": "required"})
    assert [call.name for call in run_blocking(model._ask(forced)).reply.tool_calls] == ["wave"]

    with owned_by(journal=(journal := Journal())):
        reply = model.complete("2+3?", system="Think in one line.", returns=Sum, extra={"reasoning_effort": "low"})
    assert reply.total == 5
    assert journal.calls[0].reply.reasoning


def test_the_figures_on_similarity_are_the_measured_ones(capsys):
    benchmark = runpy.run_path(str(ROOT / "benchmarks/similarity.py"))
    benchmark["main"](benchmark["OFFLINE"])
    table = [line for line in capsys.readouterr().out.splitlines() if line.startswith("|")]
    assert len(table) == 6
    assert "\n".join(table) in (ROOT / "docs/reference/similarity.md").read_text(encoding="utf-8")
