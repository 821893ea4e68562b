"""`--llm-budget` and `--llm-trace`, which every xdist worker has a part in."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import Any

import pytest

from trialrun._blocks.tracer import Tracer
from trialrun._core.errors import UsageError
from trialrun._pipeline.run_budget import Ledger
from trialrun._runtime.config import Settings, settings

_FOLDER = pytest.StashKey[Path]()
_PARTS_GIVEN = pytest.StashKey[int]()


def start_ledger(chosen: Settings, config: pytest.Config, cap: float) -> None:
    share, path = getattr(config, "workerinput", {}).get("trialrun_ledger", (1.0, None))
    chosen.ledger = Ledger(cap, share=share, path=path and Path(path))


def share_ledger(node: Any, cap: float) -> None:
    """Workers on this host keep one account in a file. Each worker elsewhere gets an equal part of the cap."""
    specs = node.nodemanager.specs
    here = sum(map(_is_on_this_host, specs))
    node.workerinput["trialrun_cap"] = cap
    if not _is_on_this_host(node.gateway.spec):
        given = node.config.stash[_PARTS_GIVEN] = node.config.stash.get(_PARTS_GIVEN, 0) + 1
        # Nobody knows what a crashed worker spent, so the one that replaces it gets nothing.
        node.workerinput["trialrun_ledger"] = (1 / len(specs) if given <= len(specs) - here else 0.0, None)
        if not here:
            # Every part is given out, and --llm-analyze must not spend the cap a second time.
            settings().ledger = Ledger(cap, share=0.0)
        return
    if _FOLDER not in node.config.stash:
        folder = tempfile.TemporaryDirectory(prefix="trialrun-", ignore_cleanup_errors=True)
        node.config.add_cleanup(folder.cleanup)
        node.config.stash[_FOLDER] = Path(folder.name)
    share, path = here / len(specs), node.config.stash[_FOLDER] / "ledger.json"
    node.workerinput["trialrun_ledger"] = (share, str(path))
    # The controller spends too, on --llm-analyze.
    settings().ledger = Ledger(cap, share=share, path=path)


def _is_on_this_host(spec: Any) -> bool:
    return bool(spec.popen and not spec.via)


def start_tracer(chosen: Settings, config: pytest.Config, path: str) -> None:
    tracer = Tracer(config.invocation_params.dir / Path(path).expanduser(), run=chosen.run_id)
    try:
        tracer._create(empty=not hasattr(config, "workerinput"))
    except UsageError as error:
        raise pytest.UsageError(f"--llm-trace: {error}") from None
    chosen.tracer = tracer
