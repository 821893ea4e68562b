import logging
import re
from contextlib import suppress

import pytest
from support.upstream import URL, Upstream, call, cassette_at, refusal, reply, response

from trialrun import Budget, TrialrunError, mock_llm
from trialrun._pipeline.wire import WireRequest
from trialrun._protocols.routes import plain_request
from trialrun._runtime.context import configured


@pytest.fixture
def logged(caplog):
    caplog.set_level(logging.DEBUG, "trialrun")
    return lambda: [re.sub(r"\d+ ms|[0-9a-f]{24}", "...", record.getMessage()) for record in caplog.records]


def test_each_call_gets_one_line_that_says_which_stage_answered_and_why(logged, caplog, tmp_path):
    call(Upstream(refusal(503), reply()))
    for mode, text in [("auto", "hi"), ("auto", "hi"), ("record", "hi"), ("live", "hi"), ("replay", "new")]:
        with configured(chosen_mode=mode), cassette_at(tmp_path / "a.json"), suppress(TrialrunError):
            call(Upstream(reply()), text=text)
    with mock_llm("hello"), Budget(calls=1), suppress(TrialrunError):
        call(Upstream())
        call(Upstream())
    assert logged() == [
        "m (subject) answered by the send stage: no cassette is open, and provider.test gave status 503 in ...",
        "m (subject) answered by the send stage: no cassette is open, and provider.test gave status 200 in ...",
        "m (subject) answered by the send stage: the request is not recorded, and provider.test gave status 200 in ...",
        "m (subject) answered by the cassette stage: test_it has a recording with the key ...",
        "m (subject) answered by the send stage: record mode replays nothing, and provider.test gave status 200 in ...",
        "m (subject) answered by the send stage: live mode uses no cassette, and provider.test gave status 200 in ...",
        "m (subject) stopped by the cassette stage: it raised CassetteMiss",
        "m (subject) answered by the mock stage: mock_llm is open",
        "m (subject) stopped by the budget stage: it raised BudgetExceeded",
    ]
    assert {(record.name, record.levelno) for record in caplog.records} == {("trialrun", logging.DEBUG)}


def test_no_secret_is_logged(logged):
    url = URL.replace("//", "//user:secret@") + "?key=secret"
    echo = response({"error": {"message": "secret"}}, 401)
    with configured(redact=(re.compile(r"acme-\w+"),)):
        for scripted in (reply("secret"), echo, OSError("secret")):
            with suppress(OSError):
                call(
                    Upstream(scripted, url=url, headers={"x-api-key": "secret"}), text="secret", model="ft:acme-secret"
                )
    assert [line.split()[0] for line in logged() if "secret" not in line] == ["ft:<<redacted>>"] * 3


def test_a_request_that_is_no_model_call_is_logged_without_its_path(logged):
    url = "https://chat.test/bot1:secret/send"
    call(Upstream(response({}), url=url), WireRequest(plain_request("POST", url, b"", ""), url, is_own=True))
    assert logged()[0].startswith("POST to chat.test (subject) answered")
