import runpy
from pathlib import Path

import pytest

SOURCE = Path(__file__).with_name("own_code.py")
OWN_CODE = runpy.run_path(str(SOURCE))


@pytest.fixture
def suite(project):
    project.write("test_it.py", SOURCE.read_text(encoding="utf-8"))
    return project


def test_every_sdk_records_then_replays_with_no_request_and_no_key(suite, provider, forget_keys):
    provider.default = lambda seen: OWN_CODE["scripted"](seen.request)
    suite.run(fresh_process=True).assert_outcomes(passed=len(OWN_CODE["PATHS"]))
    live = suite.record["totals"]
    assert live["live_calls"] == suite.requests
    assert "secret-0123456789" not in suite.stored_text()
    forget_keys()
    suite.replay(fresh_process=True).assert_outcomes(passed=len(OWN_CODE["PATHS"]))
    assert suite.record["totals"]["replayed_calls"] == live["calls"]
    assert suite.record["totals"]["input_tokens"] == live["input_tokens"]


def test_every_sdk_reads_what_the_mock_writes(suite, forget_keys):
    forget_keys()
    suite.write(
        "conftest.py",
        """
        import pytest, trialrun
        @pytest.fixture(autouse=True)
        def mocked(request):
            with trialrun.mock_llm(request.module.scripted):
                yield
        """,
    )
    suite.run(fresh_process=True).assert_outcomes(passed=len(OWN_CODE["PATHS"]))
    assert (suite.requests, suite.cassettes) == (0, [])


def test_a_looping_agent_on_every_sdk_stops_with_the_limit_and_its_name(suite, provider):
    provider.default = lambda seen: OWN_CODE["scripted"](seen.request)
    suite.tests(
        """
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
        """,
        "test_loops.py",
    )
    suite.run("test_loops.py", fresh_process=True).assert_outcomes(passed=len(OWN_CODE["PATHS"]))
    assert suite.requests == len(OWN_CODE["PATHS"])
