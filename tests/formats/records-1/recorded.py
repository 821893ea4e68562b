"""With golden-1-sets, the suite behind the records beside it. It ran against the tests' fake provider, and fails."""

import base64
import sys

import pytest

from trialrun import Agent, MCPServer, Model, judge, prefer, score

MODEL = Model("openai:gpt-5")
PICTURE = base64.b64encode(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR").decode()
SERVER = MCPServer(command=[sys.executable, "shop_server.py"], record=True)


@pytest.fixture(scope="module")
def hours():
    with SERVER.connect() as client:
        client.list_tools()
    return MODEL.complete("Say six", system="Give the hours.")


def check(text):
    assert "refund" in text


@pytest.mark.llm
def test_in_a_helper():
    check(MODEL.complete("Say hello there, my friend").split(",")[0])


@pytest.mark.llm
def test_on_a_fixtures_reply(hours):
    assert "seven" in hours


@pytest.mark.llm
def test_skips_on_a_fixtures_reply(hours):
    pytest.skip("It is closed.")


@pytest.mark.llm
def test_a_verdict():
    score(3, "turns")
    prefer("Hello!", "Hm.", "Is it warm?")
    judge("", "Is it empty?")
    assert judge(MODEL.complete("Say go away"), "Is it rude?")


@pytest.mark.llm
def test_an_agent():
    assert Agent(MODEL, mcp_servers=[SERVER], name="shop").run("Chart it").success


@pytest.mark.llm
def test_a_picture():
    image = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PICTURE}"}}
    assert MODEL.complete(messages=[{"role": "user", "content": [{"type": "text", "text": "Think"}, image]}])


@pytest.mark.llm
def test_a_caught_miss():
    try:
        MODEL.complete("Say yes", system="Be brief.")
    except Exception:
        raise KeyError("reply") from None


@pytest.mark.parametrize("number", range(201))
def test_with_no_model(number):
    raise ValueError


@pytest.mark.llm(runs="auto", healthy=0.95, broken=0.2)
def test_a_part_of_a_reply():
    first, _ = MODEL.complete("Say Hello there, my friend. Nothing can be sent back.").split(". ")
    assert "refund" in first


@pytest.mark.llm
@pytest.mark.parametrize("prompt", ["You greet people for a shop."])
def test_an_edited_prompt(prompt):
    assert MODEL.complete("Say hello", system=prompt)
