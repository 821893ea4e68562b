"""How long the controller takes to bless, gate and summarise a large eval set.

python benchmarks/baseline_gate.py [CASES]
"""

import random
import sys
import tempfile
import time
from pathlib import Path

from trialrun import Verdict
from trialrun._report.terminal import summary_lines
from trialrun._results.blessing import bless
from trialrun._results.building import TestMetadata, build_test, build_totals, build_trial
from trialrun._results.gates import build_gates
from trialrun._results.golden import read_golden
from trialrun._results.plans import Plan
from trialrun._results.record import Golden, RunRecord, TestRecord
from trialrun._runtime.journal import Journal

RUNS = 3


def run_of(cases: int, rate: float, graded: bool, baselines: dict) -> list[TestRecord]:
    chance = random.Random(rate)
    tests = []
    for case in range(cases):
        trials = []
        for number in range(1, RUNS + 1):
            journal = Journal()
            journal.verdicts = [Verdict(chance.random() < rate, "why", _criterion=name) for name in ("kind", "true")]
            journal.scores[None] = chance.random() * rate if graded else float(chance.random() < rate)
            trials.append(
                build_trial(journal, number=number, outcome="passed", failure=None, verdicts=journal.verdicts)
            )
        name = str(case)
        about = TestMetadata(
            plan=Plan(RUNS, min_score=0), case=name, golden=Golden("golden.json", name), baseline=baselines.get(name)
        )
        tests.append(build_test(f"t.py::t[{case}]", "passed", trials, about))
    return tests


def run_record(tests, gates, leaderboards) -> RunRecord:
    return RunRecord(
        run="benchmark",
        mode="live",
        jobs=1,
        exit_status=0,
        blessing=False,
        ignore=[],
        totals=build_totals(tests, []),
        tests=tests,
        shared=[],
        gates=gates,
        leaderboards=leaderboards,
    )


def timed(work):
    started = time.perf_counter()
    return work(), time.perf_counter() - started


def measure(cases: int, graded: bool, folder: Path) -> str:
    first = run_of(cases, 0.9, graded, {})
    _, blessing = timed(lambda: bless(first, [], folder))
    baselines, reading = timed(lambda: read_golden(folder / "golden.json"))
    second = run_of(cases, 0.89, graded, baselines)
    gates, gating = timed(lambda: build_gates(second, against_baselines=True))
    _, showing = timed(lambda: summary_lines(run_record(second, gates, [])))
    return f"bless {blessing:.1f} s, read {reading:.1f} s, gates {gating:.1f} s, summary {showing:.1f} s"


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 10_000
    for kind in ("pass or fail", "graded"):
        with tempfile.TemporaryDirectory() as scratch:
            print(f"{count:,} cases, {kind}: {measure(count, kind == 'graded', Path(scratch))}", flush=True)
