"""Plain functions as tools."""

import asyncio
import datetime
import functools
import sqlite3
from typing import Annotated, Literal

import pydantic
import pytest

from trialrun import Agent, ToolCall, UsageError, mock_llm


class Address(pydantic.BaseModel):
    title: str


def use(function, /, **args):
    with mock_llm(lambda call: "Done." if len(call.messages) > 1 else ToolCall(call.tools[0].name, args)):
        result = Agent(tools=[function]).run("Go")
    return result.calls[0].tools[0], result.tool_calls[0]


def test_the_schema_comes_from_the_signature_and_arguments_arrive_typed():
    def ship(
        to: Address,
        on: "datetime.date",
        boxes: Annotated[int, pydantic.Field(description="How many", gt=0)] = 1,
        speed: Literal["slow", "fast"] = "slow",
    ) -> str:
        """Ship an order.

        Only paid ones.
        """
        return f"{to.title} {on.year} {boxes} {speed}"

    tool, call = use(ship, to={"title": "Dr"}, on="2026-01-02")
    assert (tool.name, tool.description, call.result) == ("ship", "Ship an order.\n\nOnly paid ones.", "Dr 2026 1 slow")
    # Pinned, since it is part of recorded requests.
    assert tool.parameters == {
        "$defs": {"Address": {"properties": {"title": {"type": "string"}}, "required": ["title"], "type": "object"}},
        "additionalProperties": False,
        "properties": {
            "to": {"$ref": "#/$defs/Address"},
            "on": {"format": "date", "type": "string"},
            "boxes": {"default": 1, "description": "How many", "exclusiveMinimum": 0, "type": "integer"},
            "speed": {"default": "slow", "enum": ["slow", "fast"], "type": "string"},
        },
        "required": ["to", "on"],
        "type": "object",
    }


def test_bad_arguments_never_reach_the_function():
    def refund(amount: int) -> None:
        pytest.fail("It ran.")

    error = use(refund, amount="all", why="late")[1].error
    assert "amount: Input should be a valid integer" in error
    assert "why: Extra inputs are not permitted" in error
    assert "pydantic" not in error


def test_every_kind_of_parameter():
    def odd(first, /, json: str, model_config: int, _hidden: int = pydantic.Field(4), *rest, **more):
        return [first, json, model_config, _hidden, more]

    assert use(odd, first=1, json="a", model_config=2, z=3)[1].data == [1, "a", 2, 4, {"z": 3}]


def test_methods_partials_and_callable_objects():
    class Shop:
        """Stock levels."""

        def stock(self, item: str) -> str:
            return f"3 {item}"

        __call__ = stock

    def price(item: str, shop: Shop) -> str:
        return shop.stock(item)

    tools = [use(each, item="pans") for each in (Shop().stock, functools.partial(price, shop=Shop()), Shop())]
    assert [(tool.name, list(tool.parameters["properties"]), call.result) for tool, call in tools] == [
        (name, ["item"], "3 pans") for name in ("stock", "price", "Shop")
    ]


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (None, "null"),
        ("", ""),
        (Address(title="Łódź ✓"), '{"title": "Łódź ✓"}'),
        ({"tags": set("edcba")}, '{"tags": ["a", "b", "c", "d", "e"]}'),
    ],
)
def test_results_become_text(value, text):
    def tool():
        return value

    assert use(tool)[1].result == text


def test_what_json_cannot_carry_is_the_tests_mistake():
    def takes(db: sqlite3.Connection): ...

    def gives():
        return object()

    with pytest.raises(UsageError, match=r"tool takes cannot be written.*functools\.partial"):
        Agent(tools=[takes])
    with pytest.raises(UsageError, match="gives returned a value that cannot be sent"):
        use(gives)


@pytest.mark.parametrize("form", ["run", "arun"])
def test_tools_run_in_the_callers_thread(form):
    db = sqlite3.connect(":memory:")

    def query() -> int:
        return db.execute("select 1").fetchone()[0]

    async def aquery() -> int:
        await asyncio.sleep(0)
        return query()

    agent = Agent(tools=[query, aquery])
    with mock_llm([ToolCall("query"), ToolCall("aquery")], "Done."):
        result = agent.run("Go") if form == "run" else asyncio.run(agent.arun("Go"))
    db.close()
    assert [call.data for call in result.tool_calls] == [1, 1]


def test_async_tools_of_sync_runs_share_one_loop():
    loops = []

    async def note() -> None:
        loops.append(asyncio.get_running_loop())

    use(note)
    use(note)
    assert loops[0] is loops[1]


def test_a_sync_run_with_an_async_tool_works_inside_a_loop():
    async def nap() -> str:
        await asyncio.sleep(0)
        return "rested"

    async def main():
        return use(nap)[1].result

    assert asyncio.run(main()) == "rested"


def test_runs_at_the_same_time_keep_their_calls_apart():
    async def main():
        both = asyncio.Barrier(2)

        async def meet(who: str) -> str:
            await both.wait()
            return who

        agent = Agent(tools=[meet])
        return await asyncio.gather(agent.arun("a"), agent.arun("b"))

    with mock_llm(lambda call: "Done." if len(call.messages) > 1 else ToolCall("meet", {"who": call.messages[0].text})):
        assert [[call.result for call in result.tool_calls] for result in asyncio.run(main())] == [["a"], ["b"]]


def test_an_assertion_inside_an_exception_group_still_fails_the_test():
    def check():
        """Check."""
        raise ExceptionGroup("tasks", [AssertionError("no")])

    with pytest.raises(ExceptionGroup):
        use(check)
