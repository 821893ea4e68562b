"""What a trace and an agent make of a provider's own tools, and of a request that only counts tokens."""

import json

from support.upstream import Upstream, call, response

from trialrun import Agent, Trace
from trialrun._cassettes.keys import key_request
from trialrun._pipeline.wire import WireRequest
from trialrun._protocols.routes import GEMINI, OPENAI_RESPONSES, Route, recognise

REFUND = {"name": "refund", "arguments": "{}"}


def respond(tool, *items):
    route = Route(OPENAI_RESPONSES, {"model": "m", "tools": [{"type": tool}]})
    call(Upstream(response({"output": items})), WireRequest(route, is_own=True))


def test_a_check_knows_a_built_in_tool_by_either_name(journal):
    respond("web_search_preview", {"type": "web_search_call", "action": {"query": "q"}})
    trace = Trace(journal.calls)
    assert trace.called("web_search_preview", query="q")
    assert trace.called("web_search", query="q")
    assert trace.tool_names == ["web_search_preview"]
    assert "web_search" in trace.tool_names


def test_an_approved_mcp_call_counts_once(journal):
    respond("mcp", {"type": "mcp_approval_request", "id": "a", **REFUND})
    respond("mcp", {"type": "mcp_call", "id": "b", "approval_request_id": "a", "output": "ok", **REFUND})
    trace = Trace(journal.calls)
    assert [(each.name, each.result) for each in trace.tool_calls] == [("refund", "ok")]
    assert trace.called("mcp")


def test_an_agent_does_not_run_what_the_provider_ran(monkeypatch):
    candidate = {"content": {"parts": [{"text": "Done."}]}, "groundingMetadata": {"webSearchQueries": ["q"]}}
    upstream = Upstream(response({"candidates": [candidate]}))
    monkeypatch.setattr("trialrun._models.asking.upstream_for", lambda *_: upstream)
    result = Agent(model=f"{GEMINI.name}:m").run("Search.")
    assert (result.success, result.tool_names, upstream.sent) == (True, ["googleSearch"], 1)


def test_counting_tokens_on_vertex_is_no_call_and_keeps_its_key(journal):
    url = "https://vertex.test/v1/projects/p/locations/l/publishers/anthropic/models/count-tokens:rawPredict"
    body = {"model": "claude", "messages": []}
    assert key_request(recognise(url, json.dumps(body).encode())).key == "86fadf9d0dac23ad433ed8a7"
    route = recognise(url, json.dumps(body | {"anthropic_version": "v"}).encode())
    call(Upstream(response({"input_tokens": 12})), WireRequest(route, is_own=True))
    assert (journal.calls, journal.errors) == ([], [])
