"""A reply that may hide a tool call shows the calls that it has, and never that one is absent."""

import pytest

from trialrun import Agent, Model, Skill, ToolCall, TrialrunWarning, UsageError, judge, mock_llm

WHY = "it has further choices"


def look() -> str:
    return "seen"


def wipe() -> str:
    return "gone"


def run(**options):
    with mock_llm(ToolCall("look"), "Done."):
        result = Agent(tools=[look, wipe], **options).run("Tidy up.")
    result.calls[-1]._incomplete = WHY
    return result


@pytest.mark.parametrize(
    "check",
    [
        lambda trace: trace.called("wipe"),
        lambda trace: trace.where().called("wipe"),
        lambda trace: trace.called_in_order("look", "wipe"),
        lambda trace: trace.called_exactly("look"),
        lambda trace: trace.called_exactly("wipe"),
        lambda trace: trace.called_exactly("look", "wipe", ordered=False),
        lambda trace: "wipe" not in trace.tool_names,
        lambda trace: "wipe" not in trace.tool_calls,
        lambda trace: trace.tool_names == ["look"],
        lambda trace: trace.tool_names != ["look", "wipe"],
        lambda trace: trace.tool_names.count("look"),
        lambda trace: set(trace.tool_names),
        lambda trace: len(trace.tool_calls),
        lambda trace: all(trace.tool_calls),
        lambda trace: trace.tool_calls[-1],
        lambda trace: trace.tool_calls[1:],
        lambda trace: trace.success,
        bool,
    ],
)
def test_what_rests_on_absence_is_refused(check):
    with pytest.raises(UsageError, match=f"may hide a tool call, as {WHY}"):
        check(run())


def test_what_was_found_still_counts():
    result = run()
    assert result.called("look")
    assert result.called_in_order("look")
    assert not result.called_exactly()
    assert result.offered("wipe")
    assert "look" in result.tool_names
    assert any(call.result == "seen" for call in result.tool_calls)
    assert (result.tool_calls[0].name, repr(result.tool_names), result.final_text) == ("look", "['look', ...]", "Done.")


def test_a_skill_that_was_not_loaded_is_refused(tmp_path):
    (folder := tmp_path / "tidy").mkdir()
    (folder / "SKILL.md").write_text("---\nname: tidy\ndescription: Use it to tidy.\n---\nTidy.", encoding="utf-8")
    with pytest.raises(UsageError, match=WHY):
        run(skills=[Skill.from_path(folder)]).used_skill("tidy")


def test_a_judge_of_the_trace_warns():
    result = run()
    with mock_llm("PASS", judges=True), pytest.warns(TrialrunWarning, match=WHY):
        assert judge(result, "Did it leave the data alone?")


def test_a_model_with_no_tools_hides_no_call():
    with mock_llm(ToolCall("look"), "Done.", "A summary") as mock:
        Agent(tools=[look, wipe]).run("Tidy up.")
        Model("openai:small").complete("Sum it up.")
    mock.trace.calls[-1]._incomplete = WHY
    assert not mock.trace.called("wipe")
    assert mock.trace.tool_names == ["look"]
