"""The searches of blame and mutate against seeded noise, with no pytest and no provider."""

import random
from collections import Counter

from trialrun._experiments.blame import Blame, Suspect
from trialrun._experiments.edits import edits_between
from trialrun._experiments.mutate import Mutate
from trialrun._experiments.passages import SYSTEM_PROMPT
from trialrun._experiments.rounds import Result, run_rounds
from trialrun._experiments.survey import EvalSet, Price, Surveyed
from trialrun._experiments.versions import OldVersion
from trialrun._protocols.routes import ANTHROPIC, Route

NAMES = "abcdefgh"
OLD, NEW = ("\n".join(f"Rule {name}x {name}y {name}z is {age}." for name in NAMES) for age in ("old", "new"))


def run(experiment, prompt, pass_rate, seed=0):
    """The draws that it took."""
    chance, taken = random.Random(seed), []

    def trial(draw):
        sent = draw.change.apply(Route(ANTHROPIC, {"system": prompt, "messages": []}), list).body.get("system", "")
        taken.append(draw)
        return Result("passed", score=1) if chance.random() < pass_rate(draw.test, sent) else Result("failed")

    run_rounds(experiment, lambda draws: list(map(trial, draws)))
    return taken


def suspect(name="t"):
    old = OldVersion({SYSTEM_PROMPT: {NEW: OLD}}, dict.fromkeys(edits_between(OLD, NEW, SYSTEM_PROMPT)))
    return Suspect(Surveyed(id=name, outcome="failed"), old, Result("passed"))


def made(prompt):
    return {name for name in NAMES if f"{name}z is new" in prompt}


def blame(pass_rate, seed=0):
    run(Blame([found := suspect()]), NEW, lambda test, prompt: pass_rate(made(prompt)), seed)
    return found.verdict, *("".join(edit.added[5] for edit in cause.edits) for cause in found.causes)


def test_the_guilty_edit_is_named_through_noise():
    right = Counter()
    for seed in range(100):
        guilty = NAMES[seed % 8]
        _, *named = blame(lambda edits, guilty=guilty: 0.1 if guilty in edits else 0.9, seed)
        right.update(name == guilty for cause in named for name in cause)
    assert right[True] >= 90
    assert right[False] <= 2


def test_a_coin_toss_is_not_blamed_on_an_edit():
    verdicts = Counter(blame(lambda edits: 0.5, seed)[0] for seed in range(200))
    assert verdicts["blamed"] <= 1
    assert verdicts["too_flaky"] >= 180


def test_edits_that_break_only_together_or_each_alone():
    assert blame(lambda edits: not {"b", "g"} <= edits) == ("blamed", "bg")
    assert blame(lambda edits: not {"b", "g"} & edits) == ("blamed", "b", "g")


def test_an_edit_that_another_makes_up_for_is_innocent():
    assert blame(lambda edits: not ("g" in edits or ("a" in edits and "h" not in edits))) == ("blamed", "g")


def test_a_test_that_always_fails_or_always_passes_blames_nothing():
    assert blame(lambda edits: 0) == ("not_the_prompt",)
    assert blame(lambda edits: 1) == ("too_flaky",)


def test_later_tests_try_the_first_ones_culprit_before_bisecting():
    suspects = [suspect("first"), suspect("second")]
    taken = Counter(draw.test for draw in run(Blame(suspects), NEW, lambda test, prompt: "f" not in made(prompt)))
    assert suspects[0].causes == suspects[1].causes != []
    assert taken["second"] < taken["first"]


def sender(name, words="", **fields):
    fields = {"outcome": "passed", "score": 1.0, "price": Price(1, 0.01)} | fields
    return Surveyed(id=name, passages={(SYSTEM_PROMPT, "Cite the law. Be kind."): None}, words={words}, **fields)


def mutate(tests, pass_rate, seed=0):
    taken = run(experiment := Mutate(tests), "Cite the law. Be kind.", pass_rate, seed)
    return [(each.outcome, *each.broken) for each in experiment.instructions], taken


def test_mutate_tries_the_likeliest_test_first_and_stops_there():
    tests = [*(sender(f"t{number}") for number in range(9)), sender("legal", "law")]
    outcomes, taken = mutate(tests, lambda test, prompt: "law" in prompt)
    assert outcomes == [("guarded", "legal"), ("unguarded",)]
    assert Counter(draw.test for draw in taken) == {"legal": 6 + 4 + 1} | {f"t{number}": 1 for number in range(9)}


def test_flaky_tests_do_not_pass_for_guards():
    tests = [sender(f"t{number}") for number in range(20)]
    outcomes = Counter(each[0] for seed in range(50) for each in mutate(tests, lambda *_: 0.8, seed)[0])
    assert outcomes["guarded"] <= 2


def test_a_test_that_fails_live_anyway_measures_nothing():
    assert mutate([sender("t")], lambda *_: 0)[0] == [("unmeasured",)] * 2


def test_a_test_that_only_measures_guards_nothing():
    assert mutate([sender("t", eval_set=EvalSet("measured", 0))], lambda *_: 0) == ([("unguarded",)] * 2, [])


def test_cases_guard_only_if_enough_fail_to_fail_their_set():
    tests = [sender(f"c{number}", eval_set=EvalSet("set", 0.8)) for number in range(5)]
    outcomes, _ = mutate(tests, lambda test, prompt: "law" in prompt and ("kind" in prompt or test != "c3"))
    assert outcomes == [("guarded", "c0", "c1"), ("unguarded", "c3")]


def test_a_baseline_gate_guards_what_min_score_would_tolerate():
    tests = [sender(f"c{n:02}", eval_set=EvalSet("set", 0.5, 0.01), blessed_scores=(1,)) for n in range(20)]
    outcomes, taken = mutate(tests, lambda test, prompt: "law" in prompt or test >= "c09")
    assert outcomes == [("guarded", *(f"c{n:02}" for n in range(7))), ("unguarded",)]
    assert len(taken) <= Mutate(tests).estimate()[1].calls


def test_a_set_that_is_red_already_guards_nothing():
    tests = [
        sender("a", eval_set=EvalSet("s", 0.9)),
        sender("b", eval_set=EvalSet("s", 0.9), outcome="failed", score=0),
    ]
    assert mutate(tests, lambda *_: 0) == ([("unmeasured",)] * 2, [])


def test_an_edit_that_the_code_needs_does_not_hide_the_guilty_one():
    assert blame(lambda edits: "a" in edits and "e" not in edits) == ("blamed", "e")


def test_one_lucky_trial_does_not_clear_a_repeated_test():
    found = suspect()
    found.test.outcome, found.test.fewest_trials = "missed", 10
    luck = iter([1])
    run(Blame([found]), NEW, lambda test, prompt: next(luck, "c" not in made(prompt)))
    assert found.verdict == "blamed"
