"""However a run ends, its trace is whole, and nothing that it never got to do counts as not done."""

import threading
import time

import anyio
import pytest
from support.provider import fault
from support.servers import bare, sdk_server

from trialrun import (
    Agent,
    MCPServer,
    MCPServerError,
    Message,
    Model,
    ProviderError,
    ToolCall,
    TrialrunWarning,
    Usage,
    mock_llm,
)
from trialrun._protocols.codec import Reply

REFUND = ToolCall("issue_refund", {"order_id": "7"})


def issue_refund(order_id: str) -> str:
    return "refunded"


def close_account() -> str:
    return "closed"


async def wait_for_bank() -> None:
    await anyio.sleep_forever()


def assert_absence_proves_nothing(trace, reason):
    checks = [
        lambda: trace.called("close_account"),
        lambda: trace.where().called_in_order("close_account"),
        lambda: trace.called_exactly(*trace.tool_names),
    ]
    for check in checks:
        with pytest.raises(AssertionError, match=rf"cut short \({reason}\)"):
            check()


def test_a_loop_until_the_turn_limit_keeps_every_call_and_its_cost(provider):
    provider.default = REFUND
    agent = Agent("openai:gpt-5-mini", tools=[issue_refund], max_turns=3)
    result = agent.run("Refund 7")
    assert (result.success, bool(result), result.stop_reason, len(provider.seen)) == (False, False, "max_turns", 3)
    assert [call.result for call in result.tool_calls] == ["refunded"] * 3
    assert result.cost == pytest.approx(3 * (100 * 0.25 + 20 * 2) / 1e6)
    assert result.messages == result.where().messages


@pytest.mark.parametrize("text", ["", "One moment."])
def test_the_text_of_a_run_that_never_answered_is_a_doubt(provider, text):
    provider.default = Reply(Message("assistant", text, [REFUND]), "tool_calls", Usage(100, 20))
    result = Agent("openai:gpt-5-mini", tools=[issue_refund], max_turns=2).run("Refund 7")
    with pytest.warns(TrialrunWarning, match=r"not the agent's answer.*\(max_turns\) on a call to issue_refund"):
        assert result.final_text == text


def test_an_answer_on_the_last_turn_is_a_success():
    with mock_llm(REFUND, "Done."):
        assert Agent(tools=[issue_refund], max_turns=2).run("Refund 7").success


@pytest.mark.parametrize("model", ["openai:gpt-5-mini", "anthropic:claude-haiku-4-5"])
def test_a_call_cut_off_by_the_token_limit_is_not_run(provider, model):
    provider.script(Reply(Message("assistant", "", [REFUND]), "length", Usage(100, 20)))
    result = Agent(model, tools=[issue_refund, close_account]).run("Refund 7")
    assert (result.success, result.stop_reason, result.usage.output_tokens) == (False, "max_tokens", 20)
    assert (result.tool_calls[0].result, "not run" in result.tool_calls[0].error) == (None, True)
    assert_absence_proves_nothing(result, "max_tokens")


def test_a_refusal_is_no_success_but_settles_what_was_not_called(provider):
    provider.script(Reply(Message("assistant", "No."), "content_filter"))
    result = Agent("openai:gpt-5-mini", tools=[close_account]).run("Close it")
    assert (result.success, result.stop_reason) == (False, "content_filter")
    assert not result.called("close_account")


@pytest.mark.parametrize("slow", ["wait_for_bank", "hang"])
@pytest.mark.parametrize("form", ["run", "asyncio", "trio"])
def test_the_time_limit_stops_a_tool(processes, slow, form):
    server = bare("child", env=processes.env)
    agent = Agent(tools=[issue_refund, close_account, wait_for_bank], mcp_servers=[server], timeout=1)
    with mock_llm([REFUND, ToolCall(slow), REFUND]) as mock:
        result = agent.run("Go") if form == "run" else anyio.run(agent.arun, "Go", backend=form)
    assert (result.success, result.stop_reason, processes.alive) == (False, "timeout", [])
    assert [call.result or call.error for call in mock.trace.tool_calls] == [
        "refunded",
        "It was stopped at the run's time limit.",
        "It was not run, as the run had ended.",
    ]
    assert result.called("issue_refund")
    assert_absence_proves_nothing(result, "timeout")
    assert_absence_proves_nothing(mock.trace, "timeout")
    assert [message.role for message in result.messages] == ["user", "assistant", "tool", "tool", "tool"]


def test_a_sync_tool_finishes_and_then_the_limit_applies():
    def slow() -> str:
        time.sleep(0.6)
        return "late"

    with mock_llm(ToolCall("slow")):
        result = Agent(tools=[slow], timeout=0.5).run("Go")
    assert (result.stop_reason, result.tool_calls[0].result) == ("timeout", "late")


def test_a_stuck_tool_of_a_server_object_is_left_behind():
    server, release = sdk_server("shop"), threading.Event()
    server.tool(name="stuck")(lambda: release.wait())
    with mock_llm(ToolCall("stuck")):
        result = Agent(mcp_servers=[MCPServer(server)], timeout=0.5).run("Go")
    release.set()
    assert result.stop_reason == "timeout"


def test_a_tools_own_timeout_is_only_its_error():
    async def bank() -> None:
        raise TimeoutError

    with mock_llm(ToolCall("bank"), "Sorry."):
        result = Agent(tools=[bank], timeout=600).run("Go")
    assert (result.success, result.tool_calls[0].error) == (True, "TimeoutError")


def test_a_provider_error_is_raised_and_the_trace_keeps_the_last_results():
    with mock_llm(REFUND, ProviderError(status=400)) as mock, pytest.raises(ProviderError):
        Agent(tools=[issue_refund, close_account]).run("Refund 7")
    assert mock.trace.tool_calls[0].result == "refunded"
    assert_absence_proves_nothing(mock.trace, "ProviderError")


def test_waiting_to_retry_is_not_the_agents_time(provider):
    provider.script(fault(429, retry_after_ms=1500), "Hello.")
    assert Agent(Model("openai:gpt-5-mini"), timeout=1.4).run("Hi").success


@pytest.mark.slow
def test_a_server_that_dies_is_raised_and_the_model_is_not_asked_again():
    agent = Agent(tools=[close_account], mcp_servers=[bare()])
    with mock_llm([ToolCall("count"), ToolCall("crash")]) as mock, pytest.raises(MCPServerError, match="code 3"):
        agent.run("Go")
    assert mock.trace.tool_calls[0].result == "1"
    assert "exited with code 3" in mock.trace.tool_calls[1].error
    assert_absence_proves_nothing(mock.trace, "MCPServerError")


@pytest.mark.slow
def test_a_server_that_does_not_start_costs_no_call(provider):
    with pytest.raises(MCPServerError, match="code 2"):
        Agent("openai:gpt-5-mini", mcp_servers=[bare("broken")]).run("Go")
    assert provider.seen == []


@pytest.mark.parametrize("failure", [AssertionError("refunded twice"), pytest.fail.Exception("refunded twice")])
def test_a_failed_assertion_in_a_tool_reaches_the_test(failure):
    def backend() -> None:
        raise failure

    with mock_llm(ToolCall("backend"), "All fine."), pytest.raises(type(failure)):
        Agent(tools=[backend]).run("Go")
