"""A program in another process: its calls are recorded through a gateway, and its old logs are checked too."""

import subprocess
import sys

import pytest

from trialrun import contains, gateway, load_traces

# A `Tracer` wrote this log as the bot ran. Exports of OpenTelemetry, Langfuse and LangSmith load the same way.
CLEAR, VAGUE = load_traces("chat_log.jsonl")
MADE_UP = pytest.mark.xfail(raises=AssertionError, reason="SmolLM2 made up the order 12345")


def test_another_process_is_recorded_too(trace):
    with gateway() as g:
        command = [sys.executable, "chat_bot.py", "Where is the parcel for order CK-2044?"]
        printed = subprocess.check_output(command, env=g.env, text=True, timeout=300)
    assert trace.called("track", order_id="CK-2044")
    assert contains(printed, "Cork")


@pytest.mark.parametrize("conversation", [CLEAR, pytest.param(VAGUE, marks=MADE_UP)])
def test_the_log_has_no_made_up_order(conversation):
    question = conversation.messages[0].text
    for call in conversation.tool_calls:
        assert call.args["order_id"] in question
