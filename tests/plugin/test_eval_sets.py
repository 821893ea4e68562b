import random

import pytest
from support.provider import fault

SET = """
    @pytest.mark.llm(model=Model(retries=0), OPTIONS)
    @pytest.mark.parametrize("word", "abcd")
    def test_it(llm, word):
        reply = llm.complete(word)
        if reply == "crash": raise KeyError(word)
        if reply == "unreadable": raise ParseError("no")
        if reply[0].isdigit(): score(float(reply))
        assert reply != "wrong"
"""


def run_set(project, provider, replies, *flags, options="min_score=0.75"):
    provider.default = lambda seen: replies["abcd".index(seen.last_text)]
    project.tests(SET.replace("OPTIONS", options))
    result = project.run("--junitxml=junit.xml", *flags)
    (gate,) = project.record["gates"]
    return result, gate


@pytest.mark.parametrize(
    ("replies", "outcome", "value", "status"),
    [
        (["ok", "ok", "ok", "wrong"], "passed", 0.75, 0),
        (["ok", "ok", "unreadable", "wrong"], "failed", 0.5, 1),
        (["ok", "ok", "0.5", "0.4"], "failed", 0.725, 1),
        (["ok", "ok", "ok", "crash"], "failed", 0.75, 1),
        (["ok", "ok", "ok", fault(503)], "error", 1.0, 75),
        (["ok", "ok", "wrong", fault(503)], "error", 2 / 3, 75),
        (["ok", "wrong", "wrong", fault(503)], "failed", 1 / 3, 1),
        ([fault(503)] * 4, "error", None, 75),
    ],
)
def test_the_gate_sets_the_exit_status_and_is_in_junit(project, provider, replies, outcome, value, status):
    result, gate = run_set(project, provider, replies)
    assert (gate["kind"], gate["outcome"], gate["value"]) == ("min_score", outcome, pytest.approx(value))
    assert result.ret == status
    assert project.junit()["min_score"] == {"passed": [], "failed": ["failure"], "error": ["error"]}[outcome]
    assert f"Gate test_it.py::test_it::min_score {outcome.upper()}: " in result.text


@pytest.mark.parametrize("flags", [[], ["-n", "2"]])
def test_a_failed_gate_is_a_failure_and_its_cases_are_xfails(project, provider, flags):
    result, _ = run_set(project, provider, ["ok", "ok", "wrong", "wrong"], *flags)
    result.assert_outcomes(passed=2, xfailed=2, failed=1)
    assert (result.ret, project.junit()["min_score"]) == (1, ["failure"])
    assert 'failures="1" skipped="2" tests="5"' in (project.path / "junit.xml").read_text()
    result.stdout.fnmatch_lines(["mean score 0.50 (*) over 4 cases, under min_score=0.75", "FAILED *::min_score*"])


@pytest.mark.parametrize("selection", [["-k", "not [a]"], [f"test_it.py::test_it[{word}]" for word in "bcd"]])
def test_a_part_of_a_set_says_so(project, provider, selection):
    result, gate = run_set(project, provider, ["ok", "ok", "ok", "wrong"], *selection)
    assert (result.ret, gate["value"]) == (1, pytest.approx(2 / 3))
    assert "only 3 of its 4 cases ran" in gate["reason"]


def test_trials_are_averaged_per_case_and_then_over_cases(project, provider):
    provider.script("ok", "wrong")
    result, gate = run_set(project, provider, ["ok", "0.5", "ok", "ok"], options="min_score=0.7, runs=2")
    result.assert_outcomes(passed=3, xfailed=1)
    assert gate["value"] == 0.75


def test_each_variant_has_its_own_gate(project, provider):
    provider.default = lambda seen: seen.body["model"]
    project.tests("""
        @pytest.mark.llm(min_score=0.5)
        @pytest.mark.parametrize("subject", [Model("openai:good"), Model("openai:bad", temperature=0)])
        @pytest.mark.parametrize("word", "ab")
        def test_it(subject, word): assert subject.complete(word) == "good"
    """)
    assert project.run().ret == 1
    assert {gate["id"].partition("min_score")[2]: gate["outcome"] for gate in project.record["gates"]} == {
        "[openai:good]": "passed",
        "[openai:bad-temperature=0]": "failed",
    }


@pytest.mark.parametrize("call", ["score(7)", "score('1')", "score(float('nan'), name='x')", "score(1); score(0)"])
def test_a_misused_score_is_an_error(project, call):
    project.tests(f"@pytest.mark.llm(min_score=0)\ndef test_it(): {call}")
    project.run().assert_outcomes(errors=1)


def test_verdicts_are_the_same_live_replayed_and_on_two_workers(project, provider):
    chance = random.Random(4)
    provider.default = lambda seen: "yes" if chance.random() < float(seen.last_text) else "no"
    project.tests("""
        def check(llm, rate): assert llm.complete(str(rate)) == "yes"
        pytestmark = pytest.mark.parametrize("rate", [0.1, 0.5, 0.7, 0.95])
        @pytest.mark.llm(runs="auto")
        def test_auto(llm, rate): check(llm, rate)
        @pytest.mark.llm(runs=5, pass_rate=0.6)
        def test_fixed(llm, rate): check(llm, rate)
        @pytest.mark.llm(runs=3, min_score=0.9)
        def test_set(llm, rate): check(llm, rate)
    """)

    def verdicts(result):
        tests = [(test["id"], test["outcome"], test["score"], len(test["trials"])) for test in project.record["tests"]]
        return result.ret, tests, project.record["gates"]

    live = verdicts(project.run())
    assert {outcome for _, outcome, *_ in live[1]} == {"passed", "failed", "skipped"}
    assert verdicts(project.replay()) == verdicts(project.replay("-n", "2")) == live


def test_last_failed_reruns_every_case_of_a_failed_gate(project, provider):
    project.tests("def test_broken(): assert False\ndef test_fine(): pass", name="test_other.py")
    project.ini(llm_redact=r"(?<=\[)[cd](?=\])")
    run_set(project, provider, ["ok", "ok", "wrong", "wrong"])
    project.edit("False", "True", "test_other.py")
    result = project.run("--lf")
    result.assert_outcomes(passed=3, xfailed=2, failed=1)
    assert project.record["gates"][0]["value"] == 0.5
