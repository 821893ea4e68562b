"""xdist workers that do not share the controller's folder.

They read the controller's recordings and baselines, which xdist's rsync leaves behind as it does every dot-folder.
Whatever would write to their own disk is refused.
"""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import pytest

from trialrun._plugin.marker import is_llm_test
from trialrun._runtime.config import settings

_AWAY = "--tx names a worker that does not share this folder"
_REFUSAL = "trialrun_refusal"


def is_away(spec: Any) -> bool:
    return not spec.popen or bool(spec.chdir or spec.via)


class Home:
    """On the controller, before any worker starts."""

    def __init__(self, config: pytest.Config) -> None:
        if config.option.llm_prune:
            raise pytest.UsageError(f"{_AWAY}, so --llm-prune would delete files there. Prune without --tx.")
        if config.option.llm_trace:
            raise pytest.UsageError(f"{_AWAY}, so its part of --llm-trace would stay there. Trace with -n instead.")
        try:
            names, stored = _survey(config.rootpath)
        except OSError as error:
            raise pytest.UsageError(f"{_AWAY}, and {error.filename} cannot be sent to it: {error.strerror}.") from None
        self._parcel = {"mode": settings().mode, "names": names, "stored": stored}

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        if is_away(node.gateway.spec):
            node.workerinput["trialrun_home"] = self._parcel

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        if refusal := getattr(node, "workeroutput", {}).get(_REFUSAL):
            raise pytest.UsageError(refusal)


class Away:
    """On a worker. Only its collection can tell whether the run has llm tests, and other runs are left alone."""

    def __init__(self, config: pytest.Config, parcel: dict[str, Any]) -> None:
        self._home_mode = parcel["mode"]
        self._home_files = {config.rootpath / name for name in parcel["names"]}
        settings().sent_files = {config.rootpath / name: content for name, content in parcel["stored"].items()}

    # Before xdist reports the collection. It runs nothing unless all workers report the same.
    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        modules = {item.path for item in session.items if is_llm_test(item)}
        if modules and (refusal := self._refusal(modules, session.config.rootpath)):
            config: Any = session.config
            config.workeroutput[_REFUSAL] = refusal
            session.items.clear()

    def _refusal(self, modules: set[Path], root: Path) -> str | None:
        if self._home_mode in ("auto", "record"):
            return (
                f"{_AWAY}, so what it recorded in {self._home_mode} mode would stay there and be paid for again. "
                "Record on this host with -n, or pass --llm-mode=replay or --llm-mode=live."
            )
        if settings().mode != self._home_mode:
            return (
                f"{_AWAY}, and its environment puts it in {settings().mode} mode, not {self._home_mode}. "
                f"Pass --llm-mode={self._home_mode} on the command line."
            )
        if strangers := modules - self._home_files:
            return (
                f"{_AWAY}, and {min(strangers)} has no counterpart under the rootdir here, so its recordings and "
                f"baselines cannot be found. The worker's rootdir is {root}: put a pytest.ini at the top of the "
                "project on both hosts."
            )
        return None


def _survey(root: Path) -> tuple[list[str], dict[str, bytes]]:
    """The name of each file of the project, and the content of each cassette and golden file."""
    names, stored = [], {}
    for folder, subfolders, files in os.walk(root):
        here = Path(folder)
        if ".trialrun" in subfolders:
            for path in [*here.glob(".trialrun/cassettes/*/*.json"), *here.glob(".trialrun/golden/*.json")]:
                stored[path.relative_to(root).as_posix()] = path.read_bytes()
        subfolders[:] = [name for name in subfolders if _may_hold_tests(here / name)]
        names += [(here / name).relative_to(root).as_posix() for name in files]
    # execnet cannot send a name that is not valid text.
    return [name for name in names if name.isprintable()], stored


def _may_hold_tests(folder: Path) -> bool:
    is_tooling = folder.name.startswith(".") or folder.name in ("node_modules", "__pycache__")
    return not (is_tooling or os.path.lexists(folder / "pyvenv.cfg"))
