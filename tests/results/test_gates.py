"""Gates and leaderboards claim no more than was measured."""

from dataclasses import replace

import pytest
from support.records import chat, result, run_of, trial

from trialrun._report.html.page import render_html
from trialrun._report.terminal import summary_lines
from trialrun._results.baselines import summarise
from trialrun._results.blessing import bless
from trialrun._results.building import build_shared
from trialrun._results.record import Golden
from trialrun._results.uncalled import uncalled_models

TRIALS = {"p": trial(), "f": trial("failed"), "l": trial("skipped"), "e": replace(trial("skipped"), calls=[])}


def eval_set(outcomes, min_score=0.8, **about):
    """A case passes, fails, or is skipped: late, after its reply, or early."""
    about = {"plan": {"min_score": min_score}, "cases_in_set": len(outcomes)} | about
    return [result(f"test_it[{n}]", TRIALS[each], **about) for n, each in enumerate(outcomes)]


@pytest.mark.parametrize(
    ("outcomes", "outcome", "said"),
    [
        ("pllll", "failed", "4 cases skipped after a reply; those count as 0, which gives 0.2."),
        ("lllll", "failed", "no score over 0 cases"),
        ("ppppl", "passed", "1 case skipped after a reply"),
        ("ppeee", "failed", "3 cases skipped; those count as 0, which gives 0.4."),
        ("pppee", "passed", "2 cases skipped"),
    ],
)
def test_a_set_does_not_pass_on_the_few_cases_that_were_not_skipped(outcomes, outcome, said):
    (gate,) = run_of(*eval_set(outcomes)).gates
    assert (gate.outcome, said in gate.reason) == (outcome, True)


def test_a_set_that_was_skipped_whole_has_no_gate():
    assert run_of(*eval_set("eee", baseline=summarise([trial()]))).gates == []


def test_skips_after_a_reply_are_a_fall_from_the_baseline():
    _, gate = run_of(*eval_set("pp" + "l" * 8, min_score=0, baseline=summarise([trial()]))).gates
    assert (gate.outcome, gate.p_value) == ("failed", pytest.approx(2**-8))


def compared(**asked):
    """Each label's one case, which asks the models that are given."""
    about = {"plan": {"min_score": 0.5}, "case": "a"}
    return [
        result(
            f"test_it[{label}]",
            replace(trial("passed", *(chat(model=model) for model in models)), **({} if models else {"calls": []})),
            variant={"model": label},
            golden=Golden("golden.json", label),
            **about,
        )
        for label, models in asked.items()
    ]


def test_a_model_that_was_never_called_is_not_passed_ranked_or_blessed(tmp_path):
    tests = compared(**{"openai:gpt-5": ["gpt-5"], "openai:gpt-5-mini": ["gpt-5"]})
    record = run_of(*tests)
    assert [gate.outcome for gate in record.gates] == ["passed", "failed"]
    assert [row.variant["model"] for row in record.leaderboards[0].rows] == ["openai:gpt-5"]
    for report in ("\n".join(summary_lines(record)), render_html(record)):
        assert "Not ranked, as its model was never called: model=openai:gpt-5-mini" in report
    assert "Not blessed: the tests that never called openai:gpt-5-mini." in bless(tests, record.gates, tmp_path)
    assert "mini" not in (tmp_path / "golden.json").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("asked", "uncalled"),
    [
        ({"openai:a": ["c"], "openai:b": ["c"]}, ["openai:a", "openai:b"]),
        ({"gpt-5": ["gpt-5-mini"], "gpt-5-mini": ["gpt-5-mini"]}, ["gpt-5"]),
        ({"openai:a": [], "openai:b": []}, ["openai:b"]),
        ({"openai:a": ["deployment-1"], "openai:b": ["deployment-2"]}, []),
        ({"openai:a": ["a"], "azure:a": ["a"]}, []),
        ({"Invoice": ["c"], "Receipt": ["c"]}, []),
    ],
    ids=["neither", "bare names", "in a fixture", "other names", "two providers", "not models"],
)
def test_which_models_were_never_called(asked, uncalled):
    shared = [build_shared("fixture", [chat(model="a")])]
    assert list(uncalled_models(compared(**asked), shared).values()) == uncalled


@pytest.mark.parametrize(("cases_in_set", "is_blessed"), [(2, True), (3, False)])
def test_a_shard_blesses_a_set_only_if_it_has_all_of_it(tmp_path, cases_in_set, is_blessed):
    tests = eval_set("pp", cases_in_set=cases_in_set, golden=Golden("golden.json", "test_it"))
    said = " ".join(bless(tests, run_of(*tests).gates, tmp_path, is_whole=False))
    assert ((tmp_path / "golden.json").exists(), "Bless without --llm-shard" in said) == (is_blessed, not is_blessed)


def test_a_pass_count_says_how_many_cases_stand_behind_it():
    tests = [result(f"test_it[{n}]", *[trial()] * 5) for n in range(10)]
    assert "50/50 (0.72-1.00, 10 cases)" in "\n".join(summary_lines(run_of(*tests)))
