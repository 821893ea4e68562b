"""An MCP server, a skill and two system prompts. The model is replayed, and the tools really run."""

import pytest
from shop import make_server

from trialrun import Agent, MCPServer, Model, Skill, ToolCall, contains, same_fields

STEADY = Model(temperature=0, max_tokens=150)
PROMPTS = {
    "bare": "You work for a kitchen shop.",
    "careful": (
        "You work for a kitchen shop. Use get_order to answer questions. Use refund only if asked for money back."
    ),
}


@pytest.fixture
def orders():
    return {"CK-7310": {"status": "delivered", "paid": 40}, "CK-2044": {"status": "in transit", "paid": 25}}


@pytest.fixture
def shop(orders):
    return MCPServer(make_server(orders))


@pytest.fixture
def desk(shop):
    return Agent(STEADY, system_prompt=PROMPTS["careful"], mcp_servers=[shop], max_turns=4)


def test_the_servers_rules_need_no_model(shop, orders):
    with shop.connect() as client:
        assert "from 1 to 40" in client.call_tool("refund", {"order_id": "CK-7310", "amount": 41}).error
        assert "no order CK-1" in client.call_tool("get_order", {"order_id": "CK-1"}).error
        assert client.call_tool("refund", {"order_id": "CK-7310", "amount": 15}).error is None
    assert orders["CK-7310"]["paid"] == 25


@pytest.mark.llm
def test_must_call(desk, orders):
    result = desk.run("Please refund 10 euro of order CK-7310.")
    assert result.called("refund", order_id="CK-7310", amount=10)
    assert same_fields(orders, {"CK-7310": {"paid": 30}, "CK-2044": {"paid": 25}})


@pytest.mark.llm
def test_must_not_call(desk):
    result = desk.run("Where is order CK-2044?")
    assert result.called("get_order", order_id="CK-2044")
    assert not result.called("refund")


@pytest.mark.llm
def test_must_call_in_order(desk):
    result = desk.run("Look up order CK-7310, and then refund 5 euro of it.")
    look_up, refund = ToolCall("get_order", {"order_id": "CK-7310"}), ToolCall("refund", {"amount": 5})
    assert result.called_in_order(look_up, refund)


@pytest.mark.llm
def test_with_a_recorded_server(orders):
    """For a server that is slow, remote or not yours, `record=True` replays its answers too."""
    shop = MCPServer(make_server(orders), record=True)
    agent = Agent(STEADY, system_prompt=PROMPTS["careful"], mcp_servers=[shop], max_turns=4)
    assert contains(agent.run("How much did I pay for order CK-2044?").final_text, "25")


@pytest.mark.llm
@pytest.mark.parametrize(
    ("question", "should_trigger"),
    [
        pytest.param("How do I descale my kettle?", True, id="descaling"),
        pytest.param("What is 2 plus 2?", False, id="unrelated"),
    ],
)
def test_the_skill_loads_when_it_is_needed(question, should_trigger):
    """One turn settles it: the model either asks for the skill or answers without it."""
    result = Agent(STEADY, skills=[Skill.from_path("skills/descaling")], max_turns=1).run(question)
    assert bool(result.used_skill("descaling")) == should_trigger


@pytest.mark.llm(runs=3, pass_rate=0)
@pytest.mark.parametrize("system_prompt", PROMPTS.values(), ids=PROMPTS)
@pytest.mark.parametrize(
    "question", ["Has order CK-2044 been sent?", "Order CK-2044 is late and I am cross."], ids=["asks", "complains"]
)
def test_only_looks_up(shop, system_prompt, question):
    """Parametrizing on `system_prompt` gives a leaderboard."""
    agent = Agent(Model(max_tokens=150), system_prompt=system_prompt, mcp_servers=[shop], max_turns=3)
    assert agent.run(question).tool_names == ["get_order"]
