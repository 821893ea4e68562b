"""Record mode over old recordings: what survives an error, what is counted, and what pruning drops."""

import itertools

import pytest
from support.provider import fault

CHAT = "def test_it(llm): llm.complete('Improve: ' + llm.complete('Draft'))"
NAMED = """
    def test_it(llm):
        with cassette("style"):
            llm.complete('Improve: ' + llm.complete('Draft'))
"""
FIXTURE = """
    @pytest.fixture(scope="module")
    def style():
        return Model().complete('Improve: ' + Model().complete('Draft'))
    def test_it(llm, style): pass
"""


@pytest.mark.parametrize("source", [CHAT, NAMED, FIXTURE], ids=["test", "named", "fixture"])
def test_a_record_run_that_dies_halfway_leaves_the_old_conversation(project, provider, source):
    numbers = itertools.count()
    provider.default = lambda seen: f"reply {next(numbers)}"
    project.tests(source)
    project.run()
    recorded = project.snapshot()
    provider.script("another draft", fault(400))
    project.run("--llm-mode=record").assert_outcomes(errors=1)
    assert project.snapshot() == recorded
    project.run("--llm-mode=record").assert_outcomes(passed=1)
    assert "reply 3" in project.stored_text()
    project.replay().assert_outcomes(passed=1)


def test_an_interrupted_record_run_leaves_the_old_conversation(project, provider):
    project.tests(CHAT)
    project.run()
    project.edit("'Draft'))", "'Draft') + ('' if os.path.exists('go') else os._exit(9)))")
    provider.default = "another draft"
    assert project.run("--llm-mode=record", fresh_process=True).ret == 9
    project.write("go", "")
    project.replay().assert_outcomes(passed=1)


LUCKY = "def test_it(llm): assert 'good' in llm.complete('hi')"


@pytest.mark.parametrize("keeps_the_last_run", [True, False])
def test_recording_until_green_leaves_a_mark_in_every_report(project, provider, keeps_the_last_run):
    provider.script("bad", "bad", "good", "good again")
    project.tests(LUCKY)
    for outcome in ("failed", "failed", "passed"):
        result = project.run("--llm-mode=record")
        result.assert_outcomes(**{outcome: 1})
        assert ("test_it.py::test_it passed on the third recording" in result.text) == (outcome == "passed")
        if not keeps_the_last_run:
            (project.path / ".trialrun/runs/last.json").unlink()
    result = project.replay("--llm-markdown=run.md", "--llm-html=run.html")
    for text in (result.text, (project.path / "run.md").read_text(), (project.path / "run.html").read_text()):
        assert "passed on the third recording" in text
    assert project.record["tests"][0]["trials"][0]["recording"] == 3
    assert "passed on" not in project.run("--llm-mode=record").text


def test_a_failure_that_only_a_replay_met_counts_too(project, provider):
    provider.script("good", "very good")
    project.tests(LUCKY)
    project.run()
    project.edit("'good'", "'very'")
    project.run().assert_outcomes(failed=1)
    assert "passed on the second recording" in project.run("--llm-mode=record").text


@pytest.mark.parametrize("mend", [("'hi'", "'hello'"), ("'good'", "'fine'")], ids=["prompt", "assertion"])
def test_mending_the_cause_leaves_no_mark(project, provider, mend):
    provider.script("fine")
    provider.default = "fine and good"
    project.tests(LUCKY)
    project.run().assert_outcomes(failed=1)
    project.edit(*mend)
    project.run().assert_outcomes(passed=1)
    assert "passed on" not in project.run("--llm-mode=record").text


def models(project):
    return sorted(entry["model"] for entry in project.entries)


@pytest.mark.parametrize("flags", [[], ["-n", "2"], ["--llm-mode=record"], ["--llm-mode=replay"]])
def test_pruning_drops_a_model_that_the_project_has_retired(project, flags):
    project.tests("def test_it(llm): llm.complete('hi')")
    project.run()
    project.run("--llm-model=openai:flagged")
    project.ini(llm_model="openai:new")
    project.run()
    assert models(project) == ["flagged", "gpt-5-mini", "new"]
    result = project.run("--llm-prune", *flags)
    assert models(project) == (["new"] if "--llm-mode=record" in flags else ["flagged", "new"])
    result.stdout.fnmatch_lines(["Pruned * recording* of a model that test_it no longer calls"])


def test_pruning_under_flags_keeps_the_default_model_and_each_compared_one(project):
    project.tests("def test_it(llm): llm.complete('hi')")
    project.run()
    project.run("--llm-model=openai:a", "--llm-model=openai:b", "--llm-model=openai:old")
    compared = ("--llm-model=openai:a", "--llm-model=openai:b", "--llm-prune")
    project.run(*compared)
    assert models(project) == ["a", "b", "gpt-5-mini", "old"]
    project.run(*compared, "--llm-mode=record", "--llm-shard=1/2")
    project.run(*compared, "--llm-mode=record", "--llm-shard=2/2")
    assert models(project) == ["a", "b", "gpt-5-mini"]


def test_the_count_holds_whichever_call_comes_first(project, provider, monkeypatch):
    project.tests("def test_it(llm): assert {llm.complete(text) for text in os.environ['ORDER']} == {'good'}")
    for order, reply in (("ab", "bad"), ("ba", "bad"), ("ab", "good")):
        provider.default = reply
        monkeypatch.setenv("ORDER", order)
        project.run("--llm-mode=record")
    monkeypatch.setenv("ORDER", "ba")
    assert "passed on the third recording" in project.replay().text
