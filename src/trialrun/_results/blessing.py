"""`--llm-bless`: making this run's results the baseline."""

from __future__ import annotations

from collections import defaultdict
from pathlib import Path

from trialrun._core.jsonish import JsonObject
from trialrun._core.text import plural
from trialrun._results.baselines import is_unchanged, summarise
from trialrun._results.gates import underpowered
from trialrun._results.golden import read_golden, write_golden
from trialrun._results.plans import plan_of
from trialrun._results.record import group_of
from trialrun._runtime.locks import exclusive


def bless(tests: list[JsonObject], gates: list[JsonObject], root: Path, *, is_whole: bool = True) -> list[str]:
    """Write the golden files, and return what there is to say. The baselines of other tests stay as they are."""
    red = {group_of(gate) for gate in gates if gate["outcome"] == "failed"}
    in_red_sets = {test["id"] for test in tests if group_of(test) in red}
    blessed = [test for test in tests if _deserves_it(test) and test["id"] not in in_red_sets]
    by_file = defaultdict(list)
    for test in blessed:
        by_file[test["golden"]["file"]].append(test)
    changed = 0
    for file, each in by_file.items():
        with exclusive(root / file):
            changed += _update(root / file, each)
    folders = ", ".join(sorted({file.rpartition("/")[0] for file in by_file})) or ".trialrun/golden"
    lines = [f"Blessed {plural(len(blessed), 'test')}: {changed:,} new or changed in {folders}."]
    if refused := sum(test["outcome"] in ("failed", "error") or test["id"] in in_red_sets for test in tests):
        lines.append(
            f"Not blessed: {plural(refused, 'test')} that failed or errored{', or whose set did' * bool(red)}."
        )
    # A shard holds only some cases of each gate.
    return [*lines, *(underpowered(blessed) if is_whole else ())]


def _deserves_it(test: JsonObject) -> bool:
    """A failing test may have stopped before its verdicts, and blessing it would drop them from the baseline."""
    accepted = test["outcome"] == "passed" or (test["outcome"] == "skipped" and plan_of(test).tolerates_noise)
    return bool(accepted and test["golden"] and test["score"] is not None and not test["trials_errored"])


def _update(path: Path, tests: list[JsonObject]) -> int:
    baselines = read_golden(path)
    changed = 0
    for test in tests:
        before, after = baselines.get(test["golden"]["name"]), summarise(test["trials"], test["recordings"])
        # Concurrent calls end in any order, and a measured figure may vary, with nothing changed.
        if after is not None and after != before and not (before and is_unchanged(before, after)):
            baselines[test["golden"]["name"]] = after
            changed += 1
    if changed:
        write_golden(path, baselines)
    return changed
