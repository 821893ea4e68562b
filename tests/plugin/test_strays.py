"""Calls that no llm test owns, and `llm_strict`."""

import signal
import threading

import pytest

UNMARKED = """
    import contextlib, httpx2, openai, requests
    USER = [{"role": "user", "content": "hi"}]
    def test_model():
        with contextlib.suppress(Exception):
            Model("openai:m").complete("hi")
    @pytest.mark.xfail
    def test_sdk():
        openai.OpenAI(max_retries=0).chat.completions.create(model="m", messages=USER)
    def test_requests():
        with contextlib.suppress(Exception):
            requests.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json={"model": "m", "messages": USER})
    def test_mocked():
        with mock_llm("hi"):
            Model("openai:m").complete("hi")
    def test_stubbed(monkeypatch):
        monkeypatch.setattr(httpx2.HTTPTransport, "handle_request", lambda *_: httpx2.Response(200, json={}))
        openai.OpenAI().chat.completions.create(model="m", messages=USER)
"""
LATE = """
    import contextlib, openai, threading
    go, threads = threading.Event(), []
    def later(llm):
        go.wait(30)
        with contextlib.suppress(Exception):
            llm.complete("a title")
        with contextlib.suppress(Exception):
            openai.OpenAI(max_retries=0).responses.create(model="m", input="a summary")
    def test_chat(llm):
        with mock_llm("hi"):
            llm.complete("hi")
        threads.append(threading.Thread(target=later, args=[llm]))
        threads[0].start()
    def test_next():
        go.set()
        threads[0].join()
"""


def test_under_replay_an_unmarked_live_call_is_counted_and_its_test_named(project):
    project.tests(UNMARKED)
    result = project.run("--llm-mode=replay", "--llm-json=run.json")
    result.assert_outcomes(passed=4, xpassed=1, warnings=3)
    assert project.requests == 3
    assert '"live_calls":3' in (project.path / "run.json").read_text().replace(" ", "")
    for name in ("model", "sdk", "requests"):
        assert f"It happened during test_it.py::test_{name}." in result.text
    project.run("--llm-mode=replay", "-Werror::trialrun.TrialrunWarning").assert_outcomes(passed=2, failed=3)


def test_llm_strict_refuses_it_and_fails_the_test_even_if_that_is_swallowed(project):
    project.tests(UNMARKED)
    project.ini(llm_strict="true")
    project.run().assert_outcomes(passed=4, xpassed=1, warnings=0)
    project.replay().assert_outcomes(passed=2, failed=3)


def test_a_call_at_import_is_not_laid_at_a_tests_door(project):
    project.tests("Model('openai:m').complete('hi')\ndef test_it(): pass")
    assert "It happened while tests were imported." in project.run("--llm-mode=replay").text


def test_a_thread_that_outlives_its_test_is_held_to_replay(project):
    project.tests(LATE)
    result = project.replay()
    result.assert_outcomes(passed=2, warnings=2)
    assert "a thread or task that outlived test_it.py::test_chat" in result.text
    project.replay("--llm-strict").assert_outcomes(passed=1, failed=1)
    project.run().assert_outcomes(passed=2, warnings=2)
    assert project.record["totals"]["live_calls"] == project.requests == 2


def test_so_is_one_that_outlives_the_run(project):
    project.tests(LATE + "\n    threading.Thread.kept = go, threads")
    try:
        project.replay("-k", "test_chat").assert_outcomes(passed=1)
        go, threads = threading.Thread.kept
    finally:
        del threading.Thread.kept
    go.set()
    threads[0].join()
    assert project.provider.seen == []


def test_its_call_is_a_doubt_for_the_llm_test_that_it_lands_in(project):
    project.tests(LATE.replace("test_next()", "test_next(trace)"))
    assert "so it counts toward this test" in project.run().text
    project.run("--llm-strict").assert_outcomes(passed=1, errors=1)


@pytest.mark.parametrize("jobs", [1, 4])
def test_a_task_that_outlives_its_test_is_a_doubt_for_the_one_that_it_lands_in(project, jobs):
    project.tests("""
        import asyncio
        go, tasks = asyncio.Event(), []
        async def later(llm):
            await go.wait()
            await llm.acomplete("a title")
        @pytest.mark.llm(overlap=True)
        @pytest.mark.parametrize("text", "ab")
        async def test_chat(llm, text):
            await asyncio.create_task(llm.acomplete(text))
            tasks.append(asyncio.create_task(later(llm)))
        async def test_next(trace):
            go.set()
            await asyncio.gather(*tasks)
    """)
    result = project.run(f"--llm-jobs={jobs}")
    result.assert_outcomes(passed=3)
    assert "task that outlived test_it.py::test_chat[a], so it counts toward this test" in result.text
    project.run(f"--llm-jobs={jobs}", "--llm-strict").assert_outcomes(passed=2, errors=1)


def test_a_worker_of_a_wider_scoped_fixture_serves_every_test(project):
    project.tests("""
        import queue, threading
        @pytest.fixture(scope="module")
        def ask():
            asked, said = queue.Queue(), queue.Queue()
            work = lambda: [said.put(Model().complete(text)) for text in iter(asked.get, None)]
            threading.Thread(target=work, daemon=True).start()
            yield lambda text: asked.put(text) or said.get(timeout=30)
            asked.put(None)
        @pytest.mark.llm
        @pytest.mark.parametrize("text", ["a", "b"])
        def test_it(ask, text):
            assert ask(text) == f"echo: {text}"
    """)
    project.run("--llm-strict").assert_outcomes(passed=2, warnings=0)


def test_under_llm_strict_an_llm_test_with_no_model_call_is_an_error(project):
    project.tests("""
        def test_idle(llm): pass
        def test_skipped(llm): pytest.skip()
        def test_mocked(llm):
            with mock_llm("hi"):
                llm.complete("hi")
    """)
    result = project.run("--llm-strict")
    result.assert_outcomes(passed=1, skipped=1, errors=1)
    assert "saw no model call" in result.text


@pytest.mark.skipif(not hasattr(signal, "SIGALRM"), reason="pytest-timeout would end the process")
def test_a_provider_that_hangs_past_pytest_timeout_is_an_error_and_a_counted_call(project, provider):
    over = threading.Event()
    provider.default = lambda seen: over.wait(60) and "late"
    project.tests("def test_it(llm): llm.complete('hi')")
    try:
        project.run("--timeout=4", plugins=["timeout"], fresh_process=True).assert_outcomes(errors=1)
    finally:
        over.set()
    assert project.record["totals"]["live_calls"] == 1
