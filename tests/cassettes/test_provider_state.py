"""Files, conversations and stored responses, which live at the provider, through the official SDKs."""

import itertools
import uuid

import pytest
from support.provider import Raw


def response(text=None, status="completed", name="resp_first"):
    output = [{"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}]
    usage = {"input_tokens": 1000, "output_tokens": 500, "total_tokens": 1500}
    body = {"id": name, "object": "response", "model": "gpt-5-mini", "status": status}
    return Raw(body | ({"output": output, "usage": usage} if text else {"output": []}))


def not_found(what, status=404):
    return Raw({"error": {"message": f"No such object: '{what}' not found."}}, status)


CHAT = """
    import openai
    def test_it(llm):
        client = openai.OpenAI()
        chat = client.conversations.create()
        for text in ["Hi", "Thanks"]:
            client.responses.create(model=llm.spec.partition(":")[2], input=text, conversation=chat.id)
"""


@pytest.fixture
def conversations(provider):
    numbers = itertools.count(1000)
    provider.default = lambda seen: response("ok") if seen.request else Raw({"id": f"conv_{next(numbers)}"})


@pytest.mark.usefixtures("conversations")
def test_a_conversation_replays_and_can_go_on(project):
    project.tests(CHAT)
    project.run().assert_outcomes(passed=1)
    project.replay().assert_outcomes(passed=1)
    project.edit('"Thanks"', '"Thanks", "Bye"')
    project.run().assert_outcomes(passed=1)
    assert project.requests == 1


@pytest.mark.usefixtures("conversations")
@pytest.mark.parametrize(
    ("turns", "why"), [('"Hi", "Thank you"', "conv_1000 already holds"), ('"Thanks"', "recorded after others")]
)
def test_a_conversation_whose_history_changed_is_recorded_from_the_start(project, turns, why):
    project.tests(CHAT)
    project.run()
    project.edit('"Hi", "Thanks"', turns)
    project.replay().assert_outcomes(errors=1)
    result = project.run()
    result.assert_outcomes(errors=1)
    assert project.requests == 0
    result.stdout.fnmatch_lines([f"*{why}*from the start with: pytest test_it.py::test_it --llm-mode=record"])
    project.run("--llm-mode=record").assert_outcomes(passed=1)
    project.replay().assert_outcomes(passed=1)


@pytest.mark.usefixtures("conversations")
def test_compared_models_each_get_a_conversation(project, provider):
    project.tests(CHAT)
    models = ("--llm-model=openai:a", "--llm-model=openai:b")
    project.run(*models).assert_outcomes(passed=2)
    assert len({seen.body["conversation"] for seen in provider.seen if seen.request}) == 2
    project.replay(*models).assert_outcomes(passed=2)


def test_an_expired_response_is_explained(project, provider):
    provider.default = response("ok")
    project.tests("""
        import openai
        def test_it(trace):
            create = openai.OpenAI().responses.create
            create(model="m", input="Thanks", previous_response_id=create(model="m", input="Hi").id)
    """)
    project.run()
    project.edit("Thanks", "Thank you")
    provider.default = not_found("resp_first", 400)
    result = project.run()
    result.assert_outcomes(errors=1)
    result.stdout.fnmatch_lines(["*no longer has resp_first*pytest test_it.py::test_it --llm-mode=record"])
    provider.default = not_found("gpt-9")
    assert "no longer has" not in project.run().text


def test_a_fixtures_upload_replays_and_its_expiry_is_not_recorded_as_an_answer(project, provider):
    provider.default = Raw({"id": "file-Kq81xz", "object": "file"})
    project.tests("""
        import openai
        @pytest.fixture(scope="module")
        def upload():
            return openai.OpenAI().files.create(file=("terms.pdf", b"%PDF"), purpose="user_data").id
        def test_it(trace, upload):
            assert upload == "file-Kq81xz"
    """)
    project.run().assert_outcomes(passed=1)
    project.replay().assert_outcomes(passed=1)
    recorded = project.snapshot()
    project.edit('assert upload == "file-Kq81xz"', "openai.OpenAI().files.retrieve(upload)")
    provider.default = not_found("it")
    result = project.run()
    result.assert_outcomes(errors=1)
    assert "no longer has file-Kq81xz" in result.text
    assert project.snapshot() == recorded


def test_geminis_upload_in_two_steps_replays(project, provider):
    pytest.importorskip("google.genai")
    provider.script(
        Raw({}, headers={"x-goog-upload-url": f"{provider.url}/upload/v1beta/files?upload_id=u1"}),
        Raw(
            {"file": {"name": "files/abc1", "uri": "https://x.test/files/abc1", "mimeType": "text/plain"}},
            headers={"x-goog-upload-status": "final"},
        ),
    )
    project.tests("""
        from google import genai
        def test_it(trace, tmp_path):
            (tmp_path / "terms.txt").write_text("No refunds.")
            client = genai.Client()
            upload = client.files.upload(file=tmp_path / "terms.txt")
            assert client.models.generate_content(model="gemini-2.5-flash", contents=[upload, "Refunds?"]).text
    """)
    project.run(fresh_process=True).assert_outcomes(passed=1)
    project.replay(fresh_process=True).assert_outcomes(passed=1)


BACKGROUND = """
    import openai
    def test_it(trace):
        client = openai.OpenAI()
        with Budget(usd=1) as budget:
            made = client.responses.create(model="gpt-5-mini", input="Hi", background=True)
            while made.status in ("queued", "in_progress"):
                made = client.responses.retrieve(made.id)
        assert (trace.final_text, len(trace.calls), trace.tool_calls) == ("Done.", 1, [])
        assert (budget.used_tokens, trace.cost) == (1500, pytest.approx(0.00125))
"""


def test_a_background_response_is_completed_by_its_last_poll(project, provider):
    provider.script(response(status="queued"), *[response(status="in_progress")] * 2, response("Done."))
    project.tests(BACKGROUND)
    project.run().assert_outcomes(passed=1)
    assert project.record["totals"]["spent_usd"] == pytest.approx(0.00125)
    project.replay().assert_outcomes(passed=1)


def test_a_background_response_counts_toward_the_runs_budget(project, provider):
    provider.default = lambda seen: response(status="queued") if seen.request else response("Done.")
    project.tests(
        BACKGROUND.replace("def test_it(trace)", "@pytest.mark.parametrize('n', range(2))\n    def test_it(trace, n)")
    )
    project.run("--llm-budget=0.00125").assert_outcomes(passed=1, errors=1)


def test_a_background_response_that_fails_is_an_error_and_is_asked_for_again(project, provider):
    provider.script(response(status="queued"), response(status="failed"))
    provider.script(response(status="queued", name="resp_next"), response("Done.", name="resp_next"))
    project.tests(BACKGROUND)
    project.run().assert_outcomes(errors=1)
    project.run().assert_outcomes(passed=1)
    project.replay().assert_outcomes(passed=1)


def test_a_background_response_that_never_comes_is_doubted(project, provider):
    provider.default = response(status="queued")
    project.tests("""
        import openai
        def test_it(trace):
            client = openai.OpenAI()
            client.responses.retrieve(client.responses.create(model="m", input="Hi", background=True).id)
    """)
    assert "had not come when the test ended" in project.run().text
    project.replay("--llm-strict").assert_outcomes(errors=1)


@pytest.mark.usefixtures("conversations")
def test_conversations_on_the_default_model_and_on_a_flagged_one_keep_apart(project):
    project.tests(CHAT)
    for flags in ([], ["--llm-model=openai:a"]):
        project.run(*flags).assert_outcomes(passed=1)
    for flags in ([], ["--llm-model=openai:a"]):
        project.replay(*flags).assert_outcomes(passed=1)


def test_an_edited_upload_shows_even_where_its_id_looks_like_a_uuid(project, provider):
    provider.default = lambda seen: "ok" if seen.request else Raw({"id": f"file-{uuid.uuid4().hex}"})
    project.tests("""
        import openai
        def test_it(llm):
            upload = openai.OpenAI().files.create(file=("terms.txt", b"No refunds"), purpose="user_data")
            llm.complete(messages=[{"role": "user", "content": [{"type": "file", "file": {"file_id": upload.id}}]}])
    """)
    project.run()
    project.replay(fresh_process=True).assert_outcomes(passed=1)
    project.edit("No refunds", "Refunds")
    missed = project.replay().text
    assert "the file has changed" in missed
    assert "llm_ignore" not in missed
    project.run(fresh_process=True).assert_outcomes(passed=1)
    assert project.requests == 2
