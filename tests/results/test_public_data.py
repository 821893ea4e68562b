"""The baseline gate and the leaderboard on other people's real runs."""

import csv
import itertools
from collections import defaultdict

import pytest
from support.shared_data import DATA, needs_shared_data

from trialrun._results import building
from trialrun._results.baselines import summarise
from trialrun._results.gates import build_gates
from trialrun._results.leaderboards import build_leaderboards
from trialrun._results.plans import Plan
from trialrun._runtime.journal import Journal

pytestmark = needs_shared_data


def trials(scores):
    return [
        building.build_trial(Journal(), number=1, outcome="passed" if s else "failed", failure=None) for s in scores
    ]


def gate(before, after):
    tests = []
    for case, scores in after.items():
        about = building.TestMetadata(plan=Plan(len(scores), min_score=0), baseline=summarise(trials(before[case])))
        tests.append(building.build_test(f"t.py::t[{case}]", "passed", trials(scores), about))
    return build_gates(tests, against_baselines=True)[1]


def runs(file, run, case, score):
    found = defaultdict(lambda: defaultdict(list))
    for row in csv.DictReader((DATA / file).read_text(encoding="utf-8").splitlines()):
        found[row[run]][row[case]].append(float(row[score]))
    return found


def test_the_gate_is_green_between_any_two_runs_of_one_agent():
    tau = runs("tau-airline-rewards.csv", "trial", "task_id", "reward")
    gates = {pair: gate(tau[pair[0]], tau[pair[1]]) for pair in itertools.permutations(tau, 2)}
    assert [each.outcome for each in gates.values()] == ["passed"] * 12
    assert gates["1", "2"].p_value == pytest.approx(0.387, abs=5e-4)


def test_the_gate_is_red_from_a_better_model_to_a_worse():
    models = runs("gpqa-scores.csv", "model_id", "item_id", "score").values()
    worse, better = sorted(models, key=lambda scores: sum(map(sum, scores.values())))
    found = gate(better, worse)
    assert (found.outcome, found.value) == ("failed", pytest.approx(-0.0586, abs=5e-5))
    assert found.p_value == pytest.approx(8.6e-5, abs=5e-7)
    assert gate(worse, better).outcome == "passed"


def rows(variants):
    tests = []
    for name, cases in variants.items():
        for case, scores in cases.items():
            about = building.TestMetadata(plan=Plan(len(scores)), variant={"model": name}, case=case)
            tests.append(building.build_test(f"t[{case}-{name}]", "passed", trials(scores), about))
    return build_leaderboards(tests)[0].rows


def test_pass_hat_k_on_tau_bench_is_as_published():
    tau = runs("tau-airline-rewards.csv", "trial", "task_id", "reward").values()
    tasks = {task: [trial[task][0] for trial in tau] for task in next(iter(tau))}
    row = rows({"gpt-4o": tasks, "twin": tasks})[0]
    assert row.pass_hat_k == pytest.approx([0.420, 0.273, 0.220, 0.200], abs=5e-4)
    assert row.stderr == pytest.approx(0.0522, abs=5e-5)


def test_the_gap_on_gpqa_is_paired_and_corrected_for_more_comparisons():
    models = runs("gpqa-scores.csv", "model_id", "item_id", "score")
    leader, second = rows(models)
    found = [leader.pass_rate, second.pass_rate, second.gap, second.gap_stderr]
    assert found == pytest.approx([0.6758, 0.6172, 0.0586, 0.0278], abs=5e-5)
    assert second.within_noise is False
    assert rows(models | {"twin": models[second.variant["model"]]})[1].within_noise is True
