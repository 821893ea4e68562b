import json

import pytest
from support.provider import fault

from trialrun import Usage

THIRTY = """
    @pytest.fixture(scope="session")
    def topic(): return Model().complete("topic")
    @pytest.mark.parametrize("n", range(30))
    def test_it(llm, n):
        assert llm.complete(str(n)) != "echo: 7"
"""


def test_the_record_and_the_summary_keep_spent_apart_from_recorded(project, provider):
    provider.usage = Usage(7816, 10140)
    project.tests("def test_it(llm): assert llm.complete('hi').cost == 0.022234")
    assert "Cost: $0.022234 spent, $0 recorded" in project.run("--llm-json=new/folder/run.json").text
    record = json.loads((project.path / "new/folder/run.json").read_text())
    assert record == project.record
    assert (record["format"], record["gates"], record["leaderboards"]) == (1, [], [])
    expected = {"tests": 1, "passed": 1, "failed": 0, "errors": 0, "calls": 1, "live_calls": 1}
    expected |= {"input_tokens": 7816, "output_tokens": 10140, "cost_usd": 0.022234, "spent_usd": 0.022234}
    assert expected.items() <= record["totals"].items()
    (test,) = record["tests"]
    assert {"id": "test_it.py::test_it", "trials_passed": 1, "score": 1, "cost_usd": 0.022234}.items() <= test.items()
    project.replay().stdout.fnmatch_lines(
        [
            "1 llm test in replay mode, 1 model call: 0 live, 1 replayed",
            "Tokens: 7,816 in, 10,140 out",
            "Cost: $0 spent, $0.022234 recorded",
        ]
    )
    assert (expected | {"live_calls": 0, "spent_usd": 0}).items() <= project.record["totals"].items()
    assert (project.path / ".trialrun/runs/.gitignore").read_text() == "*\n"


def test_a_judge_is_costed_but_is_not_in_the_trace(project, provider):
    provider.script("hello", "PASS")
    project.tests("""
        def test_it(llm, trace):
            assert judge(llm.complete("hi"), "Does it greet?", model="openai:gpt-5-mini")
            assert (len(trace.calls), trace.final_text, trace.cost) == (1, "hello", 0.000065)
    """)
    project.run().assert_outcomes(passed=1)
    assert project.record["totals"]["cost_usd"] == 0.00013
    assert project.record["tests"][0]["trials"][0]["verdicts"][0]["criterion"] == "Does it greet?"


def test_an_unknown_price_is_null_until_it_is_given(project):
    project.ini(llm_model="openai:in-house")
    project.tests("def test_it(llm): llm.complete('hi')")
    result = project.run()
    assert "Cost: unknown spent" in result.text
    assert "No price is known for in-house" in result.text
    assert project.record["totals"]["cost_usd"] is project.record["tests"][0]["cost_usd"] is None
    project.ini(llm_model="openai:in-house", llm_prices="other 9 9\nin-house 10 50")
    project.replay()
    assert project.record["totals"]["cost_usd"] == 0.002


def test_a_record_that_cannot_be_written_fails_the_run(project):
    project.tests("def test_it(llm): llm.complete('hi')")
    result = project.run("--llm-json=test_it.py/run.json")
    assert result.ret != 0
    assert "Could not write " in result.text


def test_totals_under_xdist_equal_a_serial_run(project):
    project.tests(THIRTY)
    project.run("-n", "3").assert_outcomes(passed=29, failed=1)
    spread = project.record
    project.run("--llm-mode=record")
    assert spread["totals"] == project.record["totals"]
    assert [test["id"] for test in spread["tests"]] == [f"test_it.py::test_it[{n}]" for n in range(30)]


@pytest.mark.parametrize("mode", ["auto", "record"])
def test_workers_pay_once_for_a_session_fixture_and_build_on_the_same_reply(project, provider, mode):
    provider.default = lambda seen: f"reply {len(provider.seen)}"
    project.tests(THIRTY.replace("(llm, n)", "(llm, n, topic)").replace("str(n)", "topic"))
    project.run("-n", "3", f"--llm-mode={mode}").assert_outcomes(passed=30)
    assert project.requests == project.record["totals"]["live_calls"] == 31
    project.replay().assert_outcomes(passed=30)


def test_errors_and_crashes_reach_the_xdist_controller(project, provider):
    provider.default = fault(503)
    project.tests("""
        def test_outage(llm): llm.complete("hi")
        def test_crash(llm): os._exit(1)
        @pytest.mark.llm(modle="x")
        def test_typo(): pass
    """)
    assert project.run("-n", "2", "-k", "outage", "-x").ret == 75
    result = project.run("-n", "2", "--junitxml=junit.xml")
    result.assert_outcomes(errors=3)
    assert result.ret == 1
    assert "Did you mean 'model'?" in result.text
    assert project.record["totals"]["errors"] == 3
    assert set(map(tuple, project.junit().values())) == {("error",)}


def test_the_cassette_and_the_record_grow_linearly_with_the_turns(project, monkeypatch):
    project.tests("""
        def test_it(llm):
            history = []
            for turn in range(int(os.environ["TURNS"])):
                history.append({"role": "user", "content": "go on" if turn % 2 else f"turn {turn}"})
                history.append({"role": "assistant", "content": llm.complete(system="Rules. " * 100, messages=history)})
    """)
    sizes = []
    for turns in ("10", "100"):
        monkeypatch.setenv("TURNS", turns)
        project.run().assert_outcomes(passed=1)
        sizes.append((project.cassettes[0].stat().st_size, len(json.dumps(project.record))))
    assert sizes[1][0] < 11 * sizes[0][0]
    assert sizes[1][1] < 11 * sizes[0][1]
    assert project.cassettes[0].read_text().count("Rules. " * 100) == 1
    project.replay().assert_outcomes(passed=1)
