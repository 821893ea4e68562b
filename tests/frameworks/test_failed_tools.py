"""A framework catches a tool's failure and tells the model, in a protocol that has no mark for one."""

import asyncio
import json

import pytest
from support.answers import ANSWER, QUESTION

from trialrun import Message, Model, ToolCall, mock_llm
from trialrun._checks.quoting import as_material

GOOD, BAD = ToolCall("pay", {"amount": 5}), ToolCall("pay", {"amount": -1})


def pay(amount: int) -> str:
    """Pay it."""
    if amount < 0:
        raise ValueError("negative")
    return "Error-free and paid"


def on_langgraph(*, responses=False, is_async=False):
    from langchain_openai import ChatOpenAI
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode, tools_condition

    model = ChatOpenAI(model="gpt-5.4-mini", use_responses_api=responses).bind_tools([pay])
    graph = StateGraph(MessagesState).add_node("chat", lambda state: {"messages": [model.invoke(state["messages"])]})
    graph.add_node("tools", ToolNode([pay], handle_tool_errors="Sorry."))
    graph.add_edge(START, "chat").add_edge("tools", "chat").add_conditional_edges("chat", tools_condition)
    if is_async:
        asyncio.run(graph.compile().ainvoke({"messages": [QUESTION]}))
    else:
        graph.compile().invoke({"messages": [QUESTION]})


def on_pydantic_ai(api, *, streamed=False, returns=None):
    from pydantic_ai import Agent, ModelRetry

    agent = Agent(f"openai-{api}:gpt-5.4-mini")

    @agent.tool_plain
    def pay(amount: int):
        if amount < 0:
            raise ModelRetry("negative")
        return returns or "paid"

    async def main():
        async with agent:
            if not streamed:
                return await agent.run(QUESTION)
            async with agent.run_stream(QUESTION) as result:
                return await result.get_output()

    asyncio.run(main())


def on_the_agents_sdk(*, times_out=False):
    import agents
    import openai

    async def slowly(amount: int) -> str:
        await asyncio.sleep(60 if amount < 0 else 0)
        return "paid"

    tool = agents.function_tool(slowly, name_override="pay", timeout=0.5) if times_out else agents.function_tool(pay)

    async def main():
        async with openai.AsyncOpenAI() as client:
            agent = agents.Agent("Support", model=agents.OpenAIResponsesModel("gpt-5.4-mini", client), tools=[tool])
            await agents.Runner.run(agent, QUESTION, run_config=agents.RunConfig(tracing_disabled=True))

    asyncio.run(main())


RUNS = {
    "langgraph": on_langgraph,
    "langgraph-responses": lambda: on_langgraph(responses=True),
    "langgraph-async": lambda: on_langgraph(is_async=True),
    "pydantic-ai": lambda: on_pydantic_ai("chat"),
    "pydantic-ai-responses": lambda: on_pydantic_ai("responses"),
    "pydantic-ai-streamed": lambda: on_pydantic_ai("chat", streamed=True),
    "agents": on_the_agents_sdk,
    "agents-timeout": lambda: on_the_agents_sdk(times_out=True),
}


@pytest.mark.parametrize("name", RUNS)
def test_only_the_call_that_failed_has_an_error(name, seen, provider):
    provider.script(GOOD, BAD, GOOD, ANSWER)
    RUNS[name]()
    assert [call.error for call in seen.tool_calls] == [None, seen.tool_calls[1].result, None]
    assert not all(seen.tool_calls)
    assert "2. pay(amount=-1) failed: " in str(seen.called("pay"))


@pytest.mark.parametrize("name", ["langgraph", "pydantic-ai", "agents"])
def test_arguments_that_the_framework_refuses_are_a_failure(name, seen, provider):
    provider.script(ToolCall("pay", {"amount": "lots"}), ANSWER)
    RUNS[name]()
    assert [bool(call) for call in seen.tool_calls] == [False]


def test_a_server_may_give_every_call_one_id(seen, provider):
    with mock_llm(*(ToolCall("pay", {"amount": amount}, id="same") for amount in (5, -1, 6)), ANSWER):
        on_langgraph()
    assert [(call.id, bool(call)) for call in seen.tool_calls] == [("same", True), ("same", False), ("same", True)]


@pytest.mark.parametrize("data", [{"error": None}, {"error": 0.02, "mean": 3}])
def test_data_with_a_field_named_error_is_no_failure(data, seen, provider):
    provider.script(GOOD, ANSWER)
    on_pydantic_ai("chat", returns=data)
    assert [(call.data, call.error) for call in seen.tool_calls] == [(data, None)]


def test_the_wrapper_of_pydantic_ai_means_nothing_outside_it(seen):
    import pydantic_ai  # noqa: F401

    with mock_llm(GOOD, ANSWER):
        Model("openai:m").complete(QUESTION)
        asked = seen.calls[0].reply
        Model("openai:m").complete(
            messages=[asked, Message("tool", '{"error":"2%"}', tool_call_id=asked.tool_calls[0].id)]
        )
    assert [(call.data, call.error) for call in seen.tool_calls] == [({"error": "2%"}, None)]


def test_a_judge_is_sent_what_its_recordings_hold(seen, provider):
    provider.script(BAD, ANSWER)
    on_langgraph()
    (shown,) = json.loads(as_material("text", seen.tool_calls))
    assert (shown["result"], shown["error"]) == ("Sorry.", None)
