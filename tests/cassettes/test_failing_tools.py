"""A tool that has begun to fail is not recorded over in silence."""

import warnings

import pytest
from support.upstream import cassette_at

from trialrun import Agent, CassetteMiss, Message, ToolCall, TrialrunWarning, UsageError
from trialrun._runtime.context import configured

EGGS = ToolCall("stock", {"item": "eggs"})
HAM = ToolCall("stock", {"item": "ham"})
NOW_FAILS = r"The tool stock now fails on a call that worked when it was recorded: .*no shelf"


@pytest.fixture(params=["openai:gpt-5-mini", "anthropic:claude-haiku-4-5"])
def run(request, provider, tmp_path):
    def run(count, *replies, question="Eggs?", **config):
        def stock(item: str) -> int:
            if count is None:
                raise KeyError("no shelf")
            return count

        provider.script(*replies)
        with configured(**{"chosen_mode": "auto"} | config), cassette_at(tmp_path / "it.json"):
            return Agent(request.param, tools=[stock]).run(question)

    return run


def test_a_miss_says_to_mend_the_tool(run):
    run(6, EGGS, "Six.")
    with pytest.raises(CassetteMiss, match=NOW_FAILS):
        run(None, chosen_mode="replay")


@pytest.mark.parametrize(("question", "replies"), [("Eggs?", []), ("Any eggs?", [EGGS])], ids=["alone", "edited"])
def test_recording_over_it_is_a_doubt(run, question, replies):
    run(6, EGGS, "Six.")
    with pytest.warns(TrialrunWarning, match=NOW_FAILS):
        run(None, *replies, "Sorry.", question=question)


def test_under_strict_nothing_is_paid_for_until_it_is_recorded_on_purpose(run, provider):
    run(6, EGGS, "Six.")
    for _ in range(2):
        with pytest.raises(UsageError, match=NOW_FAILS):
            run(None, strict=True)
    assert len(provider.seen) == 2
    assert run(None, EGGS, "Sorry.", chosen_mode="record", strict=True).final_text == "Sorry."


@pytest.mark.parametrize(
    ("then", "now", "replies"),
    [(6, 7, [EGGS]), (None, None, [EGGS]), (6, None, [HAM]), (6, None, [HAM, EGGS])],
    ids=["another result", "it always failed", "another call", "after another call"],
)
def test_other_changes_are_no_doubt(run, then, now, replies):
    run(then, EGGS, "So.")
    with warnings.catch_warnings(action="error", category=TrialrunWarning):
        run(now, *replies, "So.", question="Any eggs?", strict=True)


def test_a_failure_that_was_replayed_is_no_doubt_in_a_later_turn(provider, tmp_path):
    def agent(*, works):
        def stock(item: str) -> int:
            return 6 if works else {}[item]

        return Agent("openai:gpt-5-mini", tools=[stock])

    provider.script(EGGS, "Sorry.", EGGS, "Six.", "Bye.")
    with configured(chosen_mode="auto", strict=True):
        with cassette_at(tmp_path / "it.json"):
            agent(works=False).run("Eggs?")
            agent(works=True).run("Eggs?")
        with cassette_at(tmp_path / "it.json"):
            history = agent(works=False).run("Eggs?").messages
            assert agent(works=False).run([*history, Message("user", "Thanks")]).final_text == "Bye."
