"""A new protocol is one file and one row. With no other change, every feature works on a toy one."""

import json
import re
import uuid

import httpx2
import pytest
from support.toy_protocol import Toy
from support.upstream import cassette_at

from trialrun import Budget, BudgetExceeded, CassetteMiss, ToolCall, Trace, mock_llm
from trialrun._intercept.install import install
from trialrun._protocols import routes
from trialrun._runtime.context import configured


class Server(httpx2.BaseTransport):
    """It repeats the last turn, and streams that four characters at a time."""

    requests = 0

    def handle_request(self, request):
        self.requests += 1
        asked = json.loads(request.content)
        says = asked["dialogue"][-1]["says"]
        if "drip" not in asked:
            return httpx2.Response(200, json={"says": says, "spent": [100, 20]})
        events = [*({"says": piece} for piece in re.findall(".{1,4}", says)), {"over": True, "spent": [100, 20]}]
        return httpx2.Response(200, text="".join(f"data: {json.dumps(event)}\n\n" for event in events))


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(routes, "CODECS", [*routes.CODECS, Toy()])
    install()
    return Server()


def talk(server, says, path="talk", **fields):
    earlier = {"who": "user", "says": "hello", "ticket": uuid.uuid4().hex[:8]}
    body = {"dialogue": [earlier, {"who": "user", "says": says}], "nonce": uuid.uuid4().hex[:8], **fields}
    return httpx2.Client(transport=server).post(f"https://toy.test/toys/top/{path}", json=body)


def test_it_records_replays_and_is_costed_whatever_its_ids_and_noise(server, journal, tmp_path):
    for _ in range(2):
        with configured(prices="top 10000 0"), cassette_at(tmp_path / "a.json"):
            assert talk(server, "spin").json()["says"] == "spin"
    assert server.requests == 1
    assert [(call.model, call.replayed, call.cost) for call in journal.calls] == [("top", False, 1), ("top", True, 1)]


def test_a_secret_that_its_stream_splits_is_not_stored_and_is_restored(server, journal, tmp_path):
    for address in ("ada@shop.test", "bob@shop.test"):
        with configured(redact=(re.compile(r"\w+@shop\.test"),)), cassette_at(tmp_path / "a.json"):
            talk(server, f"to {address} now", drip=True)
        assert Trace(journal.calls).final_text == f"to {address} now"
    assert server.requests == 1
    assert not re.search("ada|@|shop", (tmp_path / "a.json").read_text())


def test_a_miss_is_told_in_the_users_terms(server, tmp_path):
    with cassette_at(tmp_path / "a.json"):
        talk(server, "spin")
    difference = r"differs in message 2 \(user\):\n  - spin\n  \+ stop"
    with (
        configured(chosen_mode="replay"),
        cassette_at(tmp_path / "a.json"),
        pytest.raises(CassetteMiss, match=difference),
    ):
        talk(server, "stop")


@pytest.mark.parametrize("fields", [{}, {"drip": True}])
def test_a_mock_speaks_it(server, fields):
    with mock_llm(ToolCall("wind", {"turns": 3})) as mock:
        assert '"turns"' in talk(server, "spin", gadgets=["wind"], **fields).text
    assert mock.trace.called("wind", turns=3)
    assert server.requests == 0


def test_a_budget_knows_its_output_limit(server):
    with Budget(tokens=500):
        talk(server, "spin", at_most=100)
        with pytest.raises(BudgetExceeded):
            talk(server, "spin", at_most=1000)


def test_its_token_count_replays_and_is_no_call(server, journal, tmp_path):
    for _ in range(2):
        with cassette_at(tmp_path / "a.json"):
            httpx2.Client(transport=server).post("https://toy.test/weigh", json={"dialogue": [{"says": "hi"}]})
    assert (server.requests, journal.calls) == (1, [])
