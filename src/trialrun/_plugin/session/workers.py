"""xdist: what the controller tells its workers, so that they make one run with one budget.

A remote worker does not share the controller's folder. It reads the controller's recordings and baselines, which
xdist's rsync leaves behind as it does every dot-folder. Whatever would write to its own disk is refused.
"""

from __future__ import annotations

import os
import tempfile
from pathlib import Path
from typing import Any

import pytest

from trialrun._plugin.marker import llm_marks
from trialrun._plugin.options import for_the_run, read_budget
from trialrun._plugin.session.results import RESULTS
from trialrun._runtime.context import amended, current_config, current_context, reconfigured

_REMOTE = "--tx names a worker that does not share this folder"
_REFUSAL = "trialrun_refusal"
_SPENDING = "trialrun_spending"


class Controller:
    """Made before any worker starts."""

    def __init__(self, config: pytest.Config, specs: list[Any]) -> None:
        self._parcel = _parcel(config) if any(map(_is_remote, specs)) else None
        self._cap = read_budget(config)
        self._workers = len(specs)
        self._here = sum(map(_is_on_this_host, specs))
        self._parts_given = 0
        self._ledger_file: str | None = None
        self._folder: Path | None = None
        if self._here and (self._cap is not None or current_config().mode != "replay"):
            folder = tempfile.TemporaryDirectory(prefix="trialrun-", ignore_cleanup_errors=True)
            config.add_cleanup(folder.cleanup)
            self._folder = Path(folder.name)
        if self._cap is not None:
            self._ledger_file = str(self._folder / "ledger.json") if self._folder else None
            # The controller spends too, on --llm-analyze, and must not spend the other hosts' parts a second time.
            _keep_ledger(config, self._cap, self._here / self._workers, self._ledger_file)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        spec = node.gateway.spec
        node.workerinput["trialrun_run"] = current_config().run_id
        node.workerinput["trialrun_steals"] = node.config.getoption("dist") == "worksteal"
        if self._cap is not None:
            node.workerinput["trialrun_ledger"] = (self._cap, *self._share_of(spec))
        if self._folder and _is_on_this_host(spec) and current_config().mode != "replay":
            node.workerinput[_SPENDING] = str(self._folder / f"{node.gateway.id}.jsonl")
        if _is_remote(spec):
            node.workerinput["trialrun_parcel"] = self._parcel

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        if refusal := getattr(node, "workeroutput", {}).get(_REFUSAL):
            raise pytest.UsageError(refusal)
        # Only a worker that reached its end has an output.
        log = None if hasattr(node, "workeroutput") else node.workerinput.pop(_SPENDING, None)
        if log and Path(log).exists():
            from trialrun._plugin.session.spending import read_spending

            node.config.stash[RESULTS].count_unreported(read_spending(Path(log)))

    def _share_of(self, spec: Any) -> tuple[float, str | None]:
        """Workers on this host keep one account in a file. Each worker elsewhere gets an equal part of the cap."""
        if _is_on_this_host(spec):
            return self._here / self._workers, self._ledger_file
        self._parts_given += 1
        # Nobody knows what a crashed worker spent, so the one that replaces it gets nothing.
        return 1 / self._workers if self._parts_given <= self._workers - self._here else 0.0, None


def join_run(config: Any) -> None:
    """On a worker, as it is configured."""
    told = config.workerinput
    for_the_run(config, reconfigured(run_id=told["trialrun_run"], workers=told["workercount"]))
    if "trialrun_ledger" in told:
        _keep_ledger(config, *told["trialrun_ledger"])
    elif (cap := read_budget(config)) is not None:
        _keep_ledger(config, cap, 1.0, None)
    if _SPENDING in told:
        config.pluginmanager.register(_LogsSpending(Path(told[_SPENDING])), "trialrun-spending")
    if parcel := told.get("trialrun_parcel"):
        sent = {config.rootpath / name: content for name, content in parcel["stored"].items()}
        for_the_run(config, reconfigured(sent_files=sent))
        config.pluginmanager.register(RemoteWorker(config, parcel), "trialrun-remote-worker")


class _LogsSpending:
    def __init__(self, path: Path) -> None:
        self._path = path

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        if session.config.pluginmanager.has_plugin("trialrun-trials"):
            from trialrun._plugin.session.spending import SpendingLog

            observers = (*current_context().observers, SpendingLog(self._path))
            for_the_run(session.config, amended(observers=observers))


def _keep_ledger(config: pytest.Config, cap: float, share: float, file: str | None) -> None:
    from trialrun._pipeline.run_budget import Ledger

    for_the_run(config, amended(run_budget=Ledger(cap, share=share, path=Path(file) if file else None)))


def _is_on_this_host(spec: Any) -> bool:
    return bool(spec.popen and not spec.via)


def _is_remote(spec: Any) -> bool:
    return not _is_on_this_host(spec) or bool(spec.chdir)


def _parcel(config: pytest.Config) -> dict[str, Any]:
    if config.option.llm_prune:
        raise pytest.UsageError(f"{_REMOTE}, so --llm-prune would delete files there. Prune without --tx.")
    if config.option.llm_trace:
        raise pytest.UsageError(f"{_REMOTE}, so its part of --llm-trace would stay there. Trace with -n instead.")
    try:
        names, stored = _survey(config.rootpath)
    except OSError as error:
        raise pytest.UsageError(f"{_REMOTE}, and {error.filename} cannot be sent to it: {error.strerror}.") from None
    return {"mode": current_config().mode, "names": names, "stored": stored}


class RemoteWorker:
    """Only its collection can tell whether the run has llm tests, and other runs are left alone."""

    def __init__(self, config: pytest.Config, parcel: dict[str, Any]) -> None:
        self._controller_mode = parcel["mode"]
        self._controller_files = {config.rootpath / name for name in parcel["names"]}

    # Before xdist reports the collection. It runs nothing unless all workers report the same.
    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        modules = {item.path for item in session.items if llm_marks(item)}
        if modules and (refusal := self._refusal(modules, session.config.rootpath)):
            config: Any = session.config
            config.workeroutput[_REFUSAL] = refusal
            session.items.clear()

    def _refusal(self, modules: set[Path], root: Path) -> str | None:
        if self._controller_mode in ("auto", "record"):
            return (
                f"{_REMOTE}, so what it recorded in {self._controller_mode} mode would stay there and be paid for "
                "again. Record on this host with -n, or pass --llm-mode=replay or --llm-mode=live."
            )
        if current_config().mode != self._controller_mode:
            return (
                f"{_REMOTE}, and its environment puts it in {current_config().mode} mode, not {self._controller_mode}. "
                f"Pass --llm-mode={self._controller_mode} on the command line."
            )
        if strangers := modules - self._controller_files:
            return (
                f"{_REMOTE}, and {min(strangers)} has no counterpart under the rootdir here, so its recordings and "
                f"baselines cannot be found. The worker's rootdir is {root}: put a pytest.ini at the top of the "
                "project on both hosts."
            )
        return None


def _survey(root: Path) -> tuple[list[str], dict[str, bytes]]:
    """The name of each file of the project, and the content of each cassette, log, shared piece and golden file."""
    names, stored = [], {}
    for folder, subfolders, files in os.walk(root):
        here = Path(folder)
        if ".trialrun" in subfolders:
            for path in [*here.glob(".trialrun/cassettes/*/[!.]*"), *here.glob(".trialrun/golden/*.json")]:
                if path.is_file():
                    stored[path.relative_to(root).as_posix()] = path.read_bytes()
        subfolders[:] = [name for name in subfolders if _may_hold_tests(here / name)]
        names += [(here / name).relative_to(root).as_posix() for name in files]
    # execnet cannot send a name that is not valid text.
    return [name for name in names if name.isprintable()], stored


def _may_hold_tests(folder: Path) -> bool:
    is_tooling = folder.name.startswith(".") or folder.name in ("node_modules", "__pycache__")
    return not (is_tooling or os.path.lexists(folder / "pyvenv.cfg"))
