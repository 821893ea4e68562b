"""The baseline gate on other people's real runs."""

import csv
import itertools
from collections import defaultdict

import pytest
from support.shared_data import DATA, needs_shared_data

from trialrun._core.journal import Journal
from trialrun._results.baselines import summarise
from trialrun._results.gates import build_gates
from trialrun._results.plans import Plan
from trialrun._results.record import build_test
from trialrun._results.trials import trial_to_json

pytestmark = needs_shared_data


def trials(scores):
    return [trial_to_json(Journal(), number=1, outcome="passed" if s else "failed", failure=None) for s in scores]


def gate(before, after):
    tests = []
    for case, scores in after.items():
        about = {"plan": Plan(len(scores), min_score=0).to_json(), "baseline": summarise(trials(before[case]))}
        tests.append(build_test(f"t.py::t[{case}]", "passed", trials(scores), about, xfailed=False, seconds=0))
    return build_gates(tests, against_baselines=True)[1]


def runs(file, run, case, score):
    found = defaultdict(lambda: defaultdict(list))
    for row in csv.DictReader((DATA / file).read_text(encoding="utf-8").splitlines()):
        found[row[run]][row[case]].append(float(row[score]))
    return found


def test_the_gate_is_green_between_any_two_runs_of_one_agent():
    tau = runs("tau-airline-rewards.csv", "trial", "task_id", "reward")
    gates = {pair: gate(tau[pair[0]], tau[pair[1]]) for pair in itertools.permutations(tau, 2)}
    assert [each["outcome"] for each in gates.values()] == ["passed"] * 12
    assert gates["1", "2"]["p_value"] == pytest.approx(0.387, abs=5e-4)


def test_the_gate_is_red_from_a_better_model_to_a_worse():
    models = runs("gpqa-scores.csv", "model_id", "item_id", "score").values()
    worse, better = sorted(models, key=lambda scores: sum(map(sum, scores.values())))
    found = gate(better, worse)
    assert (found["outcome"], found["value"]) == ("failed", pytest.approx(-0.0586, abs=5e-5))
    assert found["p_value"] == pytest.approx(8.6e-5, abs=5e-7)
    assert gate(worse, better)["outcome"] == "passed"
