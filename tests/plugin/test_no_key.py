"""Plain `pytest` with no API key: recordings replay, only a miss asks for a key, and a key that comes later wins."""

import os

import pytest
from support.provider import fault

KEY = "sk-from-the-file-0123456789"
APP = """
    import openai, os
    {before}
    client = openai.OpenAI({arguments})
    {after}
    def ask(text):
        return client.chat.completions.create(model="gpt-5-mini", messages=[dict(role="user", content=text)])
"""
TESTS = """
    import app
    @pytest.mark.llm
    def test_it(): app.ask("Hi")
"""
LOAD = "import dotenv; dotenv.load_dotenv('.env')"
SETTINGS = "from settings import Settings; settings = Settings()"


@pytest.fixture
def recorded(project, forget_keys, monkeypatch):
    """A project whose one test was recorded by someone who had keys."""
    project.write(
        "settings.py",
        """
        from pydantic import SecretStr
        from pydantic_settings import BaseSettings
        class Settings(BaseSettings, env_file=".env"):
            openai_api_key: SecretStr
        """,
    )
    app(project)
    project.tests(TESTS)
    project.run().assert_outcomes(passed=1)
    forget_keys()
    monkeypatch.setenv("ANTHROPIC_CONFIG_DIR", str(project.path / "anthropic"))
    yield project
    forget_keys()


def app(project, before="", arguments="", after=""):
    project.write("app.py", APP.format(before=before, arguments=arguments, after=after))


def authorization(provider):
    return provider.seen[-1].headers.get("authorization")


@pytest.mark.parametrize(
    ("before", "arguments"),
    [
        ("", ""),
        ("", "api_key=os.environ['OPENAI_API_KEY']"),
        ("", "api_key=os.environ['GROQ_API_KEY']"),
        ("assert os.getenv('OPENAI_API_KEY') and 'OPENAI_API_KEY' in os.environ", ""),
        ("os.environ['OPENAI_API_KEY'] = ''", ""),
        ("os.environ['OPENAI_API_KEY'] = ''", "api_key=os.environ['OPENAI_API_KEY']"),
    ],
)
def test_recordings_replay_however_the_key_is_read(recorded, before, arguments):
    app(recorded, before, arguments)
    recorded.run().assert_outcomes(passed=1, warnings=0)
    assert (recorded.requests, type(os.environ)) == (0, os._Environ)


def test_a_conftest_above_the_recordings_can_build_clients_under_xdist(recorded):
    app(recorded, SETTINGS, "api_key=settings.openai_api_key.get_secret_value()", "import anthropic")
    recorded.write("conftest.py", "import app\nassert app.anthropic.Anthropic().api_key")
    (recorded.path / "a/b").mkdir(parents=True)
    for name in ("test_it.py", ".trialrun"):
        (recorded.path / name).rename(recorded.path / "a/b" / name)
    recorded.run("-n", "1").assert_outcomes(passed=1)
    assert recorded.requests == 0


def test_a_miss_names_the_variable_and_the_request_once_and_the_rest_replay(recorded):
    recorded.tests(
        """
        import anthropic, app, httpx2
        def counting(sent): return httpx2.Client(event_hooks={"request": [sent.append]})
        @pytest.mark.llm
        def test_openai():
            app.client = app.client.copy(http_client=counting(sent := []))
            with pytest.raises(Exception): app.ask("Something new")
            print("ATTEMPTS", len(sent))
        @pytest.mark.llm
        def test_anthropic():
            client = anthropic.Anthropic(http_client=counting(sent := []))
            with pytest.raises(Exception):
                client.messages.create(model="claude", max_tokens=9, messages=[dict(role="user", content="Other")])
            print("ATTEMPTS", len(sent))
        @pytest.mark.llm
        def test_model(): Model(api_key=os.environ["GROQ_API_KEY"]).complete("Hi")
        """,
        "test_a_miss.py",
    )
    result = recorded.run()
    result.assert_outcomes(passed=1, errors=3)
    result.stdout.fnmatch_lines(
        [
            "*CassetteMiss: A request to gpt-5-mini isn't recorded, and there is no API key *. Set OPENAI_API_KEY.",
            "*Its last message: 'Something new'",
            "ATTEMPTS 1",
            "*CassetteMiss: A request to claude isn't recorded*Set ANTHROPIC_API_KEY.",
            "ATTEMPTS 1",
            "*not recorded and there is no API key*Set GROQ_API_KEY*",
        ]
    )
    assert recorded.requests == 0


@pytest.mark.parametrize(
    ("before", "arguments", "after"),
    [
        (LOAD, "", ""),
        ("", "", LOAD),
        ("openai.OpenAI(); " + LOAD, "api_key=os.environ['OPENAI_API_KEY']", ""),
        ("", "api_key=os.environ['OPENAI_API_KEY']", LOAD),
        ("if not os.getenv('OPENAI_API_KEY'): " + LOAD, "", ""),
        ("os.environ['OPENAI_API_KEY'] = os.environ['OPENAI_API_KEY']", "", LOAD),
        ("", "", f"os.environ.setdefault('OPENAI_API_KEY', {KEY!r})"),
        (SETTINGS, "api_key=settings.openai_api_key.get_secret_value()", ""),
        ("", "", SETTINGS),
    ],
)
def test_a_key_from_a_file_wins_before_or_after_the_client_is_built(recorded, provider, before, arguments, after):
    recorded.write(".env", f"OPENAI_API_KEY={KEY}")
    app(recorded, before, arguments, after)
    recorded.edit("Hi", "Something new")
    recorded.tests("import app\ndef test_unmarked(): app.ask('Live')", "test_other.py")
    provider.default = f"Your key is {KEY}."
    recorded.run(fresh_process=SETTINGS in (before, after)).assert_outcomes(passed=2)
    assert [seen.headers["authorization"] for seen in provider.seen[1:]] == [f"Bearer {KEY}"] * 2
    assert KEY not in recorded.stored_text()


def test_one_key_of_two_replays_the_other_provider_and_chooses_as_before(recorded, provider, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    recorded.tests(
        """
        chosen = "openai:gpt-5-mini" if os.getenv("OPENAI_API_KEY") else "anthropic:claude"
        @pytest.mark.llm
        def test_new(): Model(chosen).complete("Hi")
        """,
        "test_new.py",
    )
    recorded.run().assert_outcomes(passed=2)
    assert [seen.headers["x-api-key"] for seen in provider.seen[1:]] == [KEY]


def test_with_no_key_the_application_chooses_the_provider_that_was_recorded(recorded):
    names = ("ANTHROPIC_API_KEY", "AZURE_OPENAI_API_KEY", "OPENAI_API_KEY", "GROQ_API_KEY")
    app(recorded, f"assert [name for name in {names} if os.getenv(name)] == ['OPENAI_API_KEY']")
    recorded.run().assert_outcomes(passed=1)


def test_skips_other_tests_and_child_processes_see_no_key(recorded):
    app(recorded, after="has_key = bool(os.getenv('OPENAI_API_KEY')); os.environ['OPENAI_API_KEY'] = client.api_key")
    recorded.tests(
        """
        import app, openai, subprocess, sys
        @pytest.mark.skipif(not os.getenv("OPENAI_API_KEY"), reason="live")
        def test_asks_the_environment(): assert False
        @pytest.mark.skipif(not app.has_key, reason="needs a key")
        def test_asks_the_application(): app.ask("Live")
        @pytest.mark.skipif(False, reason="not on Windows")
        def test_skips_for_another_reason(): app.ask("Live")
        def test_unrelated():
            with pytest.raises(openai.OpenAIError): openai.OpenAI()
        @pytest.mark.llm
        def test_child():
            assert openai.OpenAI() and os.getenv("OPENAI_API_KEY", "default") == "default"
            for env in (None, os.environ, os.environ.copy(), {**os.environ}):
                subprocess.run([sys.executable, "-c", "import os; assert 'OPENAI_API_KEY' not in os.environ"], env=env, check=True)
        @pytest.mark.llm
        def test_deletes_the_key(monkeypatch):
            monkeypatch.delenv("OPENAI_API_KEY", raising=False)
            with pytest.raises(openai.OpenAIError): openai.OpenAI()
        """,  # noqa: E501
        "test_a_live.py",
    )
    result = recorded.run()
    result.assert_outcomes(passed=4, skipped=2, failed=1)
    assert "trialrun has no API key for this request. Set OPENAI_API_KEY." in result.text
    assert recorded.requests == 0


@pytest.mark.parametrize(
    ("conftest", "key"),
    [
        ("if 'OPENAI_API_KEY' not in os.environ:\n    os.environ['OPENAI_API_KEY'] = 'ours'", "ours"),
        ("for name in ['OPENAI_API_KEY']:\n    if not os.getenv(name): os.environ[name] = 'ours'", "ours"),
        ("os.environ['OPENAI_API_KEY'] = os.getenv('OPENAI_API_KEY') or 'ours'", "ours"),
        ("os.environ['OPENAI_API_KEY'] = os.getenv('OPENAI_API_KEY') or os.getenv('GATEWAY_KEY')", "ours"),
        ("if not os.getenv('OPENAI_API_KEY'):\n    import dotenv\n    dotenv.load_dotenv('dev.env')", "ours"),
        ("if 'OPENAI_API_KEY' in os.environ:\n    del os.environ['OPENAI_API_KEY']", None),
        ("if os.getenv('OPENAI_API_KEY'):\n    os.environ.pop('OPENAI_API_KEY')", None),
    ],
)
def test_a_conftest_may_supply_a_missing_key_or_remove_one(recorded, monkeypatch, conftest, key):
    monkeypatch.setenv("GATEWAY_KEY", "ours")
    recorded.write("dev.env", "OPENAI_API_KEY=ours")
    recorded.write("conftest.py", f"import os\n{conftest}")
    recorded.tests(f"def test_unrelated(): assert os.getenv('OPENAI_API_KEY') == {key!r}", "test_other.py")
    recorded.run().assert_outcomes(passed=2)


def test_a_check_for_a_key_beside_other_settings_still_gets_a_placeholder(recorded):
    check = "assert os.getenv('OPENAI_API_KEY') or os.getenv('OTHER_KEY'); os.environ['OPENAI_LOG'] = ''"
    app(recorded, f"{LOAD}\n    {check}")
    recorded.run().assert_outcomes(passed=1)


@pytest.mark.parametrize(
    ("conftest", "skipped"),
    [
        ("collect_ignore = [] if os.getenv('OPENAI_API_KEY') else ['test_live.py']", 0),
        (
            "def pytest_collection_modifyitems(items):\n"
            "    if not os.getenv('OPENAI_API_KEY'): items[-1].add_marker(pytest.mark.skip)",
            1,
        ),
    ],
    ids=["ignored", "marked"],
)
def test_a_conftest_may_leave_out_the_tests_that_need_a_key(recorded, conftest, skipped):
    recorded.write("conftest.py", f"import os, pytest\n{conftest}")
    recorded.tests("def test_live(): assert False", "test_live.py")
    recorded.run().assert_outcomes(passed=1, skipped=skipped)


def test_another_test_that_fails_is_told_of_a_placeholder_kept_since_import(recorded):
    app(recorded, after="is_offline = not os.getenv('OPENAI_API_KEY')")
    recorded.tests("import app\ndef test_offline(): assert app.is_offline", "test_other.py")
    assert recorded.run().text.count("app.py got a placeholder for it at import") == 1


def test_a_server_that_wants_no_key_gets_none_and_one_that_does_stops_no_replay(recorded, provider):
    app(recorded, arguments="api_key=os.getenv('OPENAI_API_KEY')")
    recorded.tests("import app\n@pytest.mark.llm\ndef test_new(): app.ask('New')", "test_a_new.py")
    provider.script(fault(401))
    result = recorded.run()
    result.assert_outcomes(passed=1, errors=1)
    assert ("Set OPENAI_API_KEY." in result.text, recorded.requests) == (True, 1)
    recorded.run().assert_outcomes(passed=2)
    assert (recorded.requests, authorization(provider)) == (1, None)


def test_no_placeholder_with_the_flag_or_without_recordings(recorded):
    assert "Missing credentials" in recorded.run("--llm-mode=auto").text
    recorded.cassettes[0].unlink()
    assert "Missing credentials" in recorded.run().text
