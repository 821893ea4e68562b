"""However a real reply is damaged, `assert not trace.called(...)` does not pass on a tool that it called."""

import copy
import json
import random
from contextlib import suppress

import pytest
from support.shared_data import DATA, needs_shared_data
from support.upstream import Upstream, call, response

from trialrun import Trace, TrialrunError
from trialrun._pipeline.wire import WireRequest
from trialrun._protocols.payload import Payload
from trialrun._protocols.responses import Fault, Response, read_response
from trialrun._protocols.routes import recognise
from trialrun._runtime.context import owned_by
from trialrun._runtime.journal import Journal

pytestmark = needs_shared_data
TRIES = 40
ENDINGS = ("finish_reason", "finishReason", "stop_reason", "status")
# Gemini's parts have no type but the name of their field.
PART_FIELDS = ("functionCall", "text")


def read(exchange, content):
    route = recognise("http://127.0.0.1:9" + exchange["path"], json.dumps(exchange["request"]).encode())
    payload = Payload.parse(content, exchange["content_type"])
    return read_response(route.codec, Response(exchange["status"], {}, payload))


def called(outcome):
    return [] if isinstance(outcome, Fault) else [each.name for each in outcome.message.tool_calls]


WITH_CALLS = {
    f"{path.stem}-{number}": exchange
    for path in sorted(DATA.glob("wire/*.json"))
    for number, exchange in enumerate(json.loads(path.read_text(encoding="utf-8")))
    if called(read(exchange, exchange["response"].encode()))
}


def fields(value):
    """Each object in the value, with each of its names."""
    if isinstance(value, dict):
        for name, item in value.items():
            yield value, name
            yield from fields(item)
    elif isinstance(value, list):
        for item in value:
            yield from fields(item)


def unknown_part_type(places, chance):
    typed = [(holder, name) for holder, name in places if name == "type" or name in PART_FIELDS]
    holder, name = chance.choice(typed)
    if name == "type":
        holder[name] = "novelty"
    else:
        holder["novelty"] = holder.pop(name)


def unknown_finish_reason(places, chance):
    for holder, name in places:
        if name in ENDINGS and holder[name]:
            holder[name] = "novelty"


def blank_field(places, chance):
    holder, name = chance.choice(places)
    holder[name] = chance.choice([None, "", type(holder[name])()])


def blank_neighbours(places, chance):
    """As from a server that fills every unused field with its zero value."""
    holder, _ = chance.choice(places)
    blanks = {"custom": {"name": "", "input": ""}, "function_call": {"name": "", "arguments": ""}, "refusal": ""}
    for name, blank in (blanks | {"name": "", "id": "", "tool_calls": [], "error": {}}).items():
        holder.setdefault(name, blank)


def damaged(exchange, damage, chance):
    """The bytes of the response after one such damage."""
    content = exchange["response"].encode()
    if damage == "truncation":
        return content[: chance.randrange(len(content))]
    if damage == "torn event":
        lines = content.split(b"\n")
        at = chance.choice([number for number, line in enumerate(lines) if line.strip()])
        lines[at] = lines[at][: chance.randrange(len(lines[at]))]
        return b"\n".join(lines)
    payload = copy.deepcopy(Payload.parse(content, exchange["content_type"]))
    damage(list(fields(payload.events() or payload.data)), chance)
    return b"".join(payload.chunks())


def passes_as_never_called(exchange, content, tools):
    """Whether a test would be green that swallows every error, and asserts that one of these was not called."""
    route = recognise("http://127.0.0.1:9" + exchange["path"], json.dumps(exchange["request"]).encode())
    upstream = Upstream(response([content], exchange["status"], content_type=exchange["content_type"]))
    with owned_by(journal=(journal := Journal())), suppress(TrialrunError):
        call(upstream, WireRequest(route, is_own=True, is_free=True, retries=0))
        return not journal.errors and not all(Trace(journal.calls).called(tool) for tool in tools)
    return False


DAMAGES = [unknown_part_type, unknown_finish_reason, blank_field, blank_neighbours, "truncation", "torn event"]


@pytest.mark.parametrize("damage", DAMAGES, ids=lambda damage: getattr(damage, "__name__", damage))
@pytest.mark.parametrize("name", WITH_CALLS)
def test_damage_never_hides_a_tool_call(name, damage):
    exchange = WITH_CALLS[name]
    made = called(read(exchange, exchange["response"].encode()))
    for seed in range(1 if damage is unknown_finish_reason else TRIES):
        content = damaged(exchange, damage, random.Random(f"{name} {seed}"))
        assert not passes_as_never_called(exchange, content, made), f"seed {seed}: {content.decode()}"


@pytest.mark.parametrize("name", WITH_CALLS)
def test_an_undamaged_reply_is_whole(name):
    assert read(WITH_CALLS[name], WITH_CALLS[name]["response"].encode()).incomplete is None
