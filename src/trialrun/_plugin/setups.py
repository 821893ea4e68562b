"""What a test's markers, the flags and its golden file add up to."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from trialrun._blocks.budget import Budget
from trialrun._core.errors import UsageError
from trialrun._core.jsonish import JsonObject
from trialrun._core.numbers import check_number
from trialrun._plugin.compared_models import compared_model, flagged_model
from trialrun._plugin.marker import marker_options
from trialrun._plugin.orphans import Orphans
from trialrun._plugin.owners import owner_name, stored_name
from trialrun._plugin.variants import Variants, check_compare
from trialrun._results.golden import golden_path, read_golden
from trialrun._results.plans import Plan, read_plan


@dataclass
class Setup:
    plan: Plan = field(default_factory=Plan)
    model: object = None
    budget: Budget | None = None
    compare: list[str] | None = None
    serial: bool = False
    # The test's part of the run record, as far as it is known before the test runs.
    about: JsonObject = field(default_factory=dict)
    problem: UsageError | None = None
    # Of the test within its module.
    name: str = ""


class Setups:
    def __init__(self) -> None:
        self._variants = Variants()
        self._golden: dict[Path, tuple[str, dict[str, JsonObject], Orphans]] = {}

    def of(self, item: pytest.Item) -> Setup:
        try:
            setup = read_markers(item)
            setup.about = self._variants.describe(item, setup.compare) | {"plan": setup.plan.to_json()}
            if item.path not in self._golden:
                path = golden_path(item.path)
                baselines = read_golden(path)
                orphans = Orphans(baselines, item)
                self._golden[item.path] = _from_root(path, item.config.rootpath), baselines, orphans
        except UsageError as error:
            return Setup(problem=error, name=owner_name(item))
        setup.name = owner_name(item)
        file, baselines, orphans = self._golden[item.path]
        plain = stored_name(setup.name)
        names = [plain, f"{plain} @ {flagged_model(item)}"][:: -1 if compared_model(item) else 1]
        baseline = next((baselines[name] for name in names if name in baselines), None)
        unowned = {} if item.config.option.llm_prune else orphans.beside(item)
        setup.about |= {"golden": {"file": file, "name": names[0], "orphans": unowned}, "baseline": baseline}
        return setup


def read_markers(item: pytest.Item) -> Setup:
    options = marker_options(item)
    can_repeat = isinstance(item, pytest.Function)
    plan = read_plan(options, item.config.option.llm_runs if can_repeat else None)
    if plan.runs != 1 and not can_repeat:
        raise UsageError(f"Only test functions can take runs, and this is a {type(item).__name__}.")
    budget = options.get("budget")
    if budget is not None and not isinstance(budget, Budget):
        check_number("budget, in dollars unless it is a Budget,", budget, zero=True)
        budget = Budget(usd=budget)
    if options.get("compare") is not None:
        check_compare(item, options["compare"])
    return Setup(
        plan, flagged_model(item) or options.get("model"), budget, options.get("compare"), bool(options.get("serial"))
    )


def _from_root(path: Path, root: Path) -> str:
    """The controller may have the project at another path than a worker on another host."""
    try:
        return Path(os.path.relpath(path, root)).as_posix()
    except ValueError:
        # On another Windows drive.
        return path.as_posix()
