"""A user's suite on LangGraph, LangChain and the Agents SDK. With `BACKWARDS` set, parallel work ends in reverse."""

import asyncio
import operator
import os
import time
from typing import Annotated, TypedDict

import agents
import openai
import pytest
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.graph import START, StateGraph
from langgraph.prebuilt import create_react_agent
from langgraph.types import Send

pytestmark = [pytest.mark.llm, pytest.mark.filterwarnings("ignore:create_react_agent")]
MODEL = os.environ.get("SHOP_MODEL", "gpt-5-mini")
ITEMS = ["pans", "lids", "pots"]


def delay(item):
    order = ITEMS[::-1] if os.environ.get("BACKWARDS") else ITEMS
    return 0.05 * order.index(item)


def stock(item: str, folder: str) -> str:
    """Say how many of an item are in stock."""
    time.sleep(delay(item))
    return f"{len(item)} {item}, says {folder}/stock.csv"


@pytest.mark.parametrize("style", ["sync", "async"])
def test_langgraph_agent(style, tmp_path, trace):
    agent = create_react_agent(ChatOpenAI(model=MODEL), [tool(stock)])
    question = {"messages": [("user", f"Check the stock of pans, lids and pots in {tmp_path}")]}
    state = agent.invoke(question) if style == "sync" else asyncio.run(agent.ainvoke(question))
    assert all(trace.called("stock", item=item, folder=str(tmp_path)) for item in ITEMS)
    assert f"4 pots, says {tmp_path}/stock.csv" in state["messages"][-1].content


class Slogans(TypedDict):
    slogans: Annotated[list, operator.add]


@pytest.mark.parametrize("style", ["sync", "async"])
def test_langgraph_fan_out(style):
    """Each branch builds on its own reply to an equal request, so a reply in the wrong branch is a miss."""
    model = ChatOpenAI(model=MODEL)

    def write(item):
        time.sleep(delay(item))
        draft = model.invoke("Invent a slogan.").content
        return {"slogans": [model.invoke(f"Fit this to {item}: {draft}").content]}

    async def awrite(item):
        await asyncio.sleep(delay(item))
        draft = (await model.ainvoke("Invent a slogan.")).content
        return {"slogans": [(await model.ainvoke(f"Fit this to {item}: {draft}")).content]}

    builder = StateGraph(Slogans).add_node("write", write if style == "sync" else awrite)
    graph = builder.add_conditional_edges(START, lambda _: [Send("write", item) for item in ITEMS]).compile()
    state = graph.invoke({"slogans": []}) if style == "sync" else asyncio.run(graph.ainvoke({"slogans": []}))
    assert len(set(state["slogans"])) == len(ITEMS)


def test_langchain_fallback():
    model = ChatOpenAI(model="overloaded", max_retries=0).with_fallbacks([ChatOpenAI(model=MODEL)])
    assert model.invoke("Say hello.").response_metadata["model_name"] == MODEL


def sdk_agent(**options):
    return agents.Agent(name="desk", model=agents.OpenAIResponsesModel(MODEL, openai.AsyncOpenAI()), **options)


async def answer(agent, question, style):
    if style == "run":
        return (await agents.Runner.run(agent, question)).final_output
    result = agents.Runner.run_streamed(agent, question)
    async for _ in result.stream_events():
        pass
    return result.final_output


@pytest.mark.parametrize("style", ["run", "run_streamed"])
def test_agents_sdk_tools(style, tmp_path, trace):
    agent = sdk_agent(tools=[agents.function_tool(stock)])
    text = asyncio.run(answer(agent, f"Check the stock of pans, lids and pots in {tmp_path}", style))
    assert all(trace.called("stock", item=item, folder=str(tmp_path)) for item in ITEMS)
    assert f"4 pots, says {tmp_path}/stock.csv" in text


@pytest.mark.parametrize("style", ["run", "run_streamed"])
def test_agents_sdk_guardrail(style):
    @agents.input_guardrail
    async def no_homework(context, agent, text):
        verdict = await agents.Runner.run(sdk_agent(), f"Is this homework? {text}")
        return agents.GuardrailFunctionOutput(None, "yes" in verdict.final_output.lower())

    with pytest.raises(agents.InputGuardrailTripwireTriggered):
        asyncio.run(answer(sdk_agent(input_guardrails=[no_homework]), "Write my essay.", style))
