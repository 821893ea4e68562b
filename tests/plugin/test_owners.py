"""Calls that belong to a fixture, to a named cassette, or to nobody."""

import pytest

from trialrun._runtime.credentials import PLACEHOLDER_KEY

SHARED = """
    @pytest.fixture(scope="{scope}")
    def topic():
        yield Model().complete("set up")
        Model().complete("tear down")
    class TestIt:
        def test_unmarked(self, topic): pass
        def test_a(self, topic, trace): assert (topic, trace.calls) == ("echo: set up", [])
        def test_b(self, topic, llm): llm.complete(topic)
"""


@pytest.mark.parametrize("scope", ["class", "module", "session"])
def test_a_wider_fixture_owns_its_calls_whichever_test_runs_first(project, scope):
    project.tests(SHARED.format(scope=scope))
    project.run().assert_outcomes(passed=3, warnings=0)
    assert project.record["totals"]["live_calls"] == project.requests == 3
    for name in ("test_unmarked", "test_a", "test_b"):
        project.replay("-k", name).assert_outcomes(passed=1)


def test_an_error_swallowed_in_a_fixture_is_an_error_of_every_test_on_it(project):
    project.tests("""
        @pytest.fixture(scope="module")
        def topic():
            try:
                return Model().complete("set up")
            except Exception:
                return "a default"
        def test_a(topic, llm): pass
        def test_b(topic, llm): pass
    """)
    project.replay().assert_outcomes(errors=2)


def test_a_named_cassette_owns_calls_at_import_and_in_a_lazy_cache(project, forget_keys):
    project.tests("""
        import functools, openai
        with cassette("at import"):
            VECTOR = openai.OpenAI().embeddings.create(model="text-embedding-3-small", input="x").data[0].embedding
        @functools.cache
        def index():
            with cassette("index"):
                return Model().complete("build")
        @pytest.mark.parametrize("n", "ab")
        def test_it(llm, n): llm.complete(index() + n)
    """)
    project.run().assert_outcomes(passed=2)
    assert project.record["totals"]["live_calls"] == project.requests == 4
    forget_keys()
    project.replay("test_it.py::test_it[b]").assert_outcomes(passed=1)
    project.edit('input="x"', 'input="y"')
    assert "CassetteMiss: at import sent a request" in project.replay().text


def test_replay_needs_no_key_for_a_client_built_in_a_conftest(project, forget_keys, monkeypatch):
    project.write("app.py", "import anthropic, openai\nclient, other = openai.OpenAI(), anthropic.Anthropic()")
    project.write("conftest.py", "import app")
    project.tests("""
        from app import client
        def ask(): client.chat.completions.create(model="m", messages=[{"role": "user", "content": "hi"}])
        @pytest.mark.llm
        def test_it(): ask()
        def test_unmarked(): ask()
    """)
    project.run().assert_outcomes(passed=2)
    forget_keys()
    monkeypatch.setenv("CI", "true")
    result = project.run(fresh_process=True)
    result.assert_outcomes(passed=1, failed=1)
    assert "its API key is the placeholder" in result.text
    assert project.requests == 0


def test_placeholder_keys_stay_out_of_unrelated_tests_and_of_the_projects_own_defaults(project, forget_keys):
    forget_keys()
    project.write(".env", "GROQ_API_KEY=from-dotenv")
    project.write(
        "conftest.py",
        """
        import dotenv, os
        os.environ.setdefault("XAI_API_KEY", "from-conftest")
        dotenv.load_dotenv(".env")
        """,
    )
    project.write(
        "test_other.py",
        """
        import os, pytest
        @pytest.mark.skipif(not os.environ.get("OPENAI_API_KEY"), reason="no key")
        def test_needs_a_key(): assert False
        def test_environment():
            assert "OPENAI_API_KEY" not in os.environ
            assert (os.environ["XAI_API_KEY"], os.environ["GROQ_API_KEY"]) == ("from-conftest", "from-dotenv")
        """,
    )
    project.tests(f"def test_it(llm): assert os.environ['OPENAI_API_KEY'] == {PLACEHOLDER_KEY!r}")
    project.replay(fresh_process=True).assert_outcomes(passed=2, skipped=1)


def test_a_missing_key_when_recording_points_to_replay(project, forget_keys):
    project.tests("""
        import openai
        @pytest.mark.llm
        def test_it(): openai.OpenAI().chat.completions.create(model="m", messages=[{"role": "user", "content": "x"}])
    """)
    project.run()
    forget_keys()
    assert "To run it from them with no API key, pass --llm-mode=replay" in project.run("--llm-mode=auto").text


def test_a_module_fixture_uses_the_modules_model(project, provider):
    project.tests("""
        pytestmark = pytest.mark.llm(model="openai:of-the-module")
        @pytest.fixture(scope="module")
        def reply(): return Model().complete("hi")
        @pytest.mark.llm(model="openai:of-the-test")
        def test_it(reply): pass
    """)
    project.run().assert_outcomes(passed=1)
    assert provider.seen[0].body["model"] == "of-the-module"
