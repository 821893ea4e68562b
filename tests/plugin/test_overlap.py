"""Overlap is proven by barriers in the fake provider, which open only when enough requests are in flight."""

import re
import signal
import subprocess
import sys
import threading
import types
import zlib

import pytest


class Crowd:
    """A provider that holds each request until `size` are in flight, and notes the most that ever were."""

    def __init__(self, provider, size, reply=lambda seen: f"echo: {seen.last_text}"):
        self.peak = self._now = 0
        self._size, self._reply = size, reply
        self._lock, self._full = threading.Lock(), threading.Event()
        provider.default = self._answer

    def _answer(self, seen):
        with self._lock:
            self._now += 1
            self.peak = max(self.peak, self._now)
            if self._now >= self._size:
                self._full.set()
        self._full.wait(20)
        # Later requests may answer first, and a stray extra one has time to show.
        threading.Event().wait(zlib.crc32(seen.last_text.encode()) % 30 / 1000)
        with self._lock:
            self._now -= 1
        return self._reply(seen)


STYLES = {"sync": ("def", "llm.complete"), "async": ("async def", "await llm.acomplete")}


@pytest.fixture(params=STYLES)
def write(request, project):
    define, ask = STYLES[request.param]
    return lambda source: project.tests(source.replace("DEF", define).replace("ASK", ask))


MIXED = """
    import logging, sys, warnings
    @pytest.fixture(scope="module")
    def shop(): yield "shop"
    @pytest.fixture
    def basket(shop, n, tmp_path, request, record_property):
        print("setting up", n); (tmp_path / "mine").mkdir()
        if n == 6: raise RuntimeError("no basket")
        if n == 7: pytest.skip("closed")
        yield [n]
        print("tearing down", n)
        record_property("closed", request.node.failed_call)
        assert n != 8
    CASES = [*range(10), pytest.param(10, marks=pytest.mark.skip), pytest.param(11, marks=pytest.mark.xfail), 12]
    class TestIt:
        @pytest.mark.llm(overlap=True)
        @pytest.mark.parametrize("n", CASES)
        DEF test_cases(self, llm, trace, basket, n, record_property):
            self.n = n
            print("before", n); logging.warning("logged %s", n); record_property("n", n)
            reply = ASK(f"case {n}")
            print("after", n, file=sys.stderr); warnings.warn(f"careful {n}")
            assert (basket, self.n, len(trace.calls)) == ([n], n, 1)
            if n == 4:
                with mock_llm("mocked"): assert ASK("x") == "mocked"
            assert contains(reply, "wrong" if n == 2 else "echo")
            assert {"n": n} != {"n": 11} and [n, 0] == [4 if n == 3 else n, 0]
    @pytest.mark.llm(runs=5, pass_rate=0.5)
    @pytest.mark.parametrize("word", ["yes", "no"])
    DEF test_trials(llm, word): assert ASK(word) == "echo: yes"
    @pytest.mark.llm(runs="auto")
    @pytest.mark.parametrize("word", ["yes", "no"])
    DEF test_auto(llm, word): assert ASK(word) == "echo: yes"
"""


def steady(text):
    return re.sub(
        r'0x[0-9a-f]+|(time|timestamp)="[^"]*"|in [\d.]+s.*|"(ms|id|check)": [^,\n]+|pytest-\d+\S*|\d+ s of this.*\n',
        "",
        text,
    )


def test_overlap_changes_no_verdict_output_or_recording(project, provider, write):
    write(MIXED)
    project.write(
        "conftest.py",
        "def pytest_runtest_makereport(item, call):\n    if call.when == 'call': item.failed_call = bool(call.excinfo)",
    )

    def everything(*flags):
        result = project.run("-rA", "-v", "--junitxml=junit.xml", *flags)
        stored = steady("".join(path.read_text(encoding="utf-8") for path in project.cassettes))
        for path in project.cassettes:
            path.unlink()
        return steady(result.text), steady((project.path / "junit.xml").read_text()), stored, project.requests

    serial = everything()
    assert "4 failed, 9 passed, 2 skipped, 1 xfailed" in serial[0]
    crowd = Crowd(provider, 4)
    for ours, theirs in zip(everything("--llm-jobs=4"), serial, strict=True):
        assert ours == theirs
    assert crowd.peak == 4


@pytest.mark.parametrize(("options", "peak", "requests"), [("runs=6", 6, 6), ("runs='auto'", 3, 3)])
def test_trials_overlap_and_none_is_paid_for_in_vain(project, provider, write, options, peak, requests):
    crowd = Crowd(provider, peak)
    write(f"@pytest.mark.llm({options})\nDEF test_it(llm): ASK('hi')")
    project.run("--llm-jobs=8").assert_outcomes(passed=1)
    assert (crowd.peak, project.requests) == (peak, requests)
    project.replay().assert_outcomes(passed=1)


def test_each_case_keeps_its_own_mock_budget_and_threads(project, provider, forget_keys):
    forget_keys()
    project.tests("""
        import openai, threading
        from concurrent.futures import ThreadPoolExecutor
        together, pool = threading.Barrier(4, timeout=20), ThreadPoolExecutor(1)
        @pytest.fixture
        def budget():
            with Budget(calls=2) as budget: yield budget
        def ask(): return openai.OpenAI().responses.create(model="m", input="hi").output_text
        @pytest.mark.llm(overlap=True)
        @pytest.mark.parametrize("n", "abcd")
        def test_it(trace, budget, n):
            with mock_llm(n, n):
                together.wait()
                thread = threading.Thread(target=ask); thread.start(); thread.join()
                assert pool.submit(ask).result() == n
            assert ([call.reply.text for call in trace.calls], budget.used_calls) == ([n, n], 2)
        def test_after(): assert "OPENAI_API_KEY" not in os.environ
    """)
    project.run("--llm-jobs=4").assert_outcomes(passed=5)


def test_async_fixtures_overlap_too(project, provider):
    crowd = Crowd(provider, 3)
    project.tests("""
        import anyio
        closed = []
        @pytest.fixture
        async def session(n):
            async with anyio.create_task_group(): yield n
            closed.append(n)
        @pytest.mark.llm(overlap=True)
        @pytest.mark.parametrize("n", "abc")
        async def test_it(llm, session, n): assert await llm.acomplete(session) == f"echo: {n}"
        def test_after(): assert closed == list("abc")
    """)
    project.run("--llm-jobs=3").assert_outcomes(passed=4)
    assert crowd.peak == 3


def test_a_stop_starts_no_more_calls_and_loses_no_reply(project, provider, write):
    Crowd(provider, 3)
    write("""
        import pathlib
        @pytest.fixture
        def lock(n):
            pathlib.Path(f"{n}.lock").touch(); yield; pathlib.Path(f"{n}.lock").unlink()
        @pytest.mark.llm(overlap=True)
        @pytest.mark.parametrize("n", range(50))
        DEF test_it(llm, lock, n):
            for turn in range(1 if n == 0 else 200): ASK(f"{n} {turn}")
            assert n != 0
    """)
    project.run("--llm-jobs=3", "-x").assert_outcomes(failed=1)
    assert project.record["totals"]["live_calls"] == len(project.entries) == project.requests < 200
    assert list(project.path.glob("*.lock")) == []
    assert len(project.run("--llm-jobs=3", "--lf").parseoutcomes()) <= 2
    assert [test["id"] for test in project.record["tests"]] == ["test_it.py::test_it[0]"]


FIXTURES = """
    import sqlite3
    from unittest import mock
    STORE, ROWS = [], [[]]
    @pytest.fixture
    def clean(): STORE.clear()
    @pytest.fixture
    def for_module(request): request.module.prompt = 1
    @pytest.fixture(params="x")
    def basket(request, tmp_path, catalogue): return [request.param, catalogue["pan"]]
    @pytest.fixture(scope="module")
    def catalogue(): return {"pan": 1}
    @pytest.fixture(scope="module")
    def db(): return {"main": sqlite3.connect(":memory:")}
    @pytest.fixture(scope="class")
    def patched():
        with mock.patch("os.altsep"): yield
    @pytest.fixture(scope="class")
    def scripted():
        with mock_llm("a", "b"): yield
    pytestmark = [pytest.mark.parametrize("n", "ab"), pytest.mark.llm(MARKER)]
    def test_plain(llm, n, basket): basket.append(llm.complete(n))
    @cases([{"turns": []}])
    def test_own_case(llm, n, case): case["turns"].append(llm.complete(n))
    @pytest.mark.parametrize("row", ROWS)
    def test_parameter(llm, n, row): row.append(llm.complete(n))
    def test_monkeypatch(llm, n, monkeypatch): llm.complete(n)
    def test_request(llm, n, request): llm.complete(request.node.name)
    def test_clean(llm, n, clean): llm.complete(n)
    def test_for_module(llm, n, for_module): llm.complete(n)
    def test_wide_value(llm, n, catalogue): catalogue["said"] = llm.complete(n)
    def test_capsys(llm, n, capsys): llm.complete(n)
    def test_db(llm, n, db): db["main"].execute("select 1")
    @pytest.mark.llm(serial=True)
    def test_serial(llm, n): llm.complete(n)
    class TestPatched:
        def test_wide_patch(self, llm, n, patched): llm.complete(n)
    class TestScripted:
        def test_wide_mock(self, llm, n, scripted): pass
    class TestMethods:
        def setup_method(self): self.said = []
        def use(self, prompt): os.prompt = prompt
        def test_own_instance(self, llm, n): self.said.append(llm.complete(n))
        def test_method(self, llm, n): n or self.use(n)
"""
EVEN_IF_VOUCHED_FOR = {
    "test_capsys": "it uses the capsys fixture, so it cannot overlap",
    "test_db": "the db fixture holds an sqlite connection, which is tied to its thread, so it cannot overlap",
    "test_serial": "it is marked serial=True",
}
UNLESS_VOUCHED_FOR = {
    "test_parameter": "test_parameter changes row, and its trials share the parameter row",
    "test_monkeypatch": "it uses the monkeypatch fixture",
    "test_request": "it takes the request fixture",
    "test_clean": "clean changes STORE, which its trials share",
    "test_for_module": "its for_module fixture uses more of request than its param",
    "test_wide_value": "test_wide_value changes catalogue, and its trials share the catalogue fixture",
    "test_wide_patch": "patched uses mock.patch, which is not known to be safe",
    "test_wide_mock": "its trials share the mock of the scripted fixture",
    "test_method": "TestMethods.use changes os.prompt",
}


def ran_alone(project):
    tests = project.record["tests"]
    return {test["function"].rpartition("::")[2]: test["ran_alone"] for test in tests if test["ran_alone"]}


@pytest.mark.parametrize("vouched", [False, True])
def test_which_tests_run_alone_and_why(project, vouched):
    project.tests(FIXTURES.replace("MARKER", "overlap=True" * vouched))
    result = project.run("--llm-jobs=3")
    result.assert_outcomes(passed=30)
    assert ran_alone(project) == EVEN_IF_VOUCHED_FOR | ({} if vouched else UNLESS_VOUCHED_FOR)
    assert "Not overlapped: test_it.py::test_serial, as it is marked serial=True. That cost " in result.text
    assert ("You then vouch that" in result.text) != vouched


def test_a_broken_case_does_not_pass_on_what_another_left_in_the_apps_store(project, provider):
    crowd = Crowd(provider, 1)
    project.write("app.py", "SAID = []\ndef handle(llm, n): SAID.extend(set(llm.complete(n)) & set('12'))")
    project.tests("""
        import app
        @pytest.fixture(autouse=True)
        def clean(): app.SAID.clear()
        @pytest.mark.parametrize("n", "1x2")
        def test_it(llm, n): app.handle(llm, n); llm.complete("more"); assert app.SAID
    """)
    project.run("--llm-jobs=3")
    assert ([test["outcome"] for test in project.record["tests"]], crowd.peak) == (["passed", "failed", "passed"], 1)


def test_a_module_that_the_body_imports_is_examined_once_the_first_case_has_run(project):
    project.write("imported_late.py", "def ask(llm, n): llm.complete(n)")
    project.tests("""
        @pytest.mark.parametrize("n", "abc")
        def test_it(llm, n): from imported_late import ask; ask(llm, n)
    """)
    project.run("--llm-jobs=3").assert_outcomes(passed=3)
    assert [bool(test["ran_alone"]) for test in project.record["tests"]] == [True, False, False]


def test_a_plugin_with_a_hook_around_each_test_must_be_known(project, monkeypatch):
    plugin = types.ModuleType("pytest_stranger")
    exec("def pytest_runtest_teardown(): pass", vars(plugin))
    monkeypatch.setitem(sys.modules, "pytest_stranger", plugin)
    project.tests("@pytest.mark.parametrize('n', 'ab')\ndef test_it(llm, n): llm.complete(n)")
    project.run("--llm-jobs=3", "-p", "pytest_stranger").assert_outcomes(passed=2)
    assert ran_alone(project) == {"test_it": "the plugin pytest_stranger has a pytest_runtest_teardown hook"}


def test_a_case_that_a_hook_skips_is_never_started(project):
    project.write(
        "conftest.py", "import pytest\ndef pytest_runtest_setup(item):\n    if '[b' in item.name: pytest.skip()"
    )
    project.tests("@pytest.mark.parametrize('n', 'abc')\ndef test_it(llm, n): llm.complete(n)")
    project.run("--llm-jobs=3").assert_outcomes(passed=2, skipped=1)
    assert project.requests == 2


def test_cases_on_another_wide_fixture_wait_for_it(project, provider):
    crowd = Crowd(provider, 2)
    project.tests("""
        @pytest.fixture(scope="module", params="xy")
        def server(request):
            state = {"name": request.param}; yield state; state.clear()
        @pytest.mark.parametrize("n", "ab")
        def test_it(llm, server, n): llm.complete(n); assert server["name"]
    """)
    project.run("--llm-jobs=4").assert_outcomes(passed=4)
    assert crowd.peak == 2


def test_a_call_from_a_shared_thread_is_an_error_and_never_another_tests(project):
    project.tests("""
        import queue, threading
        asked, together = queue.Queue(), threading.Barrier(2, timeout=20)
        @pytest.fixture(scope="module")
        def server():
            def serve():
                while done := asked.get():
                    try: Model().complete("hi")
                    except Exception: pass
                    done.set()
            threading.Thread(target=serve).start(); yield; asked.put(None)
        @pytest.mark.llm(overlap=True)
        @pytest.mark.parametrize("n", "ab")
        def test_it(server, n):
            together.wait(); asked.put(done := threading.Event()); done.wait(20); together.wait()
    """)
    result = project.run("--llm-jobs=2")
    result.assert_outcomes(errors=2)
    assert "serial=True" in result.text


def test_it_combines_with_xdist(project, provider):
    crowd = Crowd(provider, 6)
    project.tests(
        "@pytest.mark.parametrize('n', range(40))\ndef test_it(llm, n): assert llm.complete(str(n)) == f'echo: {n}'"
    )
    project.run("--llm-jobs=3", "-n", "2").assert_outcomes(passed=40)
    assert (crowd.peak, project.requests, project.record["totals"]["calls"]) == (6, 40, 40)


@pytest.mark.skipif(sys.platform == "win32", reason="it sends SIGINT")
def test_ctrl_c_ends_the_run_without_waiting_and_tears_down(project, provider, write):
    waiting, released = threading.Barrier(4, timeout=60), threading.Event()
    provider.default = lambda seen: (waiting.wait(), released.wait(120), "late")[2]
    write("""
        import pathlib, signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        @pytest.fixture
        def lock(n):
            pathlib.Path(f"{n}.lock").touch(); yield; pathlib.Path(f"{n}.lock").unlink()
        @pytest.mark.llm(overlap=True)
        @pytest.mark.parametrize("n", range(9))
        DEF test_it(llm, lock, n): ASK("hi")
    """)
    command = [sys.executable, "-m", "pytest", "--llm-jobs=3", "-pno:asyncio", "-pno:langsmith_plugin"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            waiting.wait()
            process.send_signal(signal.SIGINT)
            next(line for line in process.stdout if "KeyboardInterrupt" in line)
            assert list(project.path.glob("*.lock")) == []
        finally:
            released.set()
            process.communicate()
    assert (process.returncode, len(provider.seen)) == (2, 3)


def test_a_slow_serial_run_suggests_the_flag(project, monkeypatch):
    monkeypatch.setattr("trialrun._report.overlap._WORTH_OVERLAPPING", 1e-6)
    project.tests("@pytest.mark.parametrize('n', 'ab')\ndef test_it(llm, n): llm.complete(n)")
    assert ["--llm-jobs=8" in project.run().text for _ in range(2)] == [True, False]


def test_stats_crashes_and_exits_stay_with_their_own_case(project):
    project.tests('''
        import sys, threading
        together = threading.Barrier(2, timeout=20)
        @prompt
        def say(text: str) -> str: """{text}"""
        @pytest.fixture
        def cli(n):
            if n == "exits": sys.exit(3)
        @pytest.mark.llm(overlap=True)
        @pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")
        @pytest.mark.parametrize("n", ["a", "crashes" * 9, "exits"], ids=["fine", "crashes", "exits"])
        def test_it(n, cli, trace):
            with mock_llm(n): say(n)
            if n != "a": (thread := threading.Thread(target=lambda: 1 / 0)).start(); thread.join()
            together.wait()
            assert say.last_stats.usage == trace.usage
    ''')
    project.run("--llm-jobs=3")
    assert [test["outcome"] for test in project.record["tests"]] == ["passed", "failed", "error"]


def test_a_time_limit_falls_on_the_slow_case_alone(project, write):
    write("""
        import asyncio, inspect, threading
        @pytest.mark.timeout(2)
        @pytest.mark.parametrize("n", ["fine", "hangs", "also fine"])
        DEF test_it(llm, n): ASK(n)
    """)
    released = threading.Event()
    project.provider.default = lambda seen: str(seen.last_text != "hangs" or released.wait(60))
    try:
        result = project.run("--llm-jobs=3", "--llm-mode=live", plugins=["timeout"])
    finally:
        released.set()
    assert [test["outcome"] for test in project.record["tests"]] == ["passed", "failed", "passed"]
    assert "Timeout (>2.0s)" in result.text


def test_nothing_starts_after_a_failure_that_will_stop_the_run(project, provider):
    failed = threading.Event()
    provider.default = lambda seen: str(
        failed.set() if seen.last_text == "1" else failed.wait(20) and threading.Event().wait(0.3)
    )
    project.tests("@pytest.mark.parametrize('n', range(40))\ndef test_it(llm, n): llm.complete(str(n)); assert n != 1")
    project.run("--llm-jobs=2", "-x").assert_outcomes(passed=1, failed=1)
    assert project.requests <= 3


def test_calls_wait_for_a_run_budget_that_is_only_held(project, provider, write):
    write("@pytest.mark.parametrize('n', range(6))\nDEF test_it(llm, n): ASK('hi', max_tokens=4096)")
    crowd = Crowd(provider, 2)
    project.run("--llm-jobs=6", "--llm-budget=0.02").assert_outcomes(passed=6)
    assert crowd.peak == 2
