"""The name under which a test owns its cassette and its baseline."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import pytest

from trialrun._cassettes.store import file_name, module_folder
from trialrun._core.commands import command_line
from trialrun._core.redaction import redact
from trialrun._models.model import configured_judge
from trialrun._plugin.collect.variants import compared_model, flagged_model, name_without_model
from trialrun._runtime.files import shown


def owner_name(node: pytest.Item | pytest.Collector) -> str:
    """The part of the id after the module. The id itself changes with the root directory and xdist's groups."""
    parent: Any = node.parent
    if isinstance(parent, pytest.File):
        return name_without_model(node)
    below_module = [each for each in node.listchain() if each.parent is not None and each.parent.path == node.path]
    return "::".join(map(name_without_model, below_module))


def function_of(owner: str) -> str:
    return owner.partition("[")[0]


def cassette_path(item: pytest.Item, name: str | None = None) -> Path:
    return module_folder(item.path) / file_name(name or owner_name(item))


def stored_name(owner: str) -> str:
    """A name without secrets, that still differs from every other."""
    return owner if redact(owner) == owner else f"{redact(owner)} {Path(file_name(owner)).stem[-10:]}"


def record_command(item: pytest.Item) -> str:
    """The command line that records what this test lacks."""
    options = item.config.option
    flags = [f"--llm-model={spec}"] if (spec := flagged_model(item)) else []
    # Compared models share the first as their default judge.
    flags += [f"--llm-judge={options.llm_model[0]}"] if compared_model(item) and not configured_judge() else []
    flags += [f"--llm-judge={options.llm_judge}"] if options.llm_judge else []
    flags += [f"--llm-runs={options.llm_runs}"] if options.llm_runs else []
    test = f"{Path(shown(item.path)).as_posix()}::{owner_name(item)}"
    return command_line("pytest", test, *flags, "--llm-mode=auto")
