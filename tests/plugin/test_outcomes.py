import csv
import threading

import pytest
from support.provider import Raw, chat_chunk, event_stream, fault

ASK = """
    import openai
    def ask(model="m", text="hi", **options):
        client = openai.OpenAI(max_retries=0)
        return client.chat.completions.create(model=model, messages=[{"role": "user", "content": text}], **options)
"""


def test_every_report_agrees_with_pytest(project, provider):
    provider.default = lambda seen: fault(400) if seen.last_text == "bad" else "fine"
    project.tests("""
        @pytest.fixture
        def broken(): raise RuntimeError
        class TestIt:
            def test_pass(self, llm): llm.complete("ok")
            def test_assert(self, llm): assert llm.complete("ok") == "other"
            def test_fail(self, llm): pytest.fail("no")
            def test_crash(self, llm): raise KeyError("k")
            def test_parse(self, llm): llm.complete("ok", returns=int)
            def test_skip(self, llm): pytest.skip()
            def test_xfail(self, llm): pytest.xfail("known")
            def test_error(self, llm): llm.complete("bad")
            def test_setup(self, llm, broken): pass
        def test_unrelated(): pass
    """)
    result = project.run("--junitxml=junit.xml", "--llm-html=new/r.html", "--llm-markdown=r.md", "--llm-csv=r.csv")
    result.assert_outcomes(passed=2, failed=4, skipped=1, xfailed=1, errors=2)
    page, comment, table = ((project.path / name).read_text("utf-8-sig") for name in ("new/r.html", "r.md", "r.csv"))
    assert "9 llm tests: 4 failed, 2 errored, 1 passed, 1 xfailed, 1 skipped." in page
    assert "4 failed, 2 errored, 1 passed, 1 xfailed, 1 skipped\n" in comment
    rows = csv.DictReader(table.splitlines(keepends=True))
    assert [row["outcome"] for row in rows] == [test["outcome"] for test in project.record["tests"]]
    outcomes = {test["id"].rpartition("::")[2]: test["outcome"] for test in project.record["tests"]}
    assert outcomes == {
        "test_pass": "passed",
        **dict.fromkeys(["test_assert", "test_fail", "test_crash", "test_parse"], "failed"),
        **dict.fromkeys(["test_skip", "test_xfail"], "skipped"),
        **dict.fromkeys(["test_error", "test_setup"], "error"),
    }
    tags = {"passed": [], "failed": ["failure"], "skipped": ["skipped"], "error": ["error"]}
    assert project.junit() == {name: tags[outcome] for name, outcome in outcomes.items()} | {"test_unrelated": []}
    assert 'errors="2" failures="4" skipped="2" tests="10"' in (project.path / "junit.xml").read_text()
    errored = project.record["tests"][7]
    assert (errored["trials_errored"], errored["trials_failed"], errored["score"]) == (1, 0, None)


@pytest.mark.parametrize(
    "handling",
    ["pass", "raise", "raise RuntimeError('wrapped')", "assert False", "pytest.skip()", "pytest.xfail()"],
)
@pytest.mark.parametrize("mark", ["", "@pytest.mark.xfail"])
def test_an_error_is_never_green_whatever_the_test_does_with_it(project, provider, handling, mark):
    provider.default = fault(503, "down for lunch")
    project.tests(f"""{ASK}
    {mark}
    @pytest.mark.llm
    def test_it():
        try:
            ask()
        except Exception:
            {handling}
    """)
    result = project.run()
    result.assert_outcomes(errors=1)
    assert result.ret == 75
    assert "down for lunch" in result.text
    missed = project.replay()
    missed.assert_outcomes(errors=1)
    assert missed.ret == 1
    assert "CassetteMiss" in missed.text


def test_an_error_in_a_plain_thread_or_a_unittest_case_counts(project):
    project.tests("""
        import contextlib, threading, unittest
        def swallow():
            with contextlib.suppress(Exception):
                Model().complete("hi")
        @pytest.mark.llm
        def test_thread():
            thread = threading.Thread(target=swallow)
            thread.start(), thread.join()
        @pytest.mark.llm
        class TestOld(unittest.TestCase):
            def test_swallowed(self): swallow()
            def test_raised(self): Model().complete("hi")
        @pytest.fixture
        def late():
            yield
            swallow()
        def test_teardown(llm, late): pass
    """)
    project.replay().assert_outcomes(errors=4, passed=1)
    assert project.record["totals"]["errors"] == 4


@pytest.mark.parametrize(("status", "exit_status"), [(408, 75), (429, 75), (500, 75), (529, 75), (400, 1), (401, 1)])
def test_exit_status_tells_an_outage_from_other_errors(project, provider, status, exit_status):
    provider.default = fault(status)
    project.tests("def test_it(llm): llm.complete('hi')")
    assert project.run().ret == exit_status
    assert project.cassettes == []


def test_a_dead_network_is_an_outage(project, provider):
    provider.close()
    project.tests("@pytest.mark.llm\ndef test_it(): Model(retries=0).complete('hi')")
    assert project.run().ret == 75


def test_an_outage_beside_any_failure_exits_1(project, provider):
    provider.default = fault(503)
    project.tests("def test_it(llm): llm.complete('hi')\ndef test_unrelated(): assert False")
    assert project.run().ret == 1


@pytest.mark.parametrize(
    ("second", "outcome"),
    [("ask()", "passed"), ("ask(model='backup')", "passed"), ("ask(text='unrelated')", "errors")],
)
def test_only_a_retry_or_a_fallback_clears_a_provider_error(project, provider, second, outcome):
    provider.script(fault(500))
    project.tests(f"""{ASK}
    @pytest.mark.llm
    def test_it(trace):
        with pytest.raises(openai.InternalServerError):
            ask()
        {second}
        assert len(trace.calls) == 1
    """)
    result = project.run()
    result.assert_outcomes(**{outcome: 1})
    assert project.record["totals"]["live_calls"] == project.requests == 2
    assert ("m never answered" in result.text) == ("backup" in second)


def test_a_fault_in_the_client_is_no_outage(project):
    project.tests("""
        import httpx2
        class Stale(httpx2.HTTPTransport):
            def handle_request(self, request): raise RuntimeError("Event loop is closed")
        @pytest.mark.llm
        def test_it():
            url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
            httpx2.Client(transport=Stale()).post(url, json={"model": "m", "messages": []})
    """)
    result = project.run()
    result.assert_outcomes(errors=1)
    assert (result.ret, "on a second event loop" in result.text) == (1, True)


def test_a_trace_that_lacks_a_wider_fixtures_calls_cannot_show_a_tool_absent(project):
    project.tests("""
        @pytest.fixture(scope="module")
        def answer(): return Agent(tools=[refund]).run("hi")
        @pytest.fixture(scope="module")
        def greeting(): return Model().complete("hi")
        def refund() -> str: return "done"
        def test_it(answer, trace): assert "refund" not in trace.tool_names
        def test_with_no_tools_about(greeting, trace): assert "refund" not in trace.tool_names
    """)
    result = project.run()
    result.assert_outcomes(errors=1, passed=1)
    assert "The calls of the answer fixture are not in it" in result.text


def test_a_retried_call_replays_at_the_first_attempt(project, provider):
    provider.script(fault(429), fault(500))
    project.tests("def test_it(llm): llm.complete('hi')")
    project.run().assert_outcomes(passed=1)
    project.replay().assert_outcomes(passed=1)


def test_a_scripted_fault_is_no_error(project):
    project.tests("""
        def test_handled(llm):
            with mock_llm(ProviderError(status=429)), pytest.raises(ProviderError):
                llm.complete("hi")
        def test_unhandled(llm):
            with mock_llm(ProviderError(status=429)):
                llm.complete("hi")
    """)
    result = project.run()
    result.assert_outcomes(passed=1, failed=1)
    assert result.ret == 1


@pytest.mark.parametrize(
    "response",
    [
        event_stream(chat_chunk({"content": "Hel"})),
        event_stream(chat_chunk({"content": "Hel"}), {"error": {"message": "overloaded"}}, "[DONE]"),
        Raw({"error": {"message": "overloaded"}}),
    ],
    ids=["cut off", "error event", "error body"],
)
def test_a_200_without_a_whole_reply_is_an_error_and_is_not_kept(project, provider, response):
    provider.script(response)
    project.tests(f"""{ASK}
    @pytest.mark.llm
    def test_it():
        try:
            list(ask(stream=True))
        except openai.APIError:
            pass
    """)
    project.run().assert_outcomes(errors=1)
    assert project.cassettes == []


def test_a_stream_that_the_caller_drops_is_not_kept_and_warns(project):
    project.tests(f"""{ASK}
    @pytest.mark.llm
    def test_it():
        with ask(stream=True) as stream:
            next(stream)
    """)
    project.provider.script(event_stream(*[chat_chunk({"content": "x" * 1000})] * 300, "[DONE]"))
    result = project.run()
    assert "closed before its end" in result.text
    assert project.cassettes == []
    assert project.record["totals"]["spent_usd"] is None


@pytest.mark.parametrize(
    "body",
    [
        "assert ajudge('x', 'Is it fine?')",
        "assert not ajudge('x', 'Is it fine?')",
        "ajudge('x', 'Is it fine?')",
        "assert llm.acomplete('x') != ''",
    ],
)
def test_a_forgotten_await_is_an_error(project, body):
    project.tests(f"async def test_it(llm): {body}")
    result = project.run()
    result.assert_outcomes(errors=1)
    assert "was not awaited" in result.text


def test_an_unreadable_judge_is_an_error_under_not_and_is_not_kept(project, provider):
    provider.default = "Seems fine."
    project.tests("@pytest.mark.llm\ndef test_it(): assert not judge('x', 'Is it rude?', model='openai:j')")
    result = project.run()
    result.assert_outcomes(errors=1)
    assert "JudgeError" in result.text
    assert (project.requests, project.cassettes) == (2, [])


def test_a_judge_that_needed_asking_twice_replays_in_one_call(project, provider):
    provider.script("Hmm.", "PASS")
    project.tests("@pytest.mark.llm\ndef test_it(): assert judge('x', 'Is it fine?', model='openai:j')")
    project.run().assert_outcomes(passed=1)
    project.replay().assert_outcomes(passed=1)
    assert project.record["totals"]["calls"] == 1


def test_a_passing_test_with_no_model_call_warns(project):
    project.tests("@pytest.mark.llm\ndef test_it(): pass")
    assert "saw no model call" in project.run().text
    project.run("-Werror::trialrun.TrialrunWarning").assert_outcomes(failed=1)


def test_a_failed_check_explains_itself_in_full(project, provider):
    reason = "It blames the customer. " * 15 + "The end."
    provider.script({"reason": reason, "verdict": "FAIL"})
    project.tests("""
        def test_judge(llm): assert judge("Your \\x1b[2J fault", "Does it apologise?", model="openai:j")
        def test_unmarked(): assert contains("one\\nTWO", "two")
    """)
    result = project.run()
    assert reason in result.text
    assert "Criterion: Does it apologise?" in result.text
    assert "does not contain 'two' (it does in another letter case)" in result.text
    assert "\x1b[2J" not in result.text


@pytest.mark.parametrize(
    "afterwards",
    [
        "Model('openai:other').complete('hi', system='You moderate.')",
        "with mock_llm('canned'): llm.complete('hi', system='You answer.')",
    ],
)
def test_an_unrelated_or_mocked_reply_does_not_clear_an_outage(project, provider, afterwards):
    provider.script(*[fault(503)] * 5)
    project.tests(f"""
        def test_it(llm):
            with pytest.raises(ProviderError):
                llm.complete("hi", system="You answer.")
            {afterwards}
    """)
    assert project.run().ret == 75


def test_tool_calls_of_an_abandoned_stream_are_unknown(project, provider):
    provider.script(event_stream(chat_chunk({"content": "Let me"}), chat_chunk({"content": " see"})))
    project.tests(f"""{ASK}
    def test_it(trace):
        with ask(stream=True, tools=[{{"type": "function", "function": {{"name": "refund"}}}}]) as stream:
            next(iter(stream))
        assert "refund" not in trace.tool_names
    """)
    result = project.run()
    result.assert_outcomes(errors=1)
    assert "its tool calls are unknown" in result.text


def test_clearing_the_environment_does_not_end_replay_mode(project, monkeypatch):
    monkeypatch.setenv("CI", "true")
    project.tests("def test_it(llm, monkeypatch): monkeypatch.delenv('CI'); llm.complete('hi')")
    project.run().assert_outcomes(errors=1)
    assert project.requests == 0


def test_a_crash_that_cancels_a_call_is_a_failure_and_no_outage(project, provider):
    arrived, ended = threading.Event(), threading.Event()
    provider.default = lambda seen: (
        (arrived.set(), ended.wait(60), "late")[2] if seen.last_text == "slow" else str(arrived.wait(60))
    )
    project.tests("""
        import asyncio
        async def crash(llm):
            await llm.acomplete("quick"); raise KeyError("mine")
        async def test_it(llm):
            async with asyncio.TaskGroup() as group:
                group.create_task(llm.acomplete("slow")); group.create_task(crash(llm))
    """)
    result = project.run("--llm-mode=live")
    ended.set()
    result.assert_outcomes(failed=1)
    assert (result.ret, "KeyError: 'mine'" in result.text) == (1, True)


def test_an_async_method_that_unittest_would_drop_is_an_error(project):
    project.tests("""
        import functools, unittest
        pytestmark = pytest.mark.llm
        class TestPlain(unittest.TestCase):
            async def test_it(self): assert False
        class TestIsolated(unittest.IsolatedAsyncioTestCase):
            async def test_it(self): assert False
        def plain(function): return functools.wraps(function)(lambda: function())
        @plain
        async def test_decorated(): assert False, "it ran"
    """)
    result = project.run()
    result.assert_outcomes(errors=1, failed=2)
    assert "AssertionError: it ran" in result.text


@pytest.mark.skipif(pytest.version_tuple < (9,), reason="subtests came with pytest 9")
def test_subtests_neither_repeat_an_error_nor_skip_the_test(project, provider):
    provider.script(fault(400))
    project.tests("""
        def test_error(llm, subtests):
            with pytest.raises(ProviderError): llm.complete("bad")
            for _ in range(3):
                with subtests.test(): pass
        def test_skip(llm, subtests):
            with subtests.test(): pytest.skip()
            llm.complete("hi")
    """)
    assert project.run().parseoutcomes()["errors"] == 1
    assert [test["outcome"] for test in project.record["tests"]] == ["error", "passed"]


def test_what_an_interrupted_test_spent_is_counted(project):
    project.tests("def test_it(llm): llm.complete('hi'); raise KeyboardInterrupt")
    project.run(fresh_process=True)
    assert project.record["totals"]["live_calls"] == 1


def test_an_error_needs_no_terminal_plugin(project):
    project.tests("def test_it(llm): llm.complete('hi')")
    assert project.pytester.runpytest_inprocess("-pno:terminal", "-pno:asyncio", "--llm-mode=replay").ret == 1
