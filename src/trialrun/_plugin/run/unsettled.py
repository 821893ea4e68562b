"""The error for a test whose baseline a merge left in conflict."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from trialrun._core.commands import command_line
from trialrun._core.errors import UsageError
from trialrun._results.golden import is_conflicted
from trialrun._runtime.files import shown

if TYPE_CHECKING:
    from trialrun._results.plans import Plan
    from trialrun._results.sections import Baseline


def unsettled(item: pytest.Item, baseline: Baseline | None, plan: Plan) -> UsageError | None:
    options = item.config.option
    if not is_conflicted(baseline) or options.llm_bless:
        return None
    name = item.nodeid.partition("::")[2]
    # A case alone could fail the gate that its whole set passes.
    name = name if plan.min_score is None else name.partition("[")[0]
    flags = [f"--llm-model={spec}" for spec in options.llm_model]
    flags += [f"--llm-{flag}={value}" for flag in ("judge", "runs") if (value := getattr(options, f"llm_{flag}"))]
    command = command_line("pytest", f"{Path(shown(item.path)).as_posix()}::{name}", *flags, "--llm-bless")
    return UsageError(
        "Both sides of a merge changed this test's baseline, in different ways, so there is none to hold it to. Its "
        f"golden file keeps both until you settle it with: {command}"
    )
