import runpy
from pathlib import Path

SOURCE = Path(__file__).with_name("own_code.py")
OWN_CODE = runpy.run_path(str(SOURCE))

LOOPS = """
    import contextlib, itertools
    from test_it import AWAITED, BLOCKING, PATHS
    @contextlib.contextmanager
    def stopped():
        with pytest.raises(BudgetExceeded, match=r"by the agent 'desk' would pass Budget.calls=1"):
            with Budget(calls=1), step(agent="desk"):
                yield
    @pytest.mark.llm
    @pytest.mark.parametrize("name", AWAITED)
    async def test_awaited(name):
        with stopped():
            for _ in range(3): await PATHS[name]()
    @pytest.mark.llm
    @pytest.mark.parametrize("name", BLOCKING)
    def test_blocking(name):
        with stopped():
            for _ in range(3): PATHS[name]()
"""
MOCKED = """
    from test_it import scripted, test_awaited, test_blocking
    @pytest.fixture(autouse=True)
    def mocked():
        with mock_llm(scripted):
            yield
"""
KEYED = {
    "openai_chat-sync": "OPENAI_API_KEY",
    "azure": "AZURE_OPENAI_API_KEY",
    "anthropic_messages-astream": "ANTHROPIC_API_KEY",
    "google_genai-sync": "GEMINI_API_KEY",
    "langchain-chat-sync": "OPENAI_API_KEY",
    "langchain-anthropic-async": "ANTHROPIC_API_KEY",
    "langchain-google-sync": "GOOGLE_API_KEY",
    "pydantic_ai-anthropic-async": "ANTHROPIC_API_KEY",
    "pydantic_ai-google-async": "GOOGLE_API_KEY",
    "agents_sdk-responses-async": "OPENAI_API_KEY",
    "litellm_completion-openai-sync": "OPENAI_API_KEY",
}
MISSING = f"""
    from test_it import PATHS
    @pytest.mark.llm
    @pytest.mark.parametrize("name", {list(KEYED)})
    async def test_missing(name): await PATHS[name]()
"""


def calls_of(project, module):
    tests = [test for test in project.record["tests"] if test["id"].startswith(module)]
    return [call for test in tests for trial in test["trials"] for call in trial["calls"]]


def test_every_sdk_records_keeps_to_a_budget_replays_and_reads_a_mock(project, provider, forget_keys):
    """It is one test because importing the SDKs takes half a minute in each process."""
    paths = len(OWN_CODE["PATHS"])
    project.write("test_it.py", SOURCE.read_text(encoding="utf-8"))
    project.tests(LOOPS, "test_loops.py")
    project.tests(MOCKED, "test_mocked.py")
    provider.default = lambda seen: OWN_CODE["scripted"](seen.request)

    project.run("test_it.py", "test_loops.py", fresh_process=True).assert_outcomes(passed=2 * paths)
    live, stopped = calls_of(project, "test_it"), calls_of(project, "test_loops")
    assert project.record["totals"]["live_calls"] == project.requests == len(live) + len(stopped)
    assert len(stopped) == paths
    assert "secret-0123456789" not in project.stored_text()

    forget_keys()
    recorded = project.snapshot()
    project.replay("test_it.py", "test_mocked.py", fresh_process=True).assert_outcomes(passed=2 * paths)
    replayed = calls_of(project, "test_it")
    assert [(call["source"], call["usage"]) for call in replayed] == [("replayed", call["usage"]) for call in live]
    assert {call["source"] for call in calls_of(project, "test_mocked")} == {"mocked"}
    assert project.snapshot() == recorded

    project.tests(MISSING, "test_missing.py")
    project.run("test_it.py", "test_missing.py", fresh_process=True).assert_outcomes(passed=paths, errors=len(KEYED))
    assert (project.requests, project.snapshot()) == (0, recorded)
    for test in project.record["tests"][paths:]:
        assert f"no API key to make it with. Set {KEYED[test['id'].split('[')[1][:-1]]}." in str(test["trials"])
