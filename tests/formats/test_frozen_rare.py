"""What only a kill, a merge, a race or a rare option writes. On a failure, fix the code, never the sample."""

import json
import runpy

import pytest
from support.frozen import SAMPLES, as_in, lay_out

from trialrun import load_traces
from trialrun._cassettes.store import read_cassette

SAMPLE = SAMPLES / "cassette-2-rare"


@pytest.fixture
def app(project, monkeypatch):
    """The sample, where the home folder, the checkout and the project are three folders."""
    (project.path / "checkout/.git").mkdir(parents=True)
    project.path /= "checkout/project"
    lay_out(project, SAMPLE.name)
    project.ini()
    monkeypatch.chdir(project.path)
    return project


def cassette(folder, test):
    (path,) = folder.glob(f".trialrun/cassettes/*/{test}-*.json")
    return path


def requests(path):
    return [stored.whole()["request"] for stored in read_cassette(path)[1].values()]


def questions(path):
    return [request["messages"][-1]["content"] for request in requests(path)]


def lines(path):
    return list(map(json.loads, path.read_bytes().splitlines()))


def test_it_replays(app, monkeypatch):
    monkeypatch.setenv("PATIENCE", "0.05")
    app.replay("--llm-strict", "-k", "not test_failed and not test_compared").assert_outcomes(passed=13)


@pytest.mark.parametrize("line", ["drop", "folded"])
def test_a_log_does_not_bring_back_what_was_dropped(line):
    assert sorted(questions(cassette(SAMPLE, f"test_log-{line}"))) == ["first", "new"]


def test_a_log_counts_whole_beside_a_cassette_that_it_was_not_folded_into(tmp_path):
    frozen, path = cassette(SAMPLE, "test_log-folded"), tmp_path / "other.json"
    path.write_bytes(frozen.read_bytes() + b"\n")
    path.with_suffix(".jsonl").write_bytes(frozen.with_suffix(".jsonl").read_bytes())
    assert sorted(questions(path)) == ["first", "new", "old"]


def test_a_lost_value_is_named_as_lost():
    theirs = requests(cassette(SAMPLE, "test_lost"))[2]
    assert theirs["messages"][0].startswith("<<lost in a merge: ")


def test_each_kind_of_shared_file_unpacks():
    (request,) = requests(cassette(SAMPLE, "test_an_unread_call"))
    assert request["body"]["documents"] == runpy.run_path(str(SAMPLE / "recorded.py"))["FILES"]


def test_auto_mode_asks_again(app, monkeypatch):
    # Less than the 11 s for which the recording would otherwise wait to be cancelled.
    monkeypatch.setenv("PATIENCE", "10")
    app.run("-k", "test_ask_again").assert_outcomes(passed=1)
    assert [seen.body["model"] for seen in app.provider.seen] == ["slow"]


def test_a_recording_that_failed_counts_towards_the_next(app):
    app.provider.script("good")
    assert "test_failed passed on the second recording" in app.run("--llm-mode=record", "-k", "test_failed").text


def test_a_swapped_run_has_its_own_baseline_and_drops_only_its_own_recording(app):
    app.edit('"before"', '"after"', "test_recorded.py")
    app.run("--llm-swap=openai:m=openai:n", "-k", "test_swapped").assert_outcomes(passed=1)
    path = cassette(app.path, "test_swapped")
    kept = dict(zip(questions(path), (request["model"] for request in requests(path)), strict=True))
    assert (kept, len(requests(path))) == ({"before": "m", "after": "n"}, 2)
    assert app.record["tests"][0]["baseline"]["reply"] == ["echo: before"]


def test_compared_models_find_their_own_baselines_with_a_mixed_verdict(app):
    result = app.replay("--llm-model=openai:a", "--llm-model=openai:b", "-k", "test_compared")
    assert result.ret == 0
    assert "Since the baseline: 0 of 2 tests changed\n" in result.text
    assert [test["baseline"]["verdicts"]["It is polite."]["verdict"] for test in app.record["tests"]] == ["MIXED"] * 2


def test_a_trace_with_an_unanswered_tool_is_read_and_still_written(app):
    traces = load_traces(SAMPLE / "trace.jsonl")
    assert [(call.name, call.result) for trace in traces for call in trace.tool_calls] == [("refund", None)]
    app.replay("--llm-trace=now.jsonl", "-k", "test_head_start").assert_outcomes(passed=1)
    frozen, now = (
        [{name: value for name, value in line.items() if name not in ("run", "ts", "ms")} for line in lines(path)]
        for path in (SAMPLE / "trace.jsonl", app.path / "now.jsonl")
    )
    assert as_in(frozen, now) == frozen
