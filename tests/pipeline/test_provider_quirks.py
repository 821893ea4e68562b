"""Refusals that are answers, failures that no retry cures, prompts that were cut down, and what a call really cost."""

import json
import ssl

import pytest
from support.upstream import Upstream, call, cassette_at, reply, request, response

from trialrun import CassetteMiss, ToolCall, Usage
from trialrun._models.asking import _schema_was_refused
from trialrun._pipeline.faults import fault_of
from trialrun._pipeline.wire import NetworkError, WireRequest
from trialrun._protocols.routes import ANTHROPIC, Route, codec_named
from trialrun._runtime.context import configured


def failing(status, **error):
    return response({"error": error}, status)


def behind_a_gateway(status, **error):
    return failing(
        status, code=status, message="Provider returned error", metadata={"raw": json.dumps({"error": error})}
    )


def answer(usage, headers=None, **more):
    choices = [{"message": {"content": "Hi"}, "finish_reason": "stop"}]
    return response({"choices": choices, "usage": {"prompt_tokens": 10, **usage}, **more}, **(headers or {}))


@pytest.mark.parametrize(
    "refusal",
    [
        lambda: failing(400, code="content_filter"),
        lambda: failing(400, message="Output blocked by content filtering policy"),
        lambda: failing(400, code="invalid_prompt", message="Invalid prompt: your prompt was flagged"),
        lambda: failing(403, code=403, metadata={"reasons": ["violence"], "flagged_input": "hi"}),
        lambda: behind_a_gateway(400, code="content_filter"),
        lambda: failing(200, code="bio_policy"),
    ],
)
def test_a_filters_refusal_is_recorded_and_replayed_as_it_came(refusal, tmp_path, journal):
    for upstream in (Upstream(refusal), Upstream()):
        with cassette_at(tmp_path / "c.json"):
            attempt = call(upstream)
        assert (attempt.call.finish_reason, attempt.response.status) == ("content_filter", refusal().status)
    assert (attempt.call.replayed, journal.errors) == (True, [])


def test_a_rejected_tool_call_is_the_models_failure(journal):
    written = '{"name": "look", "arguments": {"wrong": 1}}'
    made = call(Upstream(failing(400, code="tool_use_failed", message="No.", failed_generation=written))).call
    assert (made.reply.tool_calls, made.reply.tool_calls[0].error) == ([ToolCall("look", {"wrong": 1})], "No.")
    assert (made._incomplete, journal.errors) == (None, [])


@pytest.mark.parametrize(
    "rejection",
    [
        lambda: failing(400, code="tool_use_failed", failed_generation="<function=look{"),
        lambda: response({"error": "error parsing tool call: raw='{', err=EOF"}, 500),
    ],
)
def test_a_rejected_call_that_cannot_be_read_may_be_any(rejection, journal):
    assert "garbled" in call(Upstream(rejection)).call._incomplete
    assert journal.errors == []


def untrusted():
    error = ConnectionError("failed")
    error.__cause__ = ssl.SSLCertVerificationError("self-signed")
    return NetworkError(fault_of(error))


@pytest.mark.parametrize(
    ("failure", "remedy", "stops_the_run"),
    [
        (lambda: failing(429, message="Request too large for m: Limit 3, Requested 4."), "Shorten the prompt", False),
        (lambda: failing(500, type="exceed_context_size_error"), "Shorten the prompt", False),
        (lambda: failing(503, code="model_not_found"), "model's name", True),
        (lambda: failing(404, type="not_found_error", message="model: m"), "model's name", True),
        (lambda: failing(400, message="m is not a valid model ID"), "model's name", True),
        (lambda: failing(400, message="`temperature` is deprecated for this model."), "Leave temperature unset", False),
        (lambda: behind_a_gateway(502, type="invalid_request_error", message="Bad role"), "Bad role", False),
        (untrusted, "SSL_CERT_FILE", True),
    ],
)
def test_a_failure_that_no_retry_cures_is_no_outage(failure, remedy, stops_the_run):
    upstream = Upstream(failure, reply)
    error = call(upstream).error
    assert (upstream.sent, error.transient, error._fatal is not None) == (1, False, stops_the_run)
    assert remedy in str(error)
    assert call(upstream).call.reply.text == "hello"


@pytest.mark.parametrize(
    ("failure", "expected"),
    [
        (lambda: behind_a_gateway(400, message="json_schema is not supported"), True),
        (lambda: behind_a_gateway(502, code=400, message="Unknown field response_format"), True),
        (lambda: failing(404, message="No endpoints found that can handle the requested parameters."), True),
        (lambda: behind_a_gateway(400, message="Bad role"), False),
    ],
)
def test_a_schema_refused_behind_a_gateway_is_known_for_that(failure, expected):
    assert _schema_was_refused(call(Upstream(failure)).fault) == expected


def test_an_old_recording_of_a_broken_off_reply_is_a_miss_and_is_replaced(tmp_path):
    with cassette_at(path := tmp_path / "c.json"):
        call(Upstream(reply("Of")))
    cassette = json.loads(path.read_text().replace('"stop"', '"insufficient_system_resource"'))
    cassette["entries"][0]["check"] = None
    path.write_text(json.dumps(cassette))
    with configured(chosen_mode="replay"), cassette_at(path), pytest.raises(CassetteMiss, match="no whole reply"):
        call(Upstream())
    for upstream in (Upstream(reply("Of course")), Upstream()):
        with cassette_at(path):
            assert call(upstream).call.reply.text == "Of course"


@pytest.mark.parametrize(
    ("text", "tokens", "server", "is_cut"),
    [
        ("kettle " * 9000, 4100, "", True),
        ("kettle " * 3000, 4096, "fp_ollama", True),
        ("kettle " * 3000, 40, "fp_ollama", True),
        ("kettle " * 3000, 3010, "fp_ollama", False),
        ("a" + " " * 90000, 1200, "", False),
    ],
    ids=["any server", "to the context", "whole messages", "not cut", "mostly spaces"],
)
def test_a_prompt_that_was_cut_down_gets_a_warning_live_and_replayed(text, tokens, server, is_cut, tmp_path, journal):
    for upstream in (Upstream(answer({"prompt_tokens": tokens}, system_fingerprint=server)), Upstream()):
        journal.warnings.clear()
        with cassette_at(tmp_path / "c.json"):
            call(upstream, request(text, is_own=True))
        assert [f"only {tokens:,} tokens" in warning for warning in journal.warnings] == [True] * is_cut


def test_a_prompt_that_was_cut_down_is_an_error_under_strict(journal):
    with configured(strict=True):
        call(Upstream(answer({"prompt_tokens": 4096})), request("kettle " * 9000, is_own=True))
    assert "llm_strict" in str(journal.errors[0])


@pytest.mark.parametrize(
    ("usage", "headers", "cost"),
    [
        ({"cost": 0.016}, None, 0.016),
        ({"cost": 0, "is_byok": False}, None, 0),
        ({"cost": 0.001, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.02}}, None, 0.021),
        ({"cost": 0.001, "is_byok": True}, None, None),
        ({"cost": {"total_cost": 0.005}}, None, 0.005),
        ({"cost_in_usd_ticks": 78280000}, None, 0.007828),
        ({}, {"x_litellm_response_cost": "0.25"}, 0.25),
        ({"cost": 0}, None, None),
        ({"cost": -1}, None, None),
    ],
)
def test_a_reported_cost_is_used(usage, headers, cost):
    assert call(Upstream(answer(usage, headers))).call.cost == cost


def test_the_users_own_price_comes_before_a_reported_cost():
    with configured(prices="m 1000 0"):
        assert call(Upstream(answer({"cost": 5}))).call.cost == 0.01


@pytest.mark.parametrize(
    ("steps", "prices", "cost"),
    [
        ([{"type": "advisor_message", "model": "big"}], "m 1 0\nbig 10 0", 0.021),
        ([{"type": "advisor_message", "model": "big"}], "m 1 0", None),
        ([{"type": "message", "model": "big"}, {"type": "fallback_message", "model": "m"}], "m 1 0\nbig 10 0", 0.021),
    ],
)
def test_a_nested_models_tokens_are_counted_at_its_own_price(steps, prices, cost):
    steps = [step | {"input_tokens": 2000, "output_tokens": 5} for step in steps]
    body = {"content": [], "usage": {"input_tokens": 1000, "iterations": steps}}
    with configured(prices=prices):
        made = call(Upstream(response(body)), WireRequest(Route(ANTHROPIC, {"model": "m"}), is_own=True)).call
    assert (made.usage, made.cost) == (Usage(3000, 5), cost)


def test_embeddings_behind_a_gateway_have_their_makers_price():
    route = Route(codec_named("openai-embeddings"), {"model": "text-embedding-3-small", "input": "Hi"})
    upstream = Upstream(response({"data": [], "usage": {"prompt_tokens": 1_000_000}}))
    assert call(upstream, WireRequest(route, is_own=True)).call.cost == 0.02
