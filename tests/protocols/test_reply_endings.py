"""How a reply ends, or why there is none, in each provider's own words."""

import pytest

from trialrun import Usage
from trialrun._protocols.payload import Payload
from trialrun._protocols.responses import Response, read_response
from trialrun._protocols.routes import ANTHROPIC, GEMINI, OPENAI_CHAT, OPENAI_RESPONSES


def read(codec, body, status=200):
    return read_response(codec, Response.of(Payload("json", body), status))


@pytest.mark.parametrize(
    ("codec", "body", "reason"),
    [
        (GEMINI, {"candidates": [{"finishReason": "CONTINUATION"}]}, "length"),
        (GEMINI, {"candidates": [{"finishReason": "MODEL_ARMOR"}]}, "content_filter"),
        (GEMINI, {"candidates": [{"finishReason": "IMAGE_SAFETY"}]}, "content_filter"),
        (OPENAI_RESPONSES, {"output": [], "status": "queued"}, "queued"),
        (OPENAI_RESPONSES, {"output": [], "status": "incomplete"}, "incomplete"),
        (
            OPENAI_CHAT,
            {"choices": [{"message": {"tool_calls": [{}]}, "finish_reason": "content_filter"}]},
            "content_filter",
        ),
    ],
)
def test_a_reply_that_did_not_finish_says_so(codec, body, reason):
    assert read(codec, body).finish_reason == reason


@pytest.mark.parametrize(("kind", "text"), [("json_schema", "2"), ("text", "12")])
def test_commentary_is_no_part_of_a_structured_answer(kind, text):
    output = [{"phase": "commentary", "content": "1"}, {"phase": "final_answer", "content": "2"}]
    assert read(OPENAI_RESPONSES, {"output": output, "text": {"format": {"type": kind}}}).message.text == text


def test_anthropics_compaction_is_counted():
    answer = {"input_tokens": 10, "output_tokens": 2}
    compaction = {"type": "compaction", "input_tokens": 900, "cache_read_input_tokens": 100, "output_tokens": 50}
    usage = answer | {"iterations": [compaction, {"type": "message", **answer}]}
    assert read(ANTHROPIC, {"content": [], "usage": usage}).usage == Usage(1010, 52, cached_tokens=100)


@pytest.mark.parametrize(
    ("status", "error", "spent"),
    [
        (429, {"type": "rate_limit_error", "details": {"error_code": "enforced_spend_limit_reached"}}, True),
        (429, {"type": "rate_limit_error", "details": {"error_code": "ramp_limit_exceeded"}}, False),
        (400, {"message": "You have reached your specified workspace API usage limits."}, True),
        (429, {"code": "billing_not_active"}, True),
        (429, {"code": "organization_usage_limit_exceeded"}, True),
        (429, {"code": "rate_limit_exceeded"}, False),
        (200, {"type": "billing_error"}, True),
    ],
)
def test_a_spent_quota_is_told_from_a_rate_limit(status, error, spent):
    assert read(ANTHROPIC, {"error": error}, status).quota_spent == spent


@pytest.mark.parametrize(
    ("error", "status"),
    [
        ({"code": "429"}, 429),
        ({"type": "too_many_requests"}, 429),
        ({"type": "request_too_large"}, 413),
        ({"code": "invalid_prompt"}, 400),
        ({"code": "image_too_small"}, 400),
        ({"code": "data_residency_mismatch"}, 400),
        ({"code": "server_error"}, 500),
    ],
)
def test_a_failure_inside_a_200_is_an_outage_only_if_it_is_one(error, status):
    assert read(OPENAI_RESPONSES, {"status": "failed", "error": error}).status == status
