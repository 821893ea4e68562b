import pytest

from trialrun import UsageError, cassette, mock_llm

ASK = """
    import httpx, respx
    URL = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    def reply(text):
        return httpx.Response(200, json={"choices": [{"message": {"role": "assistant", "content": text}}]})
    def ask(**client):
        sent = httpx.Client(**client).post(URL, json={"model": "m", "messages": [{"role": "user", "content": "hi"}]})
        return sent.json()["choices"][0]["message"]["content"]
"""


@pytest.mark.parametrize(
    "body",
    [
        "said = ask(transport=httpx.MockTransport(lambda request: reply('yes')))",
        "with respx.mock: respx.post(URL).mock(side_effect=[reply('yes')]); said = ask()",
        "monkeypatch.setattr(httpx.HTTPTransport, 'handle_request', lambda *_: reply('yes')); said = ask()",
    ],
)
def test_the_users_own_stub_is_traced_but_never_recorded(project, body):
    project.tests(f"""{ASK}
    def test_it(trace, monkeypatch):
        {body}
        assert said == trace.final_text == "y" + "es"
    """)
    project.run().assert_outcomes(passed=1)
    assert (project.cassettes, project.record["totals"]["mocked_calls"]) == ([], 1)
    if "monkeypatch" not in body:
        project.replay().assert_outcomes(passed=1)
    project.edit("reply('yes')", "reply('no')")
    project.run().assert_outcomes(failed=1)


def test_a_route_that_respx_lets_through_is_recorded(project):
    project.tests(f"""{ASK}
    def test_it(trace):
        with respx.mock:
            respx.post(URL).pass_through()
            assert ask() == "echo: hi"
    """)
    project.run().assert_outcomes(passed=1)
    project.replay().assert_outcomes(passed=1)


@pytest.mark.parametrize("block", [mock_llm, cassette])
def test_a_block_cannot_be_a_decorator(block):
    with pytest.raises(UsageError, match="not a decorator"):
        block("text")(lambda: None)
