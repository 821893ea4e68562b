"""The tables of docs/reference/flaky-tests.md. The first two are exact, and the third is a seeded simulation.

python benchmarks/plan_rates.py
"""

import math
import random

from trialrun._results.gates import ALPHA
from trialrun._stats.permutation import regression_p_value
from trialrun._stats.sequential import sequential_plan

SIMULATED_RUNS = 1000


def percent(chance: float) -> str:
    if chance < 0.00005:
        return "under 0.005%"
    return f"{chance:.3%}" if chance < 0.001 else f"{chance:.1%}"


def red_chances() -> list[str]:
    rows = []
    for rate in (0.99, 0.9, 0.7, 0.5, 0.3):
        under_8_of_10 = sum(math.comb(10, passes) * rate**passes * (1 - rate) ** (10 - passes) for passes in range(8))
        auto = sequential_plan().characteristics(rate)
        chances = (1 - rate, 1 - rate**5, under_8_of_10, 1 - auto.accept_chance)
        rows.append(f"| {rate} | {' | '.join(map(percent, chances))} | {auto.expected_trials:.1f} |")
    return rows


def sequential_plans() -> list[str]:
    rows = []
    for healthy, broken in ((0.9, 0.3), (0.95, 0.5), (0.8, 0.3), (0.99, 0.8), (0.9, 0.7)):
        plan = sequential_plan(healthy, broken)
        good, bad = plan.characteristics(healthy), plan.characteristics(broken)
        rows.append(
            f"| {healthy} | {broken} | 1 in {int(1 / (1 - good.accept_chance)):,} | {1 - bad.accept_chance:.1%} "
            f"| {good.expected_trials:.1f} | {bad.expected_trials:.1f} | {plan.cap} |"
        )
    return rows


def baseline_power() -> list[str]:
    chance = random.Random(0)

    def is_red(cases: int, runs: int, rate: float) -> bool:
        pairs = [[[float(chance.random() < p) for _ in range(runs)] for p in (0.9, rate)] for _ in range(cases)]
        return regression_p_value(pairs) <= ALPHA

    rows = []
    for cases, runs in ((1, 10), (20, 1), (50, 1), (20, 5), (200, 1), (50, 5)):
        reds = (sum(is_red(cases, runs, rate) for _ in range(SIMULATED_RUNS)) for rate in (0.9, 0.8, 0.7, 0.5))
        rows.append(f"| {cases} | {runs} | {' | '.join(f'{red / SIMULATED_RUNS:.0%}' for red in reds)} |")
    return rows


if __name__ == "__main__":
    for table in (red_chances, sequential_plans, baseline_power):
        print(*table(), "", sep="\n", flush=True)
