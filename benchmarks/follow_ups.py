"""What runs="auto" catches in a set, for docs/reference/flaky-tests.md.

It is a seeded simulation through the real blessing and gates.

python benchmarks/follow_ups.py [--rewards tau-airline-rewards.csv] [--runs 4000]
"""

import argparse
import csv
import itertools
import random
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from trialrun._results.blessing import bless
from trialrun._results.building import TestMetadata, build_test, build_trial
from trialrun._results.follow_ups import follow_up_for
from trialrun._results.gates import build_gates
from trialrun._results.golden import read_golden
from trialrun._results.plans import Plan, read_plan
from trialrun._results.record import Golden, TestRecord, TrialRecord
from trialrun._results.sections import Baseline
from trialrun._runtime.journal import Journal

CASES = 50
# No mean is under 0, so only the baseline gate can be red.
AUTO = read_plan({"runs": "auto", "min_score": 0}, None)
BLESSING = replace(AUTO, blessing=True)
TRIALS = {
    passed: build_trial(Journal(), number=1, outcome="passed" if passed else "failed", failure=None)
    for passed in (True, False)
}
Outcomes = tuple[bool, ...]


class Scene(NamedTuple):
    name: str
    before: Sequence[float]
    after: Sequence[float]


class Result(NamedTuple):
    red: float
    # The share of runs that name a case which has died, and that name one whose rate is the same.
    named: float
    named_wrongly: float
    trials: float


def case_of(name: str, plan: Plan, trials: list[TrialRecord], **about: object) -> TestRecord:
    outcome = "passed" if all(trial.outcome == "passed" for trial in trials) else "skipped"
    metadata = TestMetadata(function="t.py::test_it", plan=plan, case=name, cases_in_set=CASES, **about)
    return build_test(name, outcome, trials, metadata)


def every_baseline() -> dict[Outcomes, Baseline]:
    """Each way that a case's blessed trials can go is blessed once, into a real golden file."""
    ways = list(itertools.product((True, False), repeat=BLESSING.fewest_trials))
    tests = [case_of(str(way), BLESSING, [TRIALS[p] for p in way], golden=Golden("g.json", str(way))) for way in ways]
    with tempfile.TemporaryDirectory() as folder:
        bless(tests, build_gates(tests, against_baselines=False), Path(folder))
        stored = read_golden(Path(folder, "g.json"))
    return {way: stored[str(way)] for way in ways}


def run_case(name: str, baseline: Baseline, rate: float, chance: random.Random) -> TestRecord:
    trials, follow_up = [TRIALS[chance.random() < rate]], follow_up_for(baseline, CASES)
    while follow_up and follow_up.finding(trials, None) == "open":
        trials.append(replace(TRIALS[chance.random() < rate], number=len(trials) + 1))
    return case_of(name, AUTO, trials, baseline=baseline)


def simulate(scene: Scene, runs: int) -> Result:
    """Each run blesses anew, so the chances are over the luck of the baseline too."""
    chance, baselines = random.Random(scene.name), every_baseline()
    rates = {str(number): pair for number, pair in enumerate(zip(scene.before, scene.after, strict=True))}
    results = []
    for _ in range(runs):
        tests = []
        for name, (before, after) in rates.items():
            blessed = tuple(chance.random() < before for _ in range(BLESSING.fewest_trials))
            tests.append(run_case(name, baselines[blessed], after, chance))
        gates = build_gates(tests, against_baselines=True)
        named = [rates[name] for name in gates[-1].broken_cases]
        results.append(
            Result(
                red=any(gate.outcome != "passed" for gate in gates),
                named=any(after == 0 for _, after in named),
                named_wrongly=any(before == after for before, after in named),
                trials=fmean(len(test.trials) for test in tests),
            )
        )
    return Result(*map(fmean, zip(*results, strict=True)))


def rates_in(rewards: Path) -> list[float]:
    by_task = defaultdict(list)
    with rewards.open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            by_task[row["task_id"]].append(float(row["reward"]))
    return list(map(fmean, by_task.values()))


def scenes(tau: list[float] | None) -> Iterator[Scene]:
    # The likeliest rate to be named by mistake is 5/17, and the dearest is 0.8.
    mixes = {f"all at {rate}": [rate] * CASES for rate in (0.3, 0.5, 0.7, 0.8, 0.9, 0.99)}
    mixes["40 at 0.99 and 10 at 0.5"] = [0.99] * 40 + [0.5] * 10
    mixes["spread evenly from 0 to 1"] = [number / (CASES - 1) for number in range(CASES)]
    mixes |= {"tau-bench's rates": tau} if tau else {}
    yield from (Scene(f"Nothing changed: {name}", rates, rates) for name, rates in mixes.items())
    yield Scene("One case falls from 0.99 to 0, the rest stay at 0.9", [0.99] + [0.9] * 49, [0] + [0.9] * 49)
    yield Scene("One case falls from 0.9 to 0, the rest stay at 0.9", [0.9] * CASES, [0] + [0.9] * 49)
    yield Scene("All fall from 0.9 to 0.7", [0.9] * CASES, [0.7] * CASES)
    yield Scene("All fall from 0.9 to 0.8", [0.9] * CASES, [0.8] * CASES)
    yield from [Scene("tau-bench's rates are halved", tau, [rate / 2 for rate in tau])] if tau else []
    yield Scene("All fall from 0.99 to 0", [0.99] * CASES, [0] * CASES)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rewards", type=Path, help="a CSV file of task_id and reward, a row for each trial")
    parser.add_argument("--runs", type=int, default=4000, help="how many times to simulate each scene")
    options = parser.parse_args()
    print("| Scene | Red | Names a dead case | Names an unchanged case | Trials a case |\n|---|---|---|---|---|")
    for scene in scenes(options.rewards and rates_in(options.rewards)):
        red, named, wrongly, trials = simulate(scene, options.runs)
        pairs = list(zip(scene.before, scene.after, strict=True))
        dead = f"{named:.1%}" if any(after == 0 < before for before, after in pairs) else ""
        same = f"{wrongly:.2%}" if any(0 < before == after for before, after in pairs) else ""
        print(f"| {scene.name} | {red:.1%} | {dead} | {same} | {trials:.2f} |", flush=True)


if __name__ == "__main__":
    main()
