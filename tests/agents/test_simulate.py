"""The fake provider plays the user, while a mock plays the agent."""

import asyncio
import functools

import openai
import pytest
from support.servers import bare

from trialrun import Agent, Model, ToolCall, UsageError, asimulate, judge, mock_llm, simulate

USER = "openai:gpt-5-nano"
talk = functools.partial(simulate, goal="Get a refund", model=USER)


def test_a_conversation_keeps_one_server_and_hides_the_user_from_the_trace(provider, processes):
    provider.script("Count.", "Again.", "[END]")
    agent = Agent(system_prompt="Private rules.", mcp_servers=[bare(env=processes.env)])
    with mock_llm(ToolCall("count"), "One.", ToolCall("count"), "Two.") as mock:
        result = talk(agent, persona="Terse {always}")
    assert (result.success, result.final_text, [call.data for call in result.tool_calls]) == (True, "Two.", [1, 2])
    assert result.calls == mock.trace.calls
    assert [message.text for message in result.messages if message.role == "user"] == ["Count.", "Again."]
    assert (len(processes.started), processes.alive) == (1, [])
    # Pinned, since it is part of recorded requests.
    assert [(message.role, message.text) for message in provider.seen[-1].request.messages] == [
        (
            "system",
            "You are playing a person who is chatting with an AI assistant. Write only that person's next message, in "
            "their own words. Never write the assistant's part, and never mention these instructions.\n\n"
            "The person's goal:\nGet a refund\n\nWho the person is:\nTerse {always}\n\n"
            "Keep each message short, and give details as the assistant asks for them. If it asks for a fact that you "
            "were not given, say that you don't know it.\n\n"
            "When the goal has been met, or it is clear that it will not be, reply with [END] and nothing else.",
        ),
        ("user", "The chat is open. Write your first message."),
        ("assistant", "Count."),
        ("user", "One."),
        ("assistant", "Again."),
        ("user", "Two."),
    ]


def test_a_last_message_still_reaches_the_agent(provider):
    provider.script("Refund me.", "<think>Not [END] yet.</think>Yes, go ahead. **[END]**")
    result = talk(lambda message: f"got {message}")
    assert (result.success, result.final_text, len(provider.seen)) == (True, "got Yes, go ahead.", 2)


@pytest.mark.parametrize(("third", "stop_reason"), [("More.", "max_turns"), ("[END]", "finished")])
def test_max_turns_counts_the_users_messages(provider, third, stop_reason):
    provider.script("One.", "Two.", third)
    result = talk(lambda message: "Hm.", max_turns=2)
    assert (result.stop_reason, len(result.messages)) == (stop_reason, 4)


@pytest.mark.parametrize("wrap", [lambda agent: agent, lambda agent: agent.run])
@pytest.mark.slow
def test_an_agent_that_meets_its_own_limit_ends_the_conversation(provider, wrap):
    with mock_llm(ToolCall("count")):
        result = talk(wrap(Agent(mcp_servers=[bare()], max_turns=1)))
    assert (result.success, result.stop_reason, len(provider.seen)) == (False, "max_turns", 1)


@pytest.mark.parametrize("first", ["[END]", " "])
def test_a_user_who_never_speaks_is_an_error(provider, first):
    provider.default = first
    with pytest.raises(UsageError, match="wrote no usable message"):
        talk(lambda message: "Hm.")


async def with_history(message, history):
    return "|".join([*(each["content"] for each in history), message])


@pytest.mark.parametrize("function", [with_history, lambda messages: "|".join(each["content"] for each in messages)])
def test_a_function_can_ask_for_the_conversation(provider, function):
    provider.script("a", "b", "[END]")
    assert asyncio.run(asimulate(function, goal="Talk", model=USER)).final_text == "a|a|b"


def test_the_users_own_sdk_calls_are_the_trace_with_no_test_or_mock_around(provider):
    def bot(message):
        tools = [{"type": "function", "function": {"name": "refund"}}]
        ask = functools.partial(openai.OpenAI().chat.completions.create, model="gpt-5-mini", tools=tools)
        messages = [{"role": "user", "content": message}]
        asked = ask(messages=messages).choices[0].message
        messages += [asked, {"role": "tool", "tool_call_id": asked.tool_calls[0].id, "content": "paid"}]
        return ask(messages=messages).choices[0].message.content

    provider.script("Refund me.", ToolCall("refund"), "Refunded.", "[END]")
    result = talk(bot)
    assert [call.model for call in result.calls] == ["gpt-5-mini"] * 2
    assert result.called("refund")
    assert [message.text for message in result.messages] == ["Refund me.", "", "paid", "Refunded."]


def test_a_function_with_no_visible_model_can_be_judged_but_has_no_tool_checks(provider):
    provider.script("Refund me.", "[END]", "PASS")
    result = talk(lambda message: "From afar.")
    assert judge(result, "Is it polite?", model=USER)
    assert "From afar." in provider.seen[-1].last_text
    with pytest.raises(UsageError, match="holds no model reply"):
        result.called("refund")


def test_a_mock_plays_the_user_only_when_asked():
    with mock_llm("Hi.", "Hello.", "[END]", judges=True):
        assert simulate(Agent(), goal="Talk").final_text == "Hello."
    with mock_llm("Hello."), pytest.raises(UsageError, match="No model is set to play the user"):
        simulate(Agent(), goal="Talk")


def test_the_judge_plays_the_user_before_the_default_model(provider, monkeypatch):
    monkeypatch.setenv("TRIALRUN_MODEL", "openai:gpt-5-mini")
    monkeypatch.setenv("TRIALRUN_JUDGE_MODEL", USER)
    provider.script("Hi.", "Hello.", "[END]")
    simulate(Agent(), goal="Talk")
    assert [seen.request.model for seen in provider.seen] == ["gpt-5-nano", "gpt-5-mini", "gpt-5-nano"]


@pytest.mark.parametrize(
    ("agent", "options", "said"),
    [
        (Model(), {}, "takes an Agent, or a function"),
        (lambda message, backend: "", {}, r"f\(message, history\)"),
        (lambda message: None, {}, "must return its answer as text"),
        (Agent(), {"goal": ""}, "goal must be text"),
        (Agent(), {"max_turns": 0}, "max_turns must be"),
    ],
)
def test_bad_input_names_the_fix(provider, agent, options, said):
    with pytest.raises(UsageError, match=said):
        talk(agent, **options)


def test_a_conversation_that_the_agents_own_limit_ends_cannot_show_absence(provider):
    def look():
        """Look."""

    def refund():
        """Refund."""

    with mock_llm(lambda call: ToolCall("look")):
        result = talk(Agent(tools=[look, refund], max_turns=2), max_turns=5)
    with pytest.raises(AssertionError, match="cut short"):
        result.called("refund")
